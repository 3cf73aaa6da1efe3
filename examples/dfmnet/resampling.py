"""The two ways in which DFM-Net changes the size of [N, H, W, C]. JAX has neither, and each is a matrix per axis."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array


def resize(x: Array, size: Sequence[int]) -> Array:
    """Bilinear with aligned corners, and without antialiasing. `jax.image.resize` aligns the pixels' edges instead."""
    return x if x.shape[1:3] == tuple(size) else _resample(x, size, _interpolation)


def adaptive_average(x: Array, bins: int) -> Array:
    return _resample(x, (bins, bins), _averaging)


def _interpolation(old: int, new: int) -> np.ndarray:
    positions = np.linspace(0, old - 1, new)
    return np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(old)))


def _averaging(old: int, new: int) -> np.ndarray:
    # Bin i spans floor(i old / new) to ceil((i + 1) old / new), so neighbours can overlap.
    bins, pixels = np.ogrid[:new, :old]
    inside = (bins * old < (pixels + 1) * new) & (pixels * new < (bins + 1) * old)
    return inside / inside.sum(axis=1, keepdims=True)


def _resample(x: Array, size: Sequence[int], matrix: Callable[[int, int], np.ndarray]) -> Array:
    rows, columns = (jnp.asarray(matrix(old, new), x.dtype) for old, new in zip(x.shape[1:3], size, strict=True))
    return jnp.einsum("ih,jw,nhwc->nijc", rows, columns, x)
