"""What goes behind a cut-out: nothing, a colour, or the picture's own background out of focus."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.decoding import Raster
from dqpfp_jax.io.pixels import shrunk

TRANSPARENT, BLUR = "transparent", "blur"
BLUR_PIXELS = 384 * 384  # Nothing finer outlasts the blur.
BLUR_WIDTH = 0.015  # the Gaussian's deviation, as a share of the longer side
STRIP = 64  # rows, whose floats stay in the cache

Background = str | tuple[int, ...]


def checked_background(given: Background) -> Background:
    """TRANSPARENT, BLUR, or red, green and blue."""
    if isinstance(given, str) and given in (TRANSPARENT, BLUR):
        return given
    try:
        colour = tuple(ImageColor.getrgb(given) if isinstance(given, str) else given)
    except (ValueError, TypeError):
        colour = ()
    if len(colour) != 3 or not all(isinstance(level, int | np.integer) and 0 <= level <= 255 for level in colour):
        raise InputError(
            f"{setting('background')} is {TRANSPARENT}, {BLUR}, or a colour such as white or '#00b140', not {given!r}"
        )
    return tuple(map(int, colour))


def on_background(rgba: NDArray[np.uint8], picture: Raster, background: Background) -> NDArray[np.uint8]:
    """RGB, unless the background is transparent."""
    if background == TRANSPARENT:
        return rgba
    if background == BLUR:
        result = _blurred(picture, cv2.extractChannel(rgba, 3))
    else:
        result = np.tile(np.array(background, np.uint8), (1, rgba.shape[1], 1)).repeat(len(rgba), axis=0)
    for top in range(0, len(rgba), STRIP):
        front, back = rgba[top : top + STRIP], result[top : top + STRIP]
        if (opacity := front[..., 3] / np.float32(255)).any():
            back[:] = cv2.blendLinear(cv2.cvtColor(front, cv2.COLOR_RGBA2RGB), back, opacity, 1 - opacity)
    return result


def _blurred(picture: Raster, alpha: np.ndarray) -> np.ndarray:
    """The object is left out of the blur, where it would make a halo. So is whatever the picture's own alpha hid."""
    weights = (shrunk(alpha, BLUR_PIXELS) == 0) + np.float32(1e-4)
    if picture.alpha is not None and picture.alpha.any():
        weights *= shrunk((picture.alpha > 0).astype(np.float32), BLUR_PIXELS) > 0.999
    weighted = np.dstack([shrunk(picture.colours(), BLUR_PIXELS) * weights[..., None], weights])
    sums = cv2.GaussianBlur(weighted, (0, 0), BLUR_WIDTH * max(weights.shape))
    return cv2.resize(cv2.convertScaleAbs(sums[..., :3] / np.maximum(sums[..., 3:], 1e-12)), alpha.shape[::-1])
