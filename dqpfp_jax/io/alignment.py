"""Lays depth or a mask over its picture."""

import cv2
import numpy as np

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.decoding import Raster, turn
from dqpfp_jax.io.pixels import resize

ASPECT_TOLERANCE = 0.02
EDGE_SIZE = 128
EDGE_MARGIN = 0.04  # between the two correlations of edges


def find_turn(picture: Raster, companion: Raster, values: np.ndarray, *, aspect: str) -> int:
    """The EXIF orientation that lays `values`, which were read from `companion`, over the upright picture.

    Where only the picture has the tag, a companion may be stored as the picture is (a sensor wrote both) or upright
    (it was drawn on what a viewer showed). Its shape tells which, or else its edges do.
    """
    candidates = [1] if companion.orientation != 1 else sorted({1, picture.orientation})
    fitting = [each for each in candidates if _same_aspect(picture.shape, turn(values, each).shape)]
    if not fitting and aspect == "match":
        (height, width), (other_height, other_width) = picture.shape, companion.shape
        raise InputError(
            f"{companion.label} is {other_width} x {other_height} and {picture.label} is {width} x {height}: the aspect"
            f" ratios differ. If it is a stretched copy of the same view, set {setting('aspect', 'stretch')}."
            " If it is from another camera, register it to the picture first."
        )
    candidates = fitting or candidates
    if len(candidates) == 1 or np.array_equal(values, turn(values, picture.orientation)) or np.ptp(values) == 0:
        return candidates[0]
    picture_edges = edge_field(picture.pixels)
    upright, stored = (np.vdot(picture_edges, edge_field(turn(values, each))) for each in candidates)
    if abs(upright - stored) < EDGE_MARGIN:
        raise InputError(
            f"{picture.label} has EXIF orientation {picture.orientation} and {companion.label} has none, and neither"
            " its shape nor its edges show whether to turn it too. Save both upright, or give both the tag."
        )
    return 1 if upright > stored else picture.orientation


def refuse_sideways(saliency: np.ndarray, mask: np.ndarray, map_label: str, mask_label: str) -> None:
    """Resizing such a map to its mask would give a score, and a meaningless one."""
    if saliency.shape == mask.shape[::-1] != mask.shape:
        raise InputError(f"{map_label} is sideways to {mask_label}. Save both upright, as their picture shows.")


def _same_aspect(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    rounding = 1 / min(*first, *second)
    return abs(np.log(first[0] * second[1] / (first[1] * second[0]))) <= ASPECT_TOLERANCE + min(rounding, 0.1)


def edge_field(pixels: np.ndarray) -> np.ndarray:
    """Where edges run and in which direction, of unit length, so that a dot product is a correlation."""
    down, across = np.gradient(np.atleast_3d(resize(pixels, EDGE_SIZE)).astype(np.float64), axis=(0, 1))
    edges = ((across + 1j * down) ** 2).sum(axis=2)  # squared, so that dark to light equals light to dark
    edges /= np.maximum(np.abs(edges), 1e-30) ** 0.75  # faint edges count too
    planes = np.dstack([edges.real, edges.imag])
    planes -= cv2.GaussianBlur(planes, (0, 0), 6)
    return planes / max(float(np.linalg.norm(planes)), 1e-30)
