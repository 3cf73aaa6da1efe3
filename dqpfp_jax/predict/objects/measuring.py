"""Each object's box, area and confidence, and from metric depth its distance, place, size and points."""

import dataclasses
from typing import Any

import cv2
import numpy as np
import scipy  # whose parts load on first use, so that a plain map does not wait for them
from numpy.typing import NDArray

from dqpfp_jax.io.frames import Frame
from dqpfp_jax.io.pixels import Window
from dqpfp_jax.predict.objects.separating import resized_exactly, separated

STRAY = 3  # interquartile ranges; a point that far outside the quartiles is background behind the outline
LEAST_SPREAD = 0.02  # of the distance, so that a face-on object keeps its sides
TRIMMED = 0.005  # of the points, at each end of each axis

Triple = tuple[float, float, float]


@dataclasses.dataclass(frozen=True, eq=False)
class SalientObject:
    """One object in an image. Lengths are in metres, with x to the right, y down and z forward.

    Attributes:
        box: The left, top, right and bottom edges in pixels. Right and bottom are exclusive.
        area: The number of its pixels.
        confidence: The mean probability of those pixels.
        mask: Its pixels, cropped to the box.
        distance: Its median depth, or None without metric depth.
        centre: The centre of the 3D box around its points. This and the rest also need the camera's intrinsics.
        size: The size of that box.
        points: Its 3D points, [N, 3].
        colours: Their colours, [N, 3].
    """

    box: tuple[int, int, int, int]
    area: int
    confidence: float
    mask: NDArray[np.bool_] = dataclasses.field(repr=False)
    distance: float | None = None
    centre: Triple | None = None
    size: Triple | None = None
    points: NDArray[np.float32] | None = dataclasses.field(default=None, repr=False)
    colours: NDArray[np.uint8] | None = dataclasses.field(default=None, repr=False)

    def record(self) -> dict[str, Any]:
        """All but the arrays, for JSON."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.repr}


def find_objects(frame: Frame, grey: np.ndarray, mask: np.ndarray) -> list[SalientObject]:
    """The objects in the boolean mask of an 8-bit map, the largest first."""
    labels = separated(mask, frame)
    found = {
        label: _in_the_picture(labels[box] == label, box, grey)
        for label, box in enumerate(scipy.ndimage.find_objects(labels), 1)
        if box
    }
    if found and (metres := frame.metres()) is not None:
        measured = np.where(metres > 0, resized_exactly(labels, metres.shape), 0)
        colours = cv2.resize(frame.picture.colours(), metres.shape[::-1], interpolation=cv2.INTER_AREA)
        for label, (rows, columns) in scipy.ndimage.value_indices(measured, ignore_value=0).items():
            found[label] = _in_space(found[label], frame, metres, colours, rows, columns)
    return sorted(found.values(), key=lambda each: -each.area)


def _in_the_picture(mask: np.ndarray, box: Window, grey: np.ndarray) -> SalientObject:
    rows, columns = box
    confidence = round(float(grey[box].mean(where=mask)) / 255, 4)
    return SalientObject((columns.start, rows.start, columns.stop, rows.stop), int(mask.sum()), confidence, mask)


def _in_space(
    found: SalientObject,
    frame: Frame,
    metres: np.ndarray,
    colours: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> SalientObject:
    """`rows` and `columns` are the object's measured pixels in `metres`, whose size `colours` has too."""
    distances = metres[rows, columns]
    low, median, high = np.quantile(distances, (0.25, 0.5, 0.75))
    found = dataclasses.replace(found, distance=round(float(median), 4))
    if frame.camera.intrinsics is None:
        return found
    reach = STRAY * max(high - low, LEAST_SPREAD * median)
    own = (distances >= low - reach) & (distances <= high + reach)
    rays = frame.camera.intrinsics.resized(frame.picture.shape, metres.shape)
    points = rays.points(columns[own], rows[own], distances[own])
    first, last = np.quantile(points, (TRIMMED, 1 - TRIMMED), axis=0)
    centre, size = (tuple(each.round(4).tolist()) for each in ((first + last) / 2, last - first))
    return dataclasses.replace(
        found, centre=centre, size=size, points=points.astype(np.float32), colours=colours[rows[own], columns[own]]
    )
