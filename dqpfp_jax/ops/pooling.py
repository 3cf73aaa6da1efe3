"""Pooling, with PyTorch's windows."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dqpfp_jax.ops.cpu.barriers import stored, stored_in_training
from dqpfp_jax.ops.formulation import is_stock, is_tuned


def global_mean(x: Array) -> Array:
    """[N, H, W, C] to [N, 1, 1, C]."""
    return x.mean((1, 2), keepdims=True)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def maximum(x: Array, axis: int) -> Array:
    """`x.max(axis)`, with the gradient sent to the winner by its index.

    `max`'s own gradient looks for the element that equals the maximum. XLA may compute `x` again for that, rounding
    differently, and then none does and the gradient is lost.
    """
    return x.max(axis)


@maximum.defjvp
def _maximum_by_index(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    def by_index(x: Array) -> Array:
        x = stored(x)
        return jnp.where(jax.nn.one_hot(x.argmax(axis), x.shape[axis], dtype=bool, axis=axis), x, 0).sum(axis)

    return jax.jvp(by_index, primals, tangents)


def halve_by_max(x: Array) -> Array:
    """2 x 2 max-pooling of an even height and width."""
    batch, height, width, channels = x.shape
    x = stored(x).reshape(batch, height // 2, 2, width // 2, 2, channels)
    return _larger(_larger(x, axis=4), axis=2)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _larger(pairs: Array, axis: int) -> Array:
    return jnp.maximum(*jnp.unstack(pairs, axis=axis))


def _larger_backward(axis: int, pairs: Array, dy: Array) -> tuple[Array]:
    """Comparing the two with each other, and not with their maximum, always finds a winner."""
    first, second = jnp.split(pairs, 2, axis)
    is_winner = (first < second) == lax.broadcasted_iota(np.int32, pairs.shape, axis).astype(bool)
    return (jnp.where(is_winner, jnp.expand_dims(stored_in_training(dy), axis), 0),)


_larger.defvjp(lambda pairs, axis: (_larger(pairs, axis), pairs), _larger_backward)


def adaptive_mean(x: Array, size: tuple[int, ...]) -> Array:
    """[N, H, W, C] to [N, *size, C]. Of n bins over a length L, bin i spans floor(i L / n) to ceil((i + 1) L / n)."""
    batch, height, width, channels = x.shape
    if height % size[0] == width % size[1] == 0:
        return x.reshape(batch, size[0], height // size[0], size[1], -1, channels).mean((2, 4))
    rows, columns = _bins(height, size[0]).astype(x.dtype), _bins(width, size[1]).astype(x.dtype)
    if is_stock() or is_tuned():
        return jnp.einsum("ih,jw,nhwc->nijc", rows, columns, x)
    # With deterministic operations, XLA finds no GPU kernel for those matrix products.
    weights = rows[None, :, None, :, None, None] * columns[None, None, :, None, :, None]
    return (weights * x[:, None, None]).sum((3, 4))


def _bins(length: int, count: int) -> np.ndarray:
    index, position = np.ogrid[:count, :length]
    inside = (position >= index * length // count) & (position * count < (index + 1) * length)
    return inside / inside.sum(1, keepdims=True)
