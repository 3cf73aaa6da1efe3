"""Randomised leaky ReLU (section 3.4), with slopes that are a hash of the key and the element's place."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

LOWER, UPPER = 1 / 8, 1 / 3


def slopes(seed: Array, shape: tuple[int, ...], first_picture: Array | int = 0) -> Array:
    """One slope from U(1/8, 1/3) per element, from two uint32 words of `seed`.

    Elements are counted through the global batch, in which this array starts at `first_picture`, so the slopes do
    not depend on how the batch is split. A few multiplies and shifts fuse into the loop that uses them, and are
    cheap enough to repeat in the backward pass; `jax.random.uniform` would cost more than the convolutions.
    """
    start = jnp.uint32(first_picture) * np.uint32(math.prod(shape[1:]))
    bits = (lax.iota(np.uint32, math.prod(shape)).reshape(shape) + (start + seed[0])) * np.uint32(0x9E3779B1)
    bits = (bits ^ (bits >> 16) ^ seed[1]) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return LOWER + (bits >> 9).astype(np.int32).astype(np.float32) * ((UPPER - LOWER) / 2**23)


@jax.jit
def rrelu(x: Array, seed: Array | None = None, first_picture: Array | int = 0) -> Array:
    """With no seed, as in evaluation, the slope is the mean, 11/48."""
    slope = (LOWER + UPPER) / 2 if seed is None else slopes(seed, x.shape, first_picture).astype(x.dtype)
    return x * jnp.where(x > 0, 1, slope).astype(x.dtype)
