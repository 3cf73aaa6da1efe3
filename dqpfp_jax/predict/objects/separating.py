"""Divides a mask into objects: parts that are apart in the picture, or that touch there across a step in depth."""

import math

import cv2
import numpy as np
import scipy  # whose parts load on first use, so that a plain map does not wait for them
from numpy.typing import NDArray

from dqpfp_jax.io.depth import fill_holes
from dqpfp_jax.io.frames import Frame
from dqpfp_jax.io.pixels import shrunk

WORKING_PIXELS = 640 * 480
METRIC_STEP = 0.04  # of the distance, within three pixels. A surface gets there only at 85 degrees to the view.
RELATIVE_STEP = 0.08  # of the scene's range, for depth without a unit
CLOSING = 0.6  # of a gap at its widest
WIDEST_RIM = 2.5  # steps
LEAST_AREA = 0.0005  # of the picture
LEAST_SHARE = 0.02  # of the largest part of the mask
SLIVER = 0.012  # of the picture's side: the half-width of background that an outline may take in by mistake
_SQUARE = np.ones((3, 3), np.uint8)

Labels = NDArray[np.int32]


def separated(mask: np.ndarray, frame: Frame) -> Labels:
    """A number above 0 for each object's pixels, and 0 for the rest."""
    small = shrunk(mask.view(np.uint8) * np.uint8(255), WORKING_PIXELS) > 127
    parts, _ = scipy.ndimage.label(small, _SQUARE)
    areas = np.bincount(parts[small], minlength=1)
    least = max(LEAST_AREA * small.size, LEAST_SHARE * areas.max())
    labels = np.where((areas >= least)[parts], parts, 0).astype(np.int32)
    if frame.depth is not None and labels.any():
        labels = _split(labels, _in_steps(frame), least)
    if small.shape == mask.shape:
        return labels
    grown = np.where(labels > 0, labels, scipy.ndimage.maximum_filter(labels, 3))  # to meet the mask's finer outline
    return resized_exactly(grown, mask.shape) * mask


def resized_exactly(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """With no value between two others."""
    return cv2.resize(values, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _in_steps(frame: Frame) -> np.ndarray:
    """The depth, on a scale on which a difference of 1 parts two objects."""
    assert frame.depth
    if (metres := frame.metres()) is None:
        values = shrunk(frame.depth.values, WORKING_PIXELS, cv2.INTER_NEAREST_EXACT)
        return (values - values.min()) / (RELATIVE_STEP * np.ptp(values) or 1)
    heights = np.log(shrunk(metres, WORKING_PIXELS, cv2.INTER_NEAREST_EXACT)) / METRIC_STEP
    return fill_holes(heights, np.isfinite(heights))


def _split(labels: Labels, heights: np.ndarray, least_area: float) -> Labels:
    """Surfaces without a step are the objects' cores. Every other pixel of a part joins the nearest core in it."""
    heights = cv2.medianBlur(np.ascontiguousarray(heights), 3)
    rise = cv2.morphologyEx(heights, cv2.MORPH_GRADIENT, _SQUARE)
    heights, rise = (resized_exactly(each, labels.shape) for each in (heights, rise))
    cores = _cores((labels > 0) & (rise < 1), least_area)
    pieces, levels, first_core = labels.copy(), heights.copy(), labels.max()
    for label, box in enumerate(scipy.ndimage.find_objects(labels), 1):
        if box and (own := np.where(part := labels[box] == label, cores[box], 0)).any():
            nearest = tuple(scipy.ndimage.distance_transform_edt(own == 0, return_distances=False, return_indices=True))
            pieces[box][part], levels[box][part] = first_core + own[nearest][part], heights[box][nearest][part]
    return _joined(pieces, levels)


def _cores(smooth: np.ndarray, least_area: float) -> np.ndarray:
    surfaces, _ = scipy.ndimage.label(smooth)
    widths = cv2.distanceTransform(smooth.view(np.uint8), cv2.DIST_L2, 3)
    areas = np.bincount(surfaces.ravel())
    is_wide = np.bincount(surfaces[widths > SLIVER * math.sqrt(smooth.size)], minlength=len(areas)) > 0
    return np.where((is_wide & (areas >= least_area))[surfaces], surfaces, 0)


def _joined(pieces: Labels, levels: np.ndarray) -> Labels:
    """Pieces whose gap in depth closes along their border are one, as a bowl's inside and outside are at the rim."""
    count = pieces.max() + 1
    pairs, gaps = [], []
    for own, other in (np.s_[:-1, :], np.s_[1:, :]), (np.s_[:, :-1], np.s_[:, 1:]):
        lower, higher = np.minimum(pieces[own], pieces[other]), np.maximum(pieces[own], pieces[other])
        border = (lower > 0) & (lower != higher)
        pairs.append(lower[border].astype(np.int64) * count + higher[border])
        gaps.append(np.abs(levels[own] - levels[other])[border])
    objects, all_gaps = scipy.cluster.hierarchy.DisjointSet(range(count)), np.concatenate(gaps)
    for pair, places in scipy.ndimage.value_indices(np.concatenate(pairs)).items():
        narrowest, widest = np.quantile(all_gaps[places], (0.02, 0.9))
        if narrowest < np.clip(CLOSING * widest, 1, WIDEST_RIM):
            objects.merge(*divmod(int(pair), int(count)))
    return np.array([objects[piece] for piece in range(count)], np.int32)[pieces]
