"""Depth in any unit, with holes and wild values, to the network's range."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.io.decoding import Raster
from dqpfp_jax.io.holes import Region, zero_marks_holes
from dqpfp_jax.io.pixels import resize, sample

FULL_SCALE = 65535
BULK_QUANTILES = (0.02, 0.98)
WILD_SPANS = 3  # a value is wild this many of the bulk's spans outside the bulk
SPECK_AREA = 0.001  # of the picture; a wild patch that is larger may be an object
SATURATION = 4  # times the next value


class CleanDepth(NamedTuple):
    values: NDArray[np.float32]  # at the stored size and unit; a hole has the nearest known value
    holes: Region
    too_far: Region  # holes that are infinitely far


def clean_depth(raster: Raster, *, near: str, zero: str) -> CleanDepth:
    """Fills holes, and tames wild values."""
    stored = depth_channel(raster)
    values = stored.astype(np.float32, order="C")
    is_signed = stored.dtype.kind != "u"  # Unsigned integers have no NaN, infinity or sign to look for.
    known = np.abs(values) < 1e30 if is_signed else np.ones(values.shape, bool)  # The largest float means infinity.
    if raster.alpha is not None and raster.alpha.any():
        known &= raster.alpha > 0
    is_sensor = near == "low" and stored.dtype != np.uint8
    if zero == "hole" or (zero == "auto" and (is_sensor or zero_marks_holes(values, near=near))):
        known &= (values != 0) & ~_negative_marker(values, known) if is_signed else stored != 0
    holes = ~known
    too_far = holes & (values >= 1e30 if near == "low" else values <= -1e30) if is_signed else np.zeros_like(holes)
    bulk = sample(values)[sample(known)]
    values, known = _tame_wild_values(values, known, _unsaturated(bulk) if is_sensor else bulk)
    return CleanDepth(fill_holes(values, known), holes, too_far)


def depth_channel(raster: Raster) -> np.ndarray:
    return raster.pixels if raster.pixels.ndim == 2 else raster.pixels[..., 1]


def likely_near(raster: Raster) -> str:
    """For when nobody says. More than 8 bits are mostly a sensor's distances, and 8 bits mostly disparity.

    A sensor's distances in 8 bits have holes, and a ground whose values fall towards the bottom.
    """
    stored = depth_channel(raster)
    if stored.dtype != np.uint8:
        return "low"
    if not zero_marks_holes(stored, near="low"):
        return "high"
    some = sample(stored)
    rows, known = np.nonzero(some)[0], some[some > 0]
    return "low" if np.ptp(rows) and np.ptp(known) and np.corrcoef(rows, known)[0, 1] < -0.3 else "high"


def scale_depth(values: NDArray[np.float32], *, size: int, near: str) -> NDArray[np.uint16]:
    """Clean depth at size x size over the whole 16-bit range, near high. Flat depth is all zero."""
    low, high = values.min(), values.max()
    small = resize(values - low if near == "high" else high - values, size)
    small -= small.min()
    if small.max() <= 1e-4 * (high - low):  # only the resize's rounding is left
        return np.zeros((size, size), np.uint16)
    return np.rint(small / small.max() * FULL_SCALE).astype(np.uint16)


def _unsaturated(bulk: NDArray[np.float32]) -> NDArray[np.float32]:
    """Without the value that stands for "out of range" in whatever unit, however much of the picture it covers."""
    top = bulk.max(initial=0)
    rest = bulk[bulk < top]
    return rest if top == FULL_SCALE or top > SATURATION * rest.max(initial=0) > 0 else bulk


def _negative_marker(values: NDArray[np.float32], known: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Some drivers write -1 or -9999 for a hole. Several negative values are depth along a negative axis."""
    negative = known & (values < 0)
    return negative if negative.any() and np.ptp(values[negative]) == 0 else np.zeros_like(known)


def _tame_wild_values(
    values: NDArray[np.float32], known: NDArray[np.bool_], bulk: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Wild specks become holes. Wild patches stay outside the rest, but by no more than the rest's own span."""
    low, high = np.quantile(bulk, BULK_QUANTILES, method="nearest") if bulk.size else (0, 0)
    margin = WILD_SPANS * (high - low)
    if margin == 0 or not (wild := known & ((values < low - margin) | (values > high + margin))).any():
        return values, known
    tame = values[known & ~wild]
    _, patches, statistics, _ = cv2.connectedComponentsWithStats(wild.view(np.uint8))
    is_speck = statistics[:, cv2.CC_STAT_AREA] <= max(1, SPECK_AREA * values.size)
    span = np.ptp(tame)
    return values.clip(tame.min() - span, tame.max() + span), known & ~(
        wild & np.take(is_speck, np.asarray(patches, np.int32))
    )


def fill_holes(values: NDArray[np.float32], known: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Gives each hole the nearest known value, which invents no surface between an object and its background."""
    if known.all():
        return values
    if not known.any():
        return np.zeros_like(values)
    holes = ~known
    # Labels number the known pixels from 1, in reading order.
    _, nearest = cv2.distanceTransformWithLabels(holes.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    places = np.flatnonzero(holes)
    values.put(places, values[known].take(nearest.take(places).astype(np.intp) - 1))
    return values
