"""What can be made of a picture and its 8-bit map: a mask, a cut-out and an overlay, all at the picture's size."""

from collections.abc import Callable

import cv2
import numpy as np

from dqpfp_jax.io.decoding import Raster
from dqpfp_jax.io.pixels import to_8_bits

HIGHLIGHT = (0, 230, 118)
TINT = 0.4

View = Callable[[Raster, np.ndarray, float], np.ndarray]


def mask(picture: Raster, grey: np.ndarray, threshold: float) -> np.ndarray:
    """255 where the map is above the threshold, and 0 elsewhere."""
    return (grey > int(255 * threshold)) * np.uint8(255)


def cutout(picture: Raster, grey: np.ndarray, threshold: float) -> np.ndarray:
    """RGBA. The edge is soft, but the inside is solid and the background leaves no ghost."""
    knees = (threshold / 2, threshold, (1 + threshold) / 2)
    alpha = cv2.LUT(grey, np.interp(np.linspace(0, 1, 256), knees, (0, 127.5, 255)).round().astype(np.uint8))
    if picture.alpha is not None and picture.alpha.any():
        alpha = np.minimum(alpha, to_8_bits(picture.alpha, picture.label))
    rgba = cv2.cvtColor(_colours(picture), cv2.COLOR_RGB2RGBA)
    rgba[..., 3] = alpha
    return cv2.copyTo(rgba, alpha)  # black where transparent, or the file would still hold what was cut away


def overlay(picture: Raster, grey: np.ndarray, threshold: float) -> np.ndarray:
    """The picture, with the mask tinted and outlined."""
    inside, colours = mask(picture, grey, threshold), _colours(picture)
    tinted = cv2.transform(colours, np.column_stack([(1 - TINT) * np.eye(3), TINT * np.array(HIGHLIGHT)]))
    outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    result = cv2.copyTo(tinted, inside, colours.copy())
    return cv2.drawContours(result, outlines, -1, HIGHLIGHT, thickness=max(1, max(grey.shape) // 300))


def _colours(picture: Raster) -> np.ndarray:
    pixels = to_8_bits(picture.pixels, picture.label)
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else np.ascontiguousarray(pixels)


VIEWS: dict[str, View] = {"masks": mask, "cutouts": cutout, "overlays": overlay}  # by the folder that they go to
