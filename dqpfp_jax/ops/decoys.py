"""Random depth maps that keep BatchNorm's statistics sound where most of a batch's depth is flat.

Flat depth leaves channels without variance, and BatchNorm multiplies those by 1 / sqrt(epsilon) = 316. The batch's own
mean cancels them in training, but in evaluation each such layer magnifies the lag of its running mean.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from dqpfp_jax.ops.noise import uniform
from dqpfp_jax.ops.resize import resize

FLAT_DEVIATION = 0.02  # of the range: a few stray pixels leave a map flat
KNOTS = 5  # along each side of a random surface


def with_decoys(depth: Array, *, key: Array, first_picture: Array | int = 0, axis_name: str | None = None) -> Array:
    """Takes and gives [N, H, W] in 0..1. Flat maps may fill half of the batch, and any more are replaced by decoys.

    The batch spans the devices of `axis_name`, as BatchNorm's does. `first_picture` is where `depth` starts in the
    global batch.
    """
    is_flat = depth.std((1, 2)) < FLAT_DEVIATION
    all_flat = lax.all_gather(is_flat, axis_name) if axis_name else is_flat[None]
    is_excess = all_flat & (all_flat.cumsum().reshape(all_flat.shape) > all_flat.size // 2)
    is_replaced = is_excess[lax.axis_index(axis_name) if axis_name else 0]
    decoys = _decoys(key, depth.shape, depth.dtype, first_picture)
    return lax.optimization_barrier(jnp.where(is_replaced[:, None, None], decoys, depth))


def _decoys(key: Array, shape: tuple[int, ...], dtype: jnp.dtype, first_picture: Array | int) -> Array:
    """Sharp-edged shapes before a smooth background, as in real depth. They say nothing about the picture."""
    knots = uniform(jax.random.bits(key, (2,), "uint32"), (shape[0], KNOTS, KNOTS, 2), 0, 1, first_picture)
    surfaces = resize(knots.astype(dtype), shape[1:])
    background, outlines = surfaces[..., 0], surfaces[..., 1]
    return 0.6 * background + 0.4 * (outlines > 0.6)
