"""Pillow's four `ImageEnhance` operations, which DFM-Net trains with, on one [3, H, W] picture in 0..1."""

import jax.numpy as jnp
from jax import Array

from dqpfp_jax.ops.cpu.barriers import unfused


def _away_from(base: Array | float, rgb: Array, factor: Array | float) -> Array:
    return (base + factor * (rgb - base)).clip(0, 1)


def _grey(rgb: Array) -> Array:
    return 0.299 * rgb[:1] + 0.587 * rgb[1:2] + 0.114 * rgb[2:]


def _smooth(rgb: Array) -> Array:
    """A 3 x 3 mean that counts its centre five times, and leaves the border alone."""
    rows = rgb[:, :-2] + rgb[:, 1:-1] + rgb[:, 2:]
    box = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    return rgb + jnp.pad(unfused(box - 9 * rgb[:, 1:-1, 1:-1]) / 13, [(0, 0), (1, 1), (1, 1)])


def enhance(
    rgb: Array,
    *,
    brightness: Array | float,
    contrast: Array | float,
    saturation: Array | float,
    sharpness: Array | float,
) -> Array:
    """Each factor leaves the picture as it is at 1."""
    rgb = _away_from(0, rgb, brightness)
    rgb = _away_from(_grey(rgb).mean(), rgb, contrast)
    rgb = unfused(_away_from(_grey(rgb), rgb, saturation))  # read nine times below
    return _away_from(_smooth(rgb), rgb, sharpness)
