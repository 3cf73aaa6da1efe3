"""Square planes of floats, from which depth is drawn and degraded. Lengths are shares of the side."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Plane = NDArray[np.float32]


class Scene(NamedTuple):
    rgb: NDArray[np.uint8]
    depth: Plane  # 0..1, near high
    mask: NDArray[np.uint8]


def smooth_noise(rng: Generator, size: int, cells: int | np.integer) -> Plane:
    """Noise with a deviation near 1, which changes `cells` times along a side."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)


def blurred(plane: Plane, deviation: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), deviation * len(plane)), np.float32)


def displaced(plane: Plane, down: Plane, right: Plane, interpolation: int = cv2.INTER_LINEAR) -> Plane:
    """Each pixel is read from that far away."""
    places = np.arange(len(plane), dtype=np.float32)
    rows, columns = places[:, None] + down * len(plane), places + right * len(plane)
    moved = cv2.remap(
        plane, columns.astype(np.float32), rows.astype(np.float32), interpolation, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(moved, np.float32)


def stretched(plane: np.ndarray) -> Plane:
    """To 0..1. A flat plane is all 0."""
    low, span = plane.min(), np.ptp(plane)
    return (plane - low) / span if span > 1e-6 else np.zeros_like(plane)


def resized(pixels: np.ndarray, side: int) -> np.ndarray:
    return pixels if pixels.shape[:2] == (side, side) else cv2.resize(pixels, (side, side))


def pasted(top: np.ndarray, bottom: np.ndarray, where: NDArray[np.uint8]) -> np.ndarray:
    weights = where / np.float32(255)
    return cv2.blendLinear(top, bottom, weights, 1 - weights)
