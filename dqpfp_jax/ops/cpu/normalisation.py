"""BatchNorm's four passes over a map, each with the activation folded in.

z = (x - mean) gain + bias is the activation's input, and dz its gradient.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.tree_util import Partial

from dqpfp_jax.ops.cpu import partial_sums
from dqpfp_jax.ops.cpu.native.calling import call, lanes_of, task_count
from dqpfp_jax.ops.cpu.native.ffi import Buffer, Task
from dqpfp_jax.ops.cpu.native.language import Lanes, Pointer, Value, counting_from, loop, multiply_add
from dqpfp_jax.ops.cpu.rectifiers import RECTIFIERS, Rectifier
from dqpfp_jax.ops.cpu.windows import pixel_count
from dqpfp_jax.ops.noise import noise_at, seed_of_part
from dqpfp_jax.ops.rrelu import LOWER, UPPER

LEAST_ELEMENTS = 2**16  # in a task


def sums_of_offsets(x: Array, origin: Array) -> Array:
    """[2, C]: the sums of x - origin, and of its square."""
    return _run(_sums_of_offsets, [x], [origin], None, gives_sums=True)


def activated(x: Array, mean: Array, gain: Array, bias: Array, activation: Partial) -> Array:
    return _run(_activated, [x], [mean, gain, bias], activation)


def gradient_sums(x: Array, dy: Array, mean: Array, gain: Array, bias: Array, activation: Partial) -> Array:
    """[2, C]: the sums of dz, and of dz (x - mean)."""
    return _run(_gradient_sums, [x, dy], [mean, gain, bias], activation, gives_sums=True)


def input_gradient(
    x: Array, dy: Array, mean: Array, gain: Array, bias: Array, activation: Partial, offset: Array, tilt: Array
) -> Array:
    """gain (dz - offset - tilt (x - mean)), written over `x`."""
    return _run(_input_gradient, [x, dy], [mean, gain, bias, offset, tilt], activation, reuse=0)


class Rows(NamedTuple):
    """How a kernel walks over a map, and what it applies."""

    width: int
    is_ragged: bool
    rectifier: Rectifier
    is_random: bool

    def walk(self, task: Task, x: Buffer, length: Value) -> Iterator[tuple[Value, Lanes]]:
        """Where each of the task's rows starts, with each vector along it."""
        for row in loop(*task.share(pixel_count(x) * x.shape[3] // length)):
            for start in loop(0, length, self.width):
                yield row * length, Lanes.at(start, self.width, length, self.is_ragged)

    def zeroed_sums(self, task: Task, parts: Buffer) -> tuple[Pointer, Pointer]:
        length = parts.shape[2]
        sums = parts + task.number * 2 * length
        for place in loop(0, 2 * length):
            sums[place] = 0
        return sums, sums + length

    def slope(self, seed: Buffer, place: Value, dtype: np.dtype) -> Value | None:
        if not self.is_random:
            return None
        words = seed[0].spread(self.width), seed[1].spread(self.width)
        return noise_at(counting_from(place, self.width), words, LOWER, UPPER).astype(dtype)


def _run(
    kernel: Callable[..., None],
    maps: Sequence[Array],
    vectors: Sequence[Array],
    activation: Partial | None,
    gives_sums: bool = False,
    reuse: int | None = None,
) -> Array:
    """Where the channels would leave vectors partly empty, a row is several pixels."""
    x, dtype = maps[0], vectors[0].dtype
    channels, width = x.shape[-1], lanes_of(dtype)
    pixels = math.gcd(x.size // channels, width // math.gcd(width, channels))
    length, tasks = pixels * channels, task_count(x.size, LEAST_ELEMENTS)
    arguments = [each.astype(dtype) for each in maps]
    arguments += [jnp.broadcast_to(each.astype(dtype), (pixels, channels)).ravel() for each in vectors]
    keywords: dict[str, Any] = activation.keywords if activation else {}
    is_random = keywords.get("seed") is not None
    seed = seed_of_part(keywords["seed"], x.shape, keywords.get("first_picture", 0)) if is_random else np.zeros(2, "u4")
    rows = Rows(width, length % width > 0, RECTIFIERS[activation.func] if activation else Rectifier(), is_random)
    result = ShapeDtypeStruct((tasks, 2, length) if gives_sums else x.shape, dtype)
    (output,) = call(kernel, [*arguments, seed], [result], (tasks, 1), reuse, rows=rows)
    if gives_sums:
        return partial_sums.total(output).reshape(2, pixels, channels).sum(1)
    return output.astype(x.dtype)


def _sums_of_offsets(tasks: Sequence[Task], x: Buffer, origin: Buffer, _: Buffer, parts: Buffer, *, rows: Rows) -> None:
    first, second = rows.zeroed_sums(tasks[0], parts)
    for row, lanes in rows.walk(tasks[0], x, origin.shape[0]):
        offset = (x + row)[lanes] - origin[lanes]
        first[lanes] += offset
        second[lanes] = multiply_add(offset, offset, second[lanes])


def _activated(tasks: Sequence[Task], *buffers: Buffer, rows: Rows) -> None:
    x, mean, gain, bias, seed, y = buffers
    for row, lanes in rows.walk(tasks[0], x, mean.shape[0]):
        z = multiply_add((x + row)[lanes] - mean[lanes], gain[lanes], bias[lanes])
        (y + row)[lanes] = rows.rectifier(z, rows.slope(seed, row + lanes.start, x.dtype))


def _walk_backward(task: Task, buffers: Sequence[Buffer], rows: Rows) -> Iterator[tuple[Value, Lanes, Value, Value]]:
    """As `Rows.walk`, with x - mean and dz."""
    x, dy, mean, gain, bias, *_, seed, _ = buffers
    for row, lanes in rows.walk(task, x, mean.shape[0]):
        centred = (x + row)[lanes] - mean[lanes]
        z, slope = multiply_add(centred, gain[lanes], bias[lanes]), rows.slope(seed, row + lanes.start, x.dtype)
        yield row, lanes, centred, rows.rectifier.gradient(z, (dy + row)[lanes], slope)


def _gradient_sums(tasks: Sequence[Task], *buffers: Buffer, rows: Rows) -> None:
    first, second = rows.zeroed_sums(tasks[0], buffers[-1])
    for _, lanes, centred, dz in _walk_backward(tasks[0], buffers, rows):
        first[lanes] += dz
        second[lanes] = multiply_add(dz, centred, second[lanes])


def _input_gradient(tasks: Sequence[Task], *buffers: Buffer, rows: Rows) -> None:
    *_, gain, _, offset, tilt, _, dx = buffers
    for row, lanes, centred, dz in _walk_backward(tasks[0], buffers, rows):
        (dx + row)[lanes] = gain[lanes] * (dz - multiply_add(centred, tilt[lanes], offset[lanes]))
