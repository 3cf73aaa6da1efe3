"""Depthwise convolution as shifted multiply-adds. XLA's own is some 50 times slower on a CPU."""

import functools
import itertools
import operator
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dqpfp_jax.ops.cpu.barriers import stored_in_training
from dqpfp_jax.ops.cpu.sums import at_least_float32, channel_sums


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _padded(x: Array, before: int, after: int) -> Array:
    """The barrier has it written once: XLA would otherwise compute `x` again for every tap."""
    margins = (before, after, 0)
    return lax.optimization_barrier(lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), margins, margins, (0, 0, 0)]))


def _window(x: Array, top: int, left: int, height: int, width: int, stride: int = 1) -> Array:
    ends = (len(x), top + (height - 1) * stride + 1, left + (width - 1) * stride + 1, x.shape[-1])
    return at_least_float32(lax.slice(x, (0, top, left, 0), ends, (1, stride, stride, 1)))


def _taps(padded: Array, size: int, stride: int, dilation: int) -> list[Array]:
    """The input pixels that each kernel position meets, row by row."""
    height, width = ((length - dilation * (size - 1) - 1) // stride + 1 for length in padded.shape[1:3])
    starts = range(0, size * dilation, dilation)
    return [_window(padded, top, left, height, width, stride) for top, left in itertools.product(starts, starts)]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def depthwise(x: Array, kernel: Array, stride: int, dilation: int) -> Array:
    """Convolves each channel of [N, H, W, C] with its own part of an odd [k, k, 1, C] kernel."""
    return _forward(x, kernel, stride, dilation)[0]


@functools.partial(jax.jit, static_argnums=(2, 3))
def _forward(x: Array, kernel: Array, stride: int, dilation: int) -> tuple[Array, tuple[Array, Array]]:
    size = len(kernel)
    padded = _padded(x, dilation * (size // 2), dilation * (size // 2))
    weights = at_least_float32(kernel).reshape(size * size, 1, 1, 1, -1)
    y = _total(tap * weight for tap, weight in zip(_taps(padded, size, stride, dilation), weights, strict=True))
    return y.astype(x.dtype), (padded, kernel)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _backward(stride: int, dilation: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    """Input row `stride * a + phase` reached output row `a + shift` through kernel row `i`, where
    `stride * shift = phase + margin - i * dilation`. Gathering by shift spares a stride its dilated copy of `dy`.
    """
    padded, kernel = saved
    size, margin = len(kernel), dilation * (len(kernel) // 2)
    batch, height, width, channels = dy.shape

    reach = np.arange(stride)[:, None] + margin - np.arange(size) * dilation  # [phase, i]
    shifts = np.unique(reach[reach % stride == 0]) // stride
    before = max(0, -shifts.min())
    dy_padded = _padded(dy, before, max(0, shifts.max()))

    # A phase that a shift does not serve reads the kernel's added row or column of zeros.
    kernel_rows = [[[*row, stride * shift].index(stride * shift) for row in reach.tolist()] for shift in shifts]
    weights = jnp.pad(at_least_float32(kernel[:, :, 0]), [(0, 1), (0, 1), (0, 0)])
    weights = weights[np.array(kernel_rows)][:, :, np.array(kernel_rows)]  # [shift, phase, shift, phase, C]
    weights = lax.optimization_barrier(weights)
    dx = _total(
        _window(dy_padded, before + down, before + right, height, width).reshape(batch, height, 1, width, 1, channels)
        * weights[u, :, v].reshape(1, 1, stride, 1, stride, channels)
        for (u, down), (v, right) in itertools.product(enumerate(shifts), repeat=2)
    ).reshape(batch, height * stride, width * stride, channels)
    dx = dx[:, : padded.shape[1] - 2 * margin, : padded.shape[2] - 2 * margin]
    if dilation > 2:  # Such convolutions come side by side, and one loop over all their taps is not vectorised.
        dx = stored_in_training(dx)

    centre = _window(dy_padded, before, before, height, width)
    dkernel = jnp.stack(channel_sums([tap * centre for tap in _taps(padded, size, stride, dilation)]))
    return dx.astype(dy.dtype), dkernel.reshape(kernel.shape).astype(kernel.dtype)


depthwise.defvjp(_forward, _backward)
