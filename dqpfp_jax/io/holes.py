"""Which pixels of a depth map are holes, and which holes are a background past the sensor's range."""

import cv2
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.io.pixels import frame, sample

Region = NDArray[np.bool_]

# Half-widths, as shares of the shorter side.
BACKGROUND_WIDTH = 0.1  # more than the margin that registration leaves
SHADOW_WIDTH = 0.025  # more than the shadow beside an outline
BACKGROUND_AREA = 0.08
INFINITE_AREA = 0.04  # less proves nothing, since some programs write infinity for any hole
MARGIN = 0.3  # of the span, by which a background past the range lies behind what was measured
GAP = 0.03  # of the largest value; a hole's zero has next to no values this close to it
MIN_PATCHES = 4


def zero_marks_holes(values: np.ndarray, *, near: str) -> bool:
    """For depth in which zero could be a value: a value has others near it, and a marker stands apart."""
    some = sample(values)
    zeros = some == 0
    if not zeros.any():
        return False
    finite = some[np.isfinite(some)]
    close = np.count_nonzero((finite != 0) & (finite <= max(GAP * np.quantile(finite, 0.99), 0)))
    if close > 0.1 * np.count_nonzero(zeros) or zeros.all():
        return False
    is_scattered = cv2.connectedComponents(zeros.view(np.uint8))[0] > MIN_PATCHES
    if near == "high":  # a disparity of zero is far, as a wide background is
        return is_scattered and not _has_background(zeros) and bool(_wide_parts(zeros)[zeros].mean() < 0.5)
    return is_scattered or _has_background(zeros) or bool(frame(zeros).mean() > 0.25)  # else the nearest object


def send_background_far(values: NDArray[np.float32], holes: Region, too_far: Region, *, near: str) -> None:
    """Puts a background past the range behind everything at or below its row, in upright depth with holes filled.

    The nearest known value would be the object's own. `too_far` are holes that the sensor itself marked so.
    """
    lost = holes if _has_background(sample(holes)) else too_far
    if sample(lost).mean() < INFINITE_AREA:
        return
    sign = 1 if near == "low" else -1
    low, high = np.quantile(sign * sample(values)[~sample(holes)], (0.01, 0.995)) if not sample(holes).all() else (0, 0)
    # The ground recedes upwards. One far value for all rows would cut a table's sides out as if it were the object.
    farthest = np.maximum.accumulate((values.max(axis=1) if near == "low" else -values.min(axis=1))[::-1])[::-1]
    far = np.minimum(farthest, high) + MARGIN * (high - low or abs(high))
    np.copyto(values, (sign * far[:, None]).astype(np.float32), where=lost & _wide_parts(lost))


def _has_background(holes: Region) -> bool:
    """Whether a large, wide hole reaches the upper half of the frame. One that is too near comes from below."""
    if holes.mean() < BACKGROUND_AREA or holes.all():
        return False
    _, patches = cv2.connectedComponents(holes.view(np.uint8), connectivity=4)
    half = len(patches) // 2
    reaching = np.concatenate([patches[0], patches[:half, 0], patches[:half, -1]])
    wide = patches[_distances(holes) > max(1, BACKGROUND_WIDTH * min(holes.shape))]
    return bool(np.isin(patches, np.intersect1d(wide, reaching)).mean() >= BACKGROUND_AREA)


def _wide_parts(holes: Region) -> Region:
    """A morphological opening on the sample, grown by a cell so that it meets the outline at full size."""
    some = sample(holes)
    radius = max(1, SHADOW_WIDTH * min(some.shape))
    opened = _distances(_distances(some) <= radius) <= radius + 2
    return cv2.resize(opened.view(np.uint8), holes.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0


def _distances(region: Region) -> np.ndarray:
    return cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, 3)
