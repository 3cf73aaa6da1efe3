"""Linear interpolation as slices and sums, which fuse with their neighbours as a matrix product does not."""

import functools
import operator

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

FEW_PIXELS = 8


def interpolate(matrix: np.ndarray, x: Array, axis: int) -> Array:
    """Applies the [new, old] `matrix` of linear interpolation along `axis`."""
    (new, old), before, after = matrix.shape, x.shape[:axis], x.shape[axis + 1 :]

    def along_axis(weights: np.ndarray) -> np.ndarray:
        return weights.astype(x.dtype).reshape((1,) * axis + weights.shape + (1,) * len(after))

    if old % new == 0:  # Each pixel comes from a block of its own.
        return (x.reshape(*before, new, -1, *after) * along_axis(matrix[:1, : old // new])).sum(axis + 1)
    if old <= FEW_PIXELS:
        return (jnp.expand_dims(x, axis) * along_axis(matrix)).sum(axis + 1)
    if new % old == 0:  # Each pixel and its two neighbours make a block.
        blocks = np.pad(matrix, [(0, 0), (1, 1)]).reshape(old, -1, old + 2)
        padded = jnp.expand_dims(jnp.pad(x, [(int(each == axis),) * 2 for each in range(x.ndim)]), axis + 1)
        terms = (
            lax.slice_in_dim(padded, shift, shift + old, axis=axis) * along_axis(blocks.diagonal(shift, 0, 2).T)
            for shift in range(3)
        )
        return functools.reduce(operator.add, terms).reshape(*before, new, *after)
    return jnp.moveaxis(jnp.tensordot(matrix.astype(x.dtype), x, (1, axis), precision="highest"), 0, axis)
