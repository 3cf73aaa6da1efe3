"""Randomised leaky ReLU (section 3.4 of the first paper)."""

import jax
import jax.numpy as jnp
from jax import Array

from dqpfp_jax.ops.noise import uniform

LOWER, UPPER = 1 / 8, 1 / 3
MEAN_SLOPE = (LOWER + UPPER) / 2


@jax.jit
def rrelu(x: Array, seed: Array | None = None, first_picture: Array | int = 0) -> Array:
    """Scales each negative element by a slope of its own from U(1/8, 1/3), or by their mean if there is no seed.

    `first_picture` is where `x` starts in the global batch.
    """
    slope = MEAN_SLOPE if seed is None else uniform(seed, x.shape, LOWER, UPPER, first_picture).astype(x.dtype)
    return x * jnp.where(x > 0, 1, slope).astype(x.dtype)
