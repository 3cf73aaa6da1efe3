"""What a depth camera makes of true distances, read back as the readers would read its file."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dqpfp_jax.io.depth import fill_holes
from dqpfp_jax.io.holes import send_background_far
from dqpfp_jax.synthetic.planes import Plane, displaced, resized, smooth_noise, stretched

MOST_SIDE = 224  # A sensor's outlines are no finer.


def measure(distance: Plane, rng: Generator) -> Plane:
    """Depth in 0..1 with near high, linear in distance or in disparity. An infinite distance is past the range."""
    side = min(len(distance), MOST_SIDE)
    waver, offset = rng.uniform(0, 0.004), rng.normal(0, 0.004, 2).astype(np.float32)
    disparity = cv2.resize(1 / distance, (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
    down, right = (each + waver * smooth_noise(rng, side, rng.integers(12, 48)) for each in offset)
    disparity = displaced(np.asarray(disparity, np.float32), down, right, cv2.INTER_NEAREST)
    holes = (disparity == 0) | _shadows(disparity, rng) | _losses(disparity, rng)
    if holes.all():
        return np.zeros_like(distance)

    steps = np.float32(np.exp(rng.uniform(np.log(40), np.log(800))) / disparity.max())
    noise = np.float32(rng.uniform(0, 0.5)) * smooth_noise(rng, side, side // 3)
    measured = fill_holes(steps / np.maximum(np.rint(disparity * steps + noise), 1), ~holes)
    send_background_far(measured, holes, np.zeros_like(holes), near="low")
    return resized(stretched(1 / measured if rng.random() < 0.3 else -measured), len(distance))


def _shadows(disparity: Plane, rng: Generator) -> NDArray[np.bool_]:
    """What the camera sees and the projector beside it does not: a band on one side of each near thing."""
    way, side = rng.choice([-1, 1]), len(disparity)
    baseline = rng.uniform(0, 0.06) * side / max(disparity.max(), 1e-6)
    projected = np.arange(side, dtype=np.float32) + np.float32(baseline) * disparity[:, ::way]
    return (projected < np.maximum.accumulate(projected, axis=1) - 0.5)[:, ::way]


def _losses(disparity: Plane, rng: Generator) -> NDArray[np.bool_]:
    """Dark or shiny patches, and sometimes the margin that registration leaves, or all that is too far."""
    side = len(disparity)
    lost = smooth_noise(rng, side, rng.integers(8, 40)) > rng.uniform(1.2, 3)
    if rng.random() < 0.3:
        top, left, right = (side * rng.uniform(0, 0.07, 3)).astype(int)
        lost[:top] = lost[:, :left] = lost[:, side - right :] = True
    if rng.random() < 0.12:
        lost |= disparity < np.quantile(disparity[::8, ::8], rng.uniform(0.1, 0.45))
    return lost
