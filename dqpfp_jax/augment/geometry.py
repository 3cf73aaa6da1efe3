"""Flip, crop and rotation of one picture, as a single resampling."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dqpfp_jax.ops.cpu.barriers import unfused
from dqpfp_jax.ops.formulation import is_tuned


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
    sample = _sample_each_plane if is_tuned() else _sample_all_planes
    return unfused(sample(planes, top, left, rows - top, columns - left, inside))


def _sample_all_planes(planes: Array, top: Array, left: Array, down: Array, right: Array, inside: Array) -> Array:
    """One gather fetches each pixel's 2 x 2 neighbours in every plane. Accelerators are slow at single elements."""
    axes = lax.GatherDimensionNumbers(offset_dims=(0, 1, 2), collapsed_slice_dims=(), start_index_map=(1, 2))
    patches = lax.gather(planes, jnp.stack([top, left], -1), axes, (len(planes), 2, 2), mode="promise_in_bounds")
    upper, lower = (patches[:, row, 0] * (1 - right[None]) + patches[:, row, 1] * right[None] for row in (0, 1))
    return (upper * (1 - down[None]) + lower * down[None]) * inside[None]


def _sample_each_plane(planes: Array, top: Array, left: Array, down: Array, right: Array, inside: Array) -> Array:
    """A CPU fuses gathers of single elements into one vectorised loop."""
    width = planes.shape[2]
    corner, down, right = unfused((top * width + left, down, right))

    def sample(plane: Array) -> Array:
        def along_row(start: Array) -> Array:
            return plane.take(start, mode="clip") * (1 - right) + plane.take(start + 1, mode="clip") * right

        return (along_row(corner) * (1 - down) + along_row(corner + width) * down) * inside

    return jnp.stack([sample(plane) for plane in planes.reshape(len(planes), -1)])
