"""The first paper's augmentation, in JAX, so that it runs inside the compiled step."""

import jax
import jax.numpy as jnp
from jax import Array

from dqpfp_jax.augment.colour import enhance
from dqpfp_jax.augment.geometry import source_points, warp
from dqpfp_jax.ops.cpu.barriers import unfused
from dqpfp_jax.ops.noise import uniform

FLIP_PROBABILITY = 0.5
MOST_CROPPED = 0.06  # 30 pixels of a typical original
ROTATION_PROBABILITY = 0.2
MOST_DEGREES = 15


def augment(
    rgb: Array, depth: Array, mask: Array, *, key: Array, first_picture: Array | int = 0
) -> tuple[Array, Array, Array]:
    """Takes and gives [N, H, W, 3], [N, H, W] and [N, H, W] in 0..1.

    What happens to a picture depends on the key and on its place in the global batch, counted from `first_picture`.
    """
    draws = uniform(jax.random.bits(key, (2,), "uint32"), (len(rgb), 11), 0, 1, first_picture)
    return unfused(jax.vmap(_augment_one)(rgb, depth, mask, draws))


def _augment_one(rgb: Array, depth: Array, mask: Array, draws: Array) -> tuple[Array, Array, Array]:
    flip, rotate, angle, brightness, contrast, saturation, sharpness = draws[:7]
    cropped = MOST_CROPPED * draws[7:9]
    points = source_points(
        mask.shape,
        flip=flip < FLIP_PROBABILITY,
        kept=1 - cropped,
        shift=cropped * (draws[9:11] - 0.5),
        degrees=(rotate < ROTATION_PROBABILITY) * MOST_DEGREES * (2 * angle - 1),
    )
    # One plane for each channel: three channels side by side would leave most of a vector register empty.
    planes = warp(jnp.concatenate([rgb.transpose(2, 0, 1), depth[None], mask[None]]), points)
    rgb = enhance(
        planes[:3],
        brightness=0.5 + brightness,
        contrast=0.5 + contrast,
        saturation=2 * saturation,
        sharpness=3 * sharpness,
    )
    return rgb.transpose(1, 2, 0), planes[3], planes[4]
