"""Flip, crop and rotation of one picture, as a single resampling."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from dqpfp_jax.ops.cpu.barriers import unfused


def source_points(
    shape: tuple[int, ...], *, flip: Array, kept: Array, shift: Array, degrees: Array
) -> tuple[Array, Array]:
    """The row and column that each pixel is read from. `kept` and `shift` are the crop, as shares of (H, W)."""
    height, width = shape
    rows = jnp.arange(height, dtype=jnp.float32)[:, None] - (height - 1) / 2
    columns = jnp.arange(width, dtype=jnp.float32)[None] - (width - 1) / 2
    cosine, sine = jnp.cos(jnp.deg2rad(degrees)), jnp.sin(jnp.deg2rad(degrees))
    cosine, sine = unfused((cosine, sine))  # or they are computed again for every pixel
    rows, columns = cosine * rows + sine * columns, cosine * columns - sine * rows
    rows = rows * kept[0] + shift[0] * height
    columns = (columns * kept[1] + shift[1] * width) * jnp.where(flip, -1, 1)
    return rows + (height - 1) / 2, columns + (width - 1) / 2


def warp(planes: Array, points: tuple[Array, Array]) -> Array:
    """Samples [C, H, W] bilinearly. Whatever lies outside the picture is 0."""
    _, height, width = planes.shape
    rows, columns = points
    inside = (jnp.abs(rows - (height - 1) / 2) <= height / 2) & (jnp.abs(columns - (width - 1) / 2) <= width / 2)
    rows, columns = rows.clip(0, height - 1), columns.clip(0, width - 1)
    top, left = jnp.minimum(rows.astype(np.int32), height - 2), jnp.minimum(columns.astype(np.int32), width - 2)
    corner, down, right = unfused((top * width + left, rows - top, columns - left))

    def sample(plane: Array) -> Array:
        def along_row(start: Array) -> Array:
            return plane.take(start, mode="clip") * (1 - right) + plane.take(start + 1, mode="clip") * right

        return (along_row(corner) * (1 - down) + along_row(corner + width) * down) * inside

    return unfused(jnp.stack([sample(plane) for plane in planes.reshape(len(planes), -1)]))
