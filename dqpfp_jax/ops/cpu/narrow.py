"""Convolution to very few channels, which leave a CPU's vectors nearly empty. Here vectors run along rows instead."""

import functools
import itertools
import operator

import jax
import jax.numpy as jnp
from jax import Array, lax

from dqpfp_jax.ops.cpu.dense import dense
from dqpfp_jax.ops.cpu.pointwise import FEW_CHANNELS
from dqpfp_jax.ops.cpu.sums import at_least_float32


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
@functools.partial(jax.jit, static_argnums=2)
def narrow(x: Array, kernel: Array, dilation: int) -> Array:
    """`dense` at stride 1. It is for prediction: under a gradient, `dense` itself runs."""
    (size, _, channels, _), (_, height, width, _) = kernel.shape, x.shape
    margins = (dilation * (size // 2),) * 2
    padded = jnp.pad(at_least_float32(x), [(0, 0), margins, margins, (0, 0)])
    kernel = at_least_float32(kernel)
    taps = list(itertools.product(range(size), repeat=2))

    def shifted(planes: Array, row: int, column: int) -> Array:
        return planes[..., row * dilation : row * dilation + height, column * dilation : column * dilation + width]

    if channels < FEW_CHANNELS:
        planes = lax.optimization_barrier(padded.transpose(3, 0, 1, 2))
        terms = [
            shifted(planes[channel][None], *tap) * kernel[*tap, channel].reshape(-1, 1, 1, 1)
            for tap, channel in itertools.product(taps, range(channels))
        ]
    else:  # one matrix product gives every tap's share of every output
        shares = lax.dot_general(
            kernel.swapaxes(2, 3).reshape(-1, channels), padded.reshape(-1, channels), (((1,), (1,)), ((), ()))
        )
        planes = lax.optimization_barrier(shares.reshape(size, size, -1, *padded.shape[:3]))
        terms = [shifted(planes[tap], *tap) for tap in taps]
    return lax.optimization_barrier(functools.reduce(operator.add, terms)).transpose(1, 2, 3, 0).astype(x.dtype)


narrow.defvjp(
    lambda x, kernel, dilation: jax.vjp(lambda x, kernel: dense(x, kernel, 1, dilation), x, kernel),
    lambda _, pull_back, dy: pull_back(dy),
)
