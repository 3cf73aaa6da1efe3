"""Bilinear resizing: half-pixel centres and no antialiasing, as `F.interpolate(align_corners=False)`."""

import functools
import operator

import jax
import numpy as np
from jax import Array

from dqpfp_jax.ops.accelerator.resize import interpolate
from dqpfp_jax.ops.cpu.barriers import stored
from dqpfp_jax.ops.formulation import is_stock, is_tuned
from dqpfp_jax.ops.precision import at_least_float32


def resize(x: Array, size: tuple[int, ...]) -> Array:
    """[N, H, W, C] to [N, *size, C]."""
    if x.shape[1:3] == tuple(size):
        return x
    if is_stock():
        return jax.image.resize(x, (len(x), *size, x.shape[-1]), "bilinear", antialias=False)
    if not is_tuned():
        rows = interpolate(_weights(x.shape[1], size[0]), at_least_float32(x), axis=1)
        return interpolate(_weights(x.shape[2], size[1]), rows, axis=2).astype(x.dtype)
    # The rows go where the array is large, since a whole row is one contiguous run.
    for axis in (2, 1) if size[0] > x.shape[1] else (1, 2):
        x = _interpolate(x, axis, x.shape[axis], size[axis - 1])
    return stored(x)


def _weights(old: int, new: int) -> np.ndarray:
    """The [new, old] matrix of linear interpolation."""
    centres = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
    return np.maximum(0, 1 - np.abs(centres[:, None] - np.arange(old)))


def _sparse_product(matrix: np.ndarray, x: Array, axis: int) -> Array:
    """Multiplies along `axis`, reading only the few columns of each row that are not zero."""
    columns = np.argsort(matrix == 0, axis=1, kind="stable")[:, : np.count_nonzero(matrix, axis=1).max()]
    weights = np.take_along_axis(matrix, columns, axis=1)
    wide = at_least_float32(stored(x))
    others = [other for other in range(x.ndim) if other != axis]
    terms = (
        wide.take(column, axis, mode="clip") * np.expand_dims(weight.astype(wide.dtype), others)
        for column, weight in zip(columns.T, weights.T, strict=True)
    )
    return functools.reduce(operator.add, terms).astype(x.dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _interpolate(x: Array, axis: int, old: int, new: int) -> Array:
    return _sparse_product(_weights(old, new), x, axis)


# The transposed matrix is sparse too, which makes the gradient a gather instead of a scatter.
_interpolate.defvjp(
    lambda x, axis, old, new: (_interpolate(x, axis, old, new), None),
    lambda axis, old, new, _, dy: (_sparse_product(_weights(old, new).T, dy, axis),),
)
