"""Depth in any unit, with holes and wild values, to the network's range."""

import cv2
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.data.decoding import Raster
from dqpfp_jax.data.pixels import resize, sample

FULL_SCALE = 65535
BULK_QUANTILES = (0.02, 0.98)
WILD_SPANS = 3  # a value is wild this many of the bulk's spans outside the bulk
SPECK_AREA = 0.001  # of the picture; a wild patch that is larger may be an object


def clean_depth(raster: Raster, *, near: str, zero: str) -> tuple[NDArray[np.float32], float]:
    """Depth at its own size and unit, with holes filled and wild values tamed; and the share that was holes."""
    stored = raster.pixels if raster.pixels.ndim == 2 else raster.pixels[..., 1]
    values = stored.astype(np.float32, order="C")
    known = np.abs(values) < 1e30  # neither NaN nor infinite, nor the largest float standing in for that
    if raster.alpha is not None and raster.alpha.any():
        known &= raster.alpha > 0
    is_sensor = near == "low" and stored.dtype != np.uint8
    if zero == "hole" or (zero == "auto" and is_sensor):
        known &= (values != 0) & ~_negative_marker(values, known)
    holes = 1 - np.count_nonzero(known) / known.size
    bulk = sample(values)[sample(known)]
    if is_sensor and stored.dtype == np.uint16:
        bulk = bulk[bulk < FULL_SCALE]  # "out of range", however much of the picture it covers
    values, known = _tame_wild_values(values, known, bulk)
    return fill_holes(values, known), holes


def scale_depth(values: NDArray[np.float32], *, size: int, near: str) -> NDArray[np.uint16]:
    """Clean depth at size x size over the whole 16-bit range, near high. Flat depth is all zero."""
    low, high = values.min(), values.max()
    small = resize(values - low if near == "high" else high - values, size)
    small -= small.min()
    if small.max() <= 1e-4 * (high - low):  # only the resize's rounding is left
        return np.zeros((size, size), np.uint16)
    return np.rint(small / small.max() * FULL_SCALE).astype(np.uint16)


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
    wild = known & ((values < low - margin) | (values > high + margin))
    if margin == 0 or not wild.any():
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
    values[holes] = values[known][nearest[holes].astype(np.intp) - 1]
    return values
