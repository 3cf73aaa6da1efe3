"""Uniform noise as a hash of a seed and each element's place."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def uniform(seed: Array, shape: tuple[int, ...], lower: float, upper: float, first_row: Array | int = 0) -> Array:
    """float32 values from U(lower, upper), given two uint32 words of `seed`.

    The result is the part of a longer array that starts at `first_row`, so a batch's noise does not depend on how
    the batch is split. The few multiplies and shifts fuse into the loop that uses them and are cheap to repeat in a
    backward pass, whereas `jax.random.uniform` costs a CPU more than the convolutions do, and is slow to compile.
    """
    start = first_place(shape, first_row)
    return noise_at(lax.iota(np.uint32, math.prod(shape)).reshape(shape), start, seed, lower, upper)


def first_place(shape: tuple[int, ...], first_row: Array | int) -> Array:
    return jnp.uint32(first_row) * np.uint32(math.prod(shape[1:]))


def noise_at(places: Any, start: Any, seed: Any, lower: float, upper: float) -> Any:
    """Takes JAX's arrays or a CPU kernel's vectors. `places` count from `start`."""
    bits = (places + (start + seed[0])) * np.uint32(0x9E3779B1)
    bits = (bits ^ (bits >> 16) ^ seed[1]) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    # Whole numbers until the last product, so that no compiler's fused multiply-add can change a bit.
    steps = (bits >> 10).astype(np.int32) + round(lower / (upper - lower) * 2**22)
    return steps.astype(np.float32) * np.float32((upper - lower) / 2**22)
