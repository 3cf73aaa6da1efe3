"""A picture and its logits to a cut-out at the picture's size."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.io.decoding import Raster
from dqpfp_jax.io.pixels import Window, shrunk, to_8_bits
from dqpfp_jax.predict.cutouts.matting import matte
from dqpfp_jax.predict.cutouts.outline import cleared, snapped

MARGIN = 0.12  # around the mask's box, as a share of that box's size
WORKING_PIXELS = 700_000  # The outline is found at this size, so only the last step grows with the picture.


def cut_out(
    picture: Raster, logits: np.ndarray, look_closer: Callable[[Window], np.ndarray] | None
) -> NDArray[np.uint8]:
    """RGBA of what has a logit above zero. `look_closer` gives a second opinion's logits for a window."""
    rgba = np.zeros((*picture.shape, 4), np.uint8)
    if not (logits > 0).any():
        return rgba
    window = _window(logits > 0, picture.shape)
    colours = picture.colours()[window]
    small = shrunk(colours, WORKING_PIXELS)
    first = _resampled(logits, picture.shape, window, small.shape)
    both = (first + cv2.resize(look_closer(window), small.shape[1::-1])) / 2 if look_closer else first
    network_pixel = math.sqrt(first.size / logits.size)
    outline = cleared(snapped(small, both, network_pixel), first > 0)
    if not (outline > 0).any():  # A faint object may not outlast the refining, and the mask does show it.
        outline = first
    matte(rgba[window], colours, small, outline, network_pixel)
    if picture.alpha is not None and picture.alpha.any():
        rgba[..., 3] = np.minimum(rgba[..., 3], to_8_bits(picture.alpha, picture.label))
        rgba[rgba[..., 3] == 0] = 0
    return rgba


def _window(mask: np.ndarray, shape: tuple[int, int]) -> Window:
    left, top, width, height = np.array(cv2.boundingRect(mask.view(np.uint8))) * np.tile(
        np.divide(shape, mask.shape)[::-1], 2
    )
    margin = MARGIN * math.sqrt(width * height) + max(shape) / len(mask)
    rows, columns = (
        slice(max(0, int(start - margin)), min(side, math.ceil(start + length + margin)))
        for start, length, side in ((top, height, shape[0]), (left, width, shape[1]))
    )
    return rows, columns


def _resampled(logits: np.ndarray, shape: tuple[int, int], window: Window, size: tuple[int, ...]) -> np.ndarray:
    """The logits under a window of the picture, at `size`."""
    rows, columns = (
        ((part.start + (np.arange(count) + 0.5) * (part.stop - part.start) / count) * own / side - 0.5).astype("f4")
        for part, count, own, side in zip(window, size[:2], logits.shape, shape, strict=True)
    )
    across, down = np.meshgrid(columns, rows)
    return cv2.remap(logits, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
