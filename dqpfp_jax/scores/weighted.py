"""The weighted F-measure (Margolin, Zelnik-Manor and Tal, 2014)."""

import math

import cv2
import numpy as np

from dqpfp_jax.scores.comparison import Comparison, Window

BLUR_RADIUS = 3
BLUR_KERNEL = cv2.getGaussianKernel(2 * BLUR_RADIUS + 1, 5, cv2.CV_64F)
HALF_DISTANCE = 5  # A false alarm d pixels from the foreground weighs 2 - 0.5^(d / 5).
FAR = 24 * HALF_DISTANCE  # Taking that weight for 2 from here on moves the score by less than 3e-8.
# By squared distance, which is whole. OpenCV's root can differ in its last bit from one call to the next.
DISCOUNTS = 0.5 ** (np.sqrt(np.arange(FAR**2 + 1)) / HALF_DISTANCE)

RIM_SQUARED = 2 * BLUR_RADIUS**2  # The blur reaches no background farther than the root of this from the foreground.
RIM = math.isqrt(RIM_SQUARED)


def _steps_by_squared_length() -> np.ndarray:
    """[RIM_SQUARED + 1, 8, 2]: the (row, column) steps of each squared length, repeated to fill the eight places.

    Leftmost comes first, then topmost: the order in which SciPy's distance transform breaks ties.
    """
    span = range(-RIM, RIM + 1)
    rings = [[(y, x) for x in span for y in span if x * x + y * y == squared] for squared in range(RIM_SQUARED + 1)]
    return np.array([np.resize(np.array(ring, np.intp), (8, 2)) for ring in rings])


STEPS = _steps_by_squared_length()


def weighted_f(comparison: Comparison) -> float:
    """2 P R / (P + R), where a miss among hits is partly forgiven and a false alarm far from the object costs more."""
    area = comparison.counts[1].sum()
    if not area:
        return 0.0
    # The distance transform is most of the time, so it covers only the object and the false alarms near it.
    near = _around(comparison.foreground, FAR)
    saliency, foreground, values = comparison.saliency[near], comparison.foreground[near], comparison.values
    marked = _around(saliency | foreground, BLUR_RADIUS)
    saliency, foreground = saliency[marked], foreground[marked]
    background = 1 - foreground
    distance = cv2.distanceTransform(background, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    alarms = saliency * background > 0
    discounts = DISCOUNTS.take(np.rint(np.minimum(distance[alarms], FAR) ** 2).astype(np.intp))
    false_alarms = 2 * comparison.counts[0] @ values - (values.take(saliency[alarms]) * discounts).sum()

    box = _around(foreground, BLUR_RADIUS)
    error = cv2.LUT(_extend_foreground(saliency[box], foreground[box], distance[box]), 1 - values)
    blurred = cv2.sepFilter2D(error, -1, BLUR_KERNEL, BLUR_KERNEL, borderType=cv2.BORDER_CONSTANT)
    hits = area - np.minimum(error, blurred)[foreground[box].view(bool)].sum()
    return float(2 * hits / (area + hits + false_alarms))


def _around(pixels: np.ndarray, margin: int) -> Window:
    left, top, width, height = cv2.boundingRect(pixels)
    return np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]


def _extend_foreground(saliency: np.ndarray, foreground: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Gives each background pixel that the blur reaches the saliency of its nearest foreground pixel.

    The distance is known, which leaves at most eight places to look: far less work than a full feature transform.
    """
    saliency, foreground, distance = (np.pad(plane, RIM) for plane in (saliency, foreground, distance))
    rim = np.flatnonzero((distance > 0) & (distance < math.sqrt(RIM_SQUARED + 0.5)))
    flat_steps = STEPS @ (saliency.shape[1], 1)
    candidates = rim[:, None] + flat_steps[np.rint(distance.take(rim) ** 2).astype(np.intp)]
    nearest = candidates[np.arange(rim.size), foreground.take(candidates).argmax(axis=1)]
    saliency.put(rim, saliency.take(nearest))
    return saliency[RIM:-RIM, RIM:-RIM]
