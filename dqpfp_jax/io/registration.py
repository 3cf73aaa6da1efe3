"""Brings depth from a sensor beside the camera into the picture's view."""

import itertools

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.io.cameras import Intrinsics

NEAREST = 1e-3  # metres; what is nearer than this, or behind the camera, has no place in its picture
REACH = 0.75  # pixels that a point covers each way. With half of one, a surface that comes closer would crack.


def registered(
    metres: np.ndarray, sensor: Intrinsics, pose: np.ndarray, camera: Intrinsics, shape: tuple[int, int]
) -> NDArray[np.float32]:
    """Distances as `camera` would measure them in a picture of `shape`. NaN is a hole, here and in `metres`.

    `pose` is [R | t], from the sensor's coordinates to the camera's. The result is no finer than the sensor's own
    pixels. Where two surfaces fall on one pixel, the nearer one wins.
    """
    scale = min(1, sensor.fx / camera.fx, sensor.fy / camera.fy)
    height, width = (max(1, round(side * scale)) for side in shape)
    rows, columns = np.nonzero(metres > 0)
    points = sensor.points(columns, rows, metres[rows, columns]) @ pose[:, :3].T + pose[:, 3]
    points = points[points[:, 2] > NEAREST]
    places = camera.resized(shape, (height, width)).pixels(points).T
    result = np.full(height * width, np.nan, np.float32)
    for column, row in itertools.product(*((np.ceil(place - REACH), np.floor(place + REACH)) for place in places)):
        seen = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        np.fmin.at(result, (row[seen] * width + column[seen]).astype(np.intp), points[seen, 2].astype(np.float32))
    return result.reshape(height, width)
