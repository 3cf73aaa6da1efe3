"""From stored integers to what the networks take."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def to_unit(integers: Array | np.ndarray) -> Array:
    """Unsigned integers to float32 in 0..1."""
    return jnp.asarray(integers, jnp.float32) / np.iinfo(integers.dtype).max


def network_inputs(rgb: ArrayLike, depth: ArrayLike, dtype: DTypeLike = jnp.float32) -> tuple[Array, Array]:
    """Takes [N, H, W, 3] and [N, H, W], both in 0..1."""
    mean, std = (np.array([[[values]]], np.float32) for values in (IMAGENET_MEAN, IMAGENET_STD))
    return jnp.asarray((rgb - mean) / std, dtype), jnp.asarray(depth, dtype)[..., None]
