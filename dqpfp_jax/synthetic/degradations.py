"""The ways in which real depth goes wrong, for training and for the depth-quality study alike."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dqpfp_jax.io.depth import FULL_SCALE, fill_holes
from dqpfp_jax.synthetic.planes import Plane, blurred, displaced, smooth_noise, stretched


def _noise(depth: Plane, strength: float, rng: Generator, other: Plane) -> Plane:
    """A sensor's grain and a stereo matcher's blotches, with a deviation of up to half the range."""
    grain = rng.standard_normal(depth.shape, np.float32)
    return stretched(depth + 0.5 * strength * (0.6 * grain + 0.8 * smooth_noise(rng, len(depth), rng.integers(8, 48))))


def _blur(depth: Plane, strength: float, rng: Generator, other: Plane) -> Plane:
    """A Gaussian with a deviation of up to a tenth of the side."""
    return stretched(blurred(depth, 0.1 * strength))


def _holes(depth: Plane, strength: float, rng: Generator, other: Plane) -> Plane:
    """Patches of up to 80 % of the picture are lost. Half the time they are filled, as known holes are on reading."""
    patches = smooth_noise(rng, len(depth), rng.integers(6, 32))
    known = patches >= np.quantile(patches[::4, ::4], 0.8 * strength)
    return stretched(fill_holes(depth.copy(), known) if rng.random() < 0.5 else depth * known)


def _misalignment(depth: Plane, strength: float, rng: Generator, other: Plane) -> Plane:
    """A shift of up to a fifth of the side, which wavers across the picture."""
    angle = rng.uniform(0, 2 * np.pi)
    down, right = (
        0.2 * strength * (way + 0.25 * smooth_noise(rng, len(depth), 4)) for way in (np.sin(angle), np.cos(angle))
    )
    return stretched(displaced(depth, down, right))


def _inversion(depth: Plane, strength: float, rng: Generator, other: Plane) -> Plane:
    """Near is low. It has no degrees."""
    return stretched(-depth)


def _other_scene(depth: Plane, strength: float, rng: Generator, other: Plane) -> Plane:
    return stretched(cv2.addWeighted(depth, 1 - strength, other, strength, 0))


def _none(depth: Plane, strength: float, rng: Generator, other: Plane) -> Plane:
    """0, which is how flat depth is read. It has no degrees, since faint depth is stretched on reading."""
    return np.zeros_like(depth)


DEGRADATIONS: dict[str, Callable[[Plane, float, Generator, Plane], Plane]] = {
    function.__name__.removeprefix("_"): function
    for function in (_misalignment, _blur, _holes, _noise, _other_scene, _inversion, _none)
}
WITHOUT_DEGREES = {"inversion", "none"}


def degrade(
    depth: NDArray[np.uint16], name: str, strength: float, *, rng: Generator, other: NDArray[np.uint16]
) -> NDArray[np.uint16]:
    """One square depth map of a `Batch`, from untouched at strength 0 to ruined at 1. `other` is another scene's."""
    if strength == 0:
        return depth
    unit = np.float32(1 / FULL_SCALE)
    return np.rint(DEGRADATIONS[name](depth * unit, strength, rng, other * unit) * FULL_SCALE).astype(np.uint16)
