"""Brings depth from a sensor beside the camera into the picture's view."""

import itertools

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.io.cameras import Intrinsics

NEAREST = 1e-3  # metres; what is nearer than this, or behind the camera, has no place in its picture
INSET = 1e-3  # of a pixel, so that rounding does not widen a point that falls exactly on one


def registered(
    metres: np.ndarray, sensor: Intrinsics, pose: np.ndarray, camera: Intrinsics, shape: tuple[int, int]
) -> NDArray[np.float32]:
    """Distances as `camera` would measure them in a picture of `shape`. NaN is a hole, here and in `metres`.

    `pose` is [R | t], from the sensor's coordinates to the camera's. The result is no finer than the sensor's own
    pixels, each of which is spread over its neighbours so that a surface gets no cracks. The nearest surface wins.
    """
    scale = min(1, sensor.fx / camera.fx, sensor.fy / camera.fy)
    height, width = (max(1, round(side * scale)) for side in shape)
    rows, columns = np.nonzero(metres > 0)
    points = sensor.points(columns, rows, metres[rows, columns]) @ pose[:, :3].T + pose[:, 3]
    points = points[points[:, 2] > NEAREST]
    across, down = camera.resized(shape, (height, width)).pixels(points).T

    def drawn(column: np.ndarray, row: np.ndarray) -> np.ndarray:
        seen = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        plane = np.full(height * width, np.nan, np.float32)
        np.fmin.at(plane, (row[seen] * width + column[seen]).astype(np.intp), points[seen, 2].astype(np.float32))
        return plane.reshape(height, width)

    hit = drawn(np.rint(across), np.rint(down))
    around = [(np.floor(place + INSET), np.ceil(place - INSET)) for place in (across, down)]
    spread = np.fmin.reduce([drawn(*corner) for corner in itertools.product(*around)])
    return np.where(np.isnan(hit), spread, hit)
