"""The guided filter for a colour guide (He, Sun and Tang, 2013), subsampled as in He and Sun (2015)."""

import functools
import itertools

import cv2
import numpy as np
from numpy.typing import NDArray

SAMPLES_PER_RADIUS = 6

Plane = NDArray[np.float32]


def box_mean(values: np.ndarray, radius: int) -> np.ndarray:
    return cv2.blur(values, (2 * radius + 1,) * 2)


def guided(colours: np.ndarray, values: np.ndarray, radius: float, epsilon: float) -> tuple[Plane, Plane]:
    """In each window, the best fit to `values` that is linear in the colour. Also what a flat guide would give.

    `colours` is [H, W, 3] in 0..1. Colours that vary by less than the root of `epsilon` count as one.
    """
    step = max(1, radius / SAMPLES_PER_RADIUS)
    size = [max(1, round(side / step)) for side in values.shape[::-1]]
    mean = functools.partial(box_mean, radius=max(1, round(radius / step)))
    # Picked and not averaged: a mean of two colours would hide the variance that tells them apart.
    *guide, target = cv2.split(cv2.resize(np.dstack([colours, values]), size, interpolation=cv2.INTER_NEAREST_EXACT))
    means, target_mean = [mean(plane) for plane in guide], mean(target)
    covariances = [mean(plane * target) - centre * target_mean for plane, centre in zip(guide, means, strict=True)]
    spread = {}
    for i, j in itertools.combinations_with_replacement(range(3), 2):
        spread[i, j] = spread[j, i] = mean(guide[i] * guide[j]) - means[i] * means[j] + (epsilon if i == j else 0)
    slopes = _solve(spread, covariances)  # a = (Sigma + epsilon U)^-1 cov(I, p)
    offset = target_mean - sum(slope * centre for slope, centre in zip(slopes, means, strict=True))
    fitted, flat, *slopes = (cv2.resize(mean(plane), values.shape[::-1]) for plane in (offset, target_mean, *slopes))
    fitted = sum((slope * colours[..., channel] for channel, slope in enumerate(slopes)), fitted)
    return np.asarray(fitted, np.float32), np.asarray(flat, np.float32)


def _solve(matrix: dict[tuple[int, int], np.ndarray], right: list[np.ndarray]) -> list[np.ndarray]:
    """A positive definite 3 x 3 system at each pixel, by elimination. LAPACK takes ten times as long on so many."""
    rows = [[matrix[i, 0], matrix[i, 1], matrix[i, 2], right[i]] for i in range(3)]
    for pivot, other in itertools.permutations(range(3), 2):
        factor = rows[other][pivot] / rows[pivot][pivot]
        for column in range(pivot + 1, 4):
            rows[other][column] = rows[other][column] - factor * rows[pivot][column]
    return [row[3] / row[index] for index, row in enumerate(rows)]
