"""Depthwise convolution, with vectors along the channels. XLA's own is some 50 times slower on a CPU."""

import math

from jax import Array, ShapeDtypeStruct

from dqpfp_jax.ops.cpu import partial_sums
from dqpfp_jax.ops.cpu.native.calling import call, lanes_of, task_count
from dqpfp_jax.ops.cpu.native.ffi import Buffer, Task
from dqpfp_jax.ops.cpu.native.language import Lanes, constant, loop, multiply_add, scratch
from dqpfp_jax.ops.cpu.rectifiers import Rectifier
from dqpfp_jax.ops.cpu.windows import Window, pixel_count

LEAST_ELEMENTS = 2**14  # in a task


def forward(x: Array, kernel: Array, window: Window, affine: Array | None, rectifier: Rectifier) -> Array:
    """Each channel of [N, H, W, C] with its own part of [k, k, 1, C]. `affine` is [2, C]: a gain and a shift."""
    y = ShapeDtypeStruct(window.output_shape(x.shape, x.shape[3]), x.dtype)
    grid = task_count(y.size, LEAST_ELEMENTS), 1
    arguments = [x, kernel] if affine is None else [x, kernel, affine]
    return call(_depthwise, arguments, [y], grid, window=window, rectifier=rectifier, **_vectors(x))[0]


def backward(x: Array, kernel: Array, dy: Array, window: Window) -> tuple[Array, Array]:
    channels, lanes = x.shape[3], lanes_of(x.dtype)
    tasks = task_count(x.size, 8 * LEAST_ELEMENTS)
    parts = ShapeDtypeStruct((tasks, window.size**2, lanes * math.ceil(channels / lanes)), x.dtype)
    results = [ShapeDtypeStruct(x.shape, x.dtype), parts]
    window = window._replace(transposed=True)
    dx, sums = call(_depthwise_gradients, [x, kernel, dy], results, (tasks, 1), window=window, **_vectors(x))
    return dx, partial_sums.total(sums)[:, :channels].reshape(kernel.shape)


def _vectors(x: Array) -> dict[str, int]:
    return {"width": lanes_of(x.dtype), "is_ragged": x.shape[3] % lanes_of(x.dtype) > 0}


def _depthwise(
    tasks: tuple[Task, Task],
    x: Buffer,
    kernel: Buffer,
    *rest: Buffer,
    window: Window,
    rectifier: Rectifier,
    width: int,
    is_ragged: bool,
) -> None:
    (*affine, y), channels = rest, x.shape[3]
    with scratch(channels, x.dtype, zeroed=True) as zeros:
        for pixel, taps in window.slide(x, y, zeros, *tasks[0].share(pixel_count(y))):
            for channel in loop(0, channels, width):
                lanes, total = Lanes.at(channel, width, channels, is_ragged), constant(0, x.dtype, width)
                for tap, source in taps.items():
                    total = multiply_add(source[lanes], (kernel + tap * channels)[lanes], total)
                for gain in affine:
                    total = multiply_add(total, gain[lanes], (gain + channels)[lanes])
                (y + pixel * channels)[lanes] = rectifier(total)


def _depthwise_gradients(
    tasks: tuple[Task, Task],
    x: Buffer,
    kernel: Buffer,
    dy: Buffer,
    dx: Buffer,
    parts: Buffer,
    *,
    window: Window,
    width: int,
    is_ragged: bool,
) -> None:
    """Both in one pass: where a tap took an input pixel to an output pixel, dx += dy kernel and dkernel += dy x."""
    channels, (_, tap_count, padded) = x.shape[3], parts.shape
    dkernel = parts + tasks[0].number * tap_count * padded
    for place in loop(0, tap_count * padded, width):
        dkernel[Lanes(place, width)] = 0
    with scratch(channels, x.dtype, zeroed=True) as zeros:
        for pixel, taps in window.slide(dy, dx, zeros, *tasks[0].share(pixel_count(dx))):
            for channel in loop(0, channels, width):
                lanes, whole = Lanes.at(channel, width, channels, is_ragged), Lanes(channel, width)
                inputs, total = (x + pixel * channels)[lanes], constant(0, x.dtype, width)
                for tap, source in taps.items():
                    gradient, sums = source[lanes], dkernel + tap * padded
                    total = multiply_add(gradient, (kernel + tap * channels)[lanes], total)
                    sums[whole] = multiply_add(gradient, inputs, sums[whole])
                (dx + pixel * channels)[lanes] = total
