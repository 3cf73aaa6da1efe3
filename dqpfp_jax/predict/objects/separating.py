"""Divides a mask into objects: parts that are apart in the picture, or that touch there across a step in depth."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dqpfp_jax.io.frames import Frame
from dqpfp_jax.io.pixels import sample, shrunk

WORKING_PIXELS = 640 * 480
METRIC_STEP = 0.04  # of the distance, within three pixels. A surface gets there only at 85 degrees to the view.
RELATIVE_STEP = 0.08  # of the scene's range, for depth without a unit
LEAST_AREA = 0.0005  # of the picture
LEAST_SHARE = 0.02  # of the largest part of the mask
SLIVER = 0.012  # of the picture's side: the half-width of background that an outline may take in by mistake
_SQUARE = np.ones((3, 3), np.uint8)

Labels = NDArray[np.int32]


def separated(mask: np.ndarray, frame: Frame) -> Labels:
    """A number above 0 for each object's pixels, and 0 for the rest."""
    small = shrunk(mask.view(np.uint8) * np.uint8(255), WORKING_PIXELS) > 127
    parts, _ = ndimage.label(small, _SQUARE)
    areas = np.bincount(parts[small], minlength=1)
    least = max(LEAST_AREA * small.size, LEAST_SHARE * areas.max())
    labels = np.where((areas >= least)[parts], parts, 0).astype(np.int32)
    if frame.depth is not None and labels.any():
        labels = _split(labels, _steps(frame, small.shape), least)
    if small.shape == mask.shape:
        return labels
    grown = np.where(labels > 0, labels, ndimage.maximum_filter(labels, 3))  # to meet the mask's finer outline
    return resized_labels(grown, mask.shape) * mask


def resized_labels(labels: np.ndarray, shape: tuple[int, ...]) -> Labels:
    return np.asarray(cv2.resize(labels, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.int32)


def _steps(frame: Frame, shape: tuple[int, ...]) -> np.ndarray:
    assert frame.depth is not None
    values = shrunk(frame.depth.values, WORKING_PIXELS, cv2.INTER_NEAREST_EXACT)
    values = cv2.medianBlur(np.ascontiguousarray(values), 3)
    rise = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, _SQUARE)
    least = METRIC_STEP * values if frame.depth_unit else RELATIVE_STEP * np.ptp(sample(values))
    return resized_labels((rise > least).view(np.uint8), shape) > 0


def _split(labels: Labels, steps: np.ndarray, least: float) -> Labels:
    """Surfaces without a step are the objects' cores. Every other pixel of a part joins the nearest core in it."""
    _, surfaces = cv2.connectedComponents(((labels > 0) & ~steps).view(np.uint8), connectivity=4)
    widths = cv2.distanceTransform((surfaces > 0).view(np.uint8), cv2.DIST_L2, 3)
    areas = np.bincount(surfaces.ravel())
    is_wide = np.bincount(surfaces[widths > SLIVER * math.sqrt(labels.size)], minlength=len(areas)) > 0
    cores = np.where((is_wide & (areas >= least))[surfaces], surfaces, 0)
    result = labels.copy()
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box and (own := np.where(part := labels[box] == label, cores[box], 0)).any():
            nearest = ndimage.distance_transform_edt(own == 0, return_distances=False, return_indices=True)
            result[box][part] = labels.max() + own[tuple(nearest)][part]
    return np.unique(np.append(result, 0), return_inverse=True)[1][:-1].reshape(labels.shape).astype(np.int32)
