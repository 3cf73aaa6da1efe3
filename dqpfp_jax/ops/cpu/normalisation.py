"""BatchNorm's four passes over a map, each with the activation folded in.

z = (x - mean) gain + bias is the activation's input, and dz its gradient. The kernels also do the arithmetic on the
channels' own numbers, for which XLA would compile eight small programs in every layer.
"""

import contextlib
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
from dqpfp_jax.ops.cpu.native.language import (
    Lanes,
    Pointer,
    Value,
    Variable,
    constant,
    counting_from,
    loop,
    multiply_add,
    scratch,
    square_root,
    where,
)
from dqpfp_jax.ops.cpu.rectifiers import RECTIFIERS, Rectifier
from dqpfp_jax.ops.cpu.windows import pixel_count
from dqpfp_jax.ops.moments import EPSILON, Moments
from dqpfp_jax.ops.noise import first_place, noise_at
from dqpfp_jax.ops.precision import at_least_float32
from dqpfp_jax.ops.rrelu import LOWER, UPPER

LEAST_ELEMENTS = 2**16  # in a task


def moments_of(x: Array) -> Moments:
    x = at_least_float32(x)
    return Moments(*_for_each_channel(_moments, x, _run(_sums_of_offsets, [x], [], None, gives_sums=True)))


def activated(x: Array, moments: Moments, scale: Array, bias: Array, activation: Partial) -> Array:
    return _run(_activated, [x], [*moments, scale, bias], activation)


def parameter_gradients(
    x: Array, dy: Array, moments: Moments, scale: Array, bias: Array, activation: Partial
) -> Sequence[Array]:
    """Of the scale and of the bias."""
    sums = _run(_gradient_sums, [x, dy], [*moments, scale, bias], activation, gives_sums=True)
    return _for_each_channel(_parameter_gradients, moments.variance, sums)


def input_gradient(
    x: Array, dy: Array, moments: Moments, scale: Array, bias: Array, activation: Partial, sums: Sequence[Array]
) -> Array:
    """Written over `x`. `sums` are the parameters' gradients, averaged over the devices that share the moments."""
    return _run(_input_gradient, [x, dy], [*moments, scale, bias, *sums], activation, reuse=0)


class Rows(NamedTuple):
    """How a kernel walks over a map, and what it applies. A row is as many pixels as fill whole vectors."""

    width: int
    is_ragged: bool
    rectifier: Rectifier
    is_random: bool

    def walk(self, task: Task, x: Buffer, length: Value) -> Iterator[tuple[Value, Lanes]]:
        """Where each of the task's rows starts, with each vector along it."""
        for row in loop(*task.share(pixel_count(x) * x.shape[3] // length)):
            for start in loop(0, length, self.width):
                yield row * length, Lanes.at(start, self.width, length, self.is_ragged)

    @contextlib.contextmanager
    def repeated(
        self, x: Buffer, length: Value, of_channels: Callable[[Lanes], Sequence[Value]], count: int
    ) -> Iterator[list[Pointer]]:
        """`count` rows of the channels' own numbers. What spills past one pixel is overwritten by the next."""
        channels, stride = x.shape[3], (length // self.width + 2) * self.width
        with scratch(stride * count, x.dtype) as table:
            rows = [table + stride * index for index in range(count)]
            for pixel in loop(0, length // channels):
                for start in loop(0, channels, self.width):
                    values = of_channels(Lanes.at(start, self.width, channels, is_ragged=True))
                    for row, value in zip(rows, values, strict=True):
                        row[Lanes(pixel * channels + start, self.width)] = value
            yield rows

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
        return noise_at(counting_from(place, self.width), 0, words, LOWER, UPPER).astype(dtype)


def _run(
    kernel: Callable[..., None],
    maps: Sequence[Array],
    vectors: Sequence[Array],
    activation: Partial | None,
    gives_sums: bool = False,
    reuse: int | None = None,
) -> Array:
    """The kernel gets the maps, the vectors, RReLU's seed, a row's length and its result."""
    x, dtype = maps[0], jnp.promote_types(maps[0].dtype, np.float32)
    channels, width = x.shape[-1], lanes_of(dtype)
    length = channels * math.gcd(x.size // channels, width // math.gcd(width, channels))
    tasks = task_count(x.size, LEAST_ELEMENTS)
    arguments = [each.astype(dtype) for each in (*maps, *(jnp.broadcast_to(each, (channels,)) for each in vectors))]
    keywords: dict[str, Any] = activation.keywords if activation else {}
    is_random = keywords.get("seed") is not None
    seed: Any = np.zeros(2, np.uint32)
    if is_random:  # The first word only shifts the places.
        seed = keywords["seed"] + first_place(x.shape, keywords.get("first_picture", 0)) * np.array([1, 0], np.uint32)
    rows = Rows(width, length % width > 0, RECTIFIERS[activation.func] if activation else Rectifier(), is_random)
    result = ShapeDtypeStruct((tasks, 2, length) if gives_sums else x.shape, dtype)
    (output,) = call(kernel, [*arguments, seed, np.array([length], np.int32)], [result], (tasks, 1), reuse, rows=rows)
    return partial_sums.total(output) if gives_sums else output.astype(x.dtype)


def _for_each_channel(kernel: Callable[..., None], array: Array, sums: Array) -> Sequence[Array]:
    return call(kernel, [array, sums], [ShapeDtypeStruct(array.shape[-1:], sums.dtype)] * 2, (1, 1))


def _channel_totals(sums: Buffer, channels: Value) -> Iterator[tuple[Value, Value, Value]]:
    """Each channel with its two sums, over the pixels of a row."""
    length = sums.shape[1]
    for channel in loop(0, channels):
        first, second = (Variable(constant(0, sums.dtype)) for _ in range(2))
        for pixel in loop(0, length // channels):
            first.set(first.get() + sums[pixel * channels + channel])
            second.set(second.get() + sums[length + pixel * channels + channel])
        yield channel, first.get(), second.get()


def _origin(x: Buffer) -> Pointer:
    """The middle of the first picture. E[x^2] - E[x]^2 would cancel if it were measured from far away."""
    _, height, width, channels = x.shape
    return x + (height // 2 * width + width // 2) * channels


def _over_deviation(value: Value, variance: Value) -> Value:
    return value / square_root(variance + EPSILON)


def _sums_of_offsets(tasks: Sequence[Task], x: Buffer, *rest: Buffer, rows: Rows) -> None:
    first, second = rows.zeroed_sums(tasks[0], parts := rest[-1])
    with rows.repeated(x, parts.shape[2], lambda lanes: [_origin(x)[lanes]], 1) as (origin,):
        for row, lanes in rows.walk(tasks[0], x, parts.shape[2]):
            offset = (x + row)[lanes] - origin[lanes]
            first[lanes] += offset
            second[lanes] = multiply_add(offset, offset, second[lanes])


def _moments(_: Sequence[Task], x: Buffer, sums: Buffer, mean: Buffer, variance: Buffer) -> None:
    count = pixel_count(x).astype(x.dtype)
    for channel, offsets, squares in _channel_totals(sums, x.shape[3]):
        shift = offsets / count
        spread = squares / count - shift * shift
        mean[channel], variance[channel] = _origin(x)[channel] + shift, where(spread < 0, 0, spread)


def _walk(
    task: Task, x: Buffer, buffers: Sequence[Buffer], rows: Rows
) -> Iterator[tuple[Value, Lanes, Value, Value, Value | None]]:
    """As `Rows.walk`, with x - mean, z and RReLU's slope."""
    mean, variance, scale, bias, *_, seed, length, _ = buffers

    def of_channels(lanes: Lanes) -> list[Value]:
        return [mean[lanes], _over_deviation(scale[lanes], variance[lanes]), bias[lanes]]

    with rows.repeated(x, row_length := length[0].astype(np.int64), of_channels, 3) as (means, gains, biases):
        for row, lanes in rows.walk(task, x, row_length):
            centred = (x + row)[lanes] - means[lanes]
            z = multiply_add(centred, gains[lanes], biases[lanes])
            yield row, lanes, centred, z, rows.slope(seed, row + lanes.start, x.dtype)


def _activated(tasks: Sequence[Task], x: Buffer, *buffers: Buffer, rows: Rows) -> None:
    for row, lanes, _, z, slope in _walk(tasks[0], x, buffers, rows):
        (buffers[-1] + row)[lanes] = rows.rectifier(z, slope)


def _gradient_sums(tasks: Sequence[Task], x: Buffer, dy: Buffer, *buffers: Buffer, rows: Rows) -> None:
    first, second = rows.zeroed_sums(tasks[0], buffers[-1])
    for row, lanes, centred, z, slope in _walk(tasks[0], x, buffers, rows):
        dz = rows.rectifier.gradient(z, (dy + row)[lanes], slope)
        first[lanes] += dz
        second[lanes] = multiply_add(dz, centred, second[lanes])


def _parameter_gradients(_: Sequence[Task], variance: Buffer, sums: Buffer, dscale: Buffer, dbias: Buffer) -> None:
    for channel, of_dz, of_products in _channel_totals(sums, variance.shape[0]):
        dscale[channel], dbias[channel] = _over_deviation(of_products, variance[channel]), of_dz


def _input_gradient(tasks: Sequence[Task], x: Buffer, dy: Buffer, *buffers: Buffer, rows: Rows) -> None:
    """dx = gain (dz - offset - tilt (x - mean))."""
    _, variance, scale, _, dscale, dbias, _, length, dx = buffers
    count = pixel_count(x).astype(x.dtype).spread(rows.width)

    def of_channels(lanes: Lanes) -> list[Value]:
        inverse = _over_deviation(count.alike(1), variance[lanes])
        return [scale[lanes] * inverse, dbias[lanes] / count, dscale[lanes] * inverse / count]

    with rows.repeated(x, length[0].astype(np.int64), of_channels, 3) as (gain, offset, tilt):
        for row, lanes, centred, z, slope in _walk(tasks[0], x, buffers, rows):
            dz = rows.rectifier.gradient(z, (dy + row)[lanes], slope)
            (dx + row)[lanes] = gain[lanes] * (dz - multiply_add(centred, tilt[lanes], offset[lanes]))
