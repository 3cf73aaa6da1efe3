"""Puts an object into a backdrop: at a size and a distance, in its light, and behind whatever is nearer."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dqpfp_jax.synthetic.backdrops import SURVEY_SIDE, Backdrop
from dqpfp_jax.synthetic.planes import Plane, Scene, pasted

LEAST_VISIBLE = 0.35  # of the object
TRIES = 4


class Figure(NamedTuple):
    """An object, cropped to its outline."""

    rgb: NDArray[np.uint8]
    mask: NDArray[np.uint8]
    is_cut_below: bool  # by its own picture's frame


def figure_of(scene: Scene, extent: float, rng: Generator) -> Figure | None:
    """The scene's object with a longer side of `extent` of the picture's, unless there is none."""
    left, top, width, height = cv2.boundingRect(cv2.compare(scene.mask, 127, cv2.CMP_GT))  # type: ignore[call-overload]
    if not width:
        return None
    # Every picture was squeezed to a square, which widens the upright ones.
    shape = np.array([width * np.exp(rng.uniform(-0.45, 0.1)), height])
    size = np.maximum(2, shape * extent * len(scene.mask) / shape.max()).astype(int)
    box = np.s_[top : top + height, left : left + width]
    rgb, mask = (cv2.resize(each[box], size.tolist(), interpolation=cv2.INTER_AREA) for each in (scene.rgb, scene.mask))
    return Figure(rgb, mask, top + height == len(scene.mask))  # type: ignore[arg-type]


def place(figure: Figure, backdrop: Backdrop, mask: NDArray[np.uint8], rng: Generator, *, resting: float) -> None:
    """Paints the figure into `backdrop` and `mask`, if it finds a spot from which enough of it shows.

    With the probability `resting` it stands on the backdrop's support, so that its foot has no step in depth.
    """
    side, (height, width) = len(mask), figure.mask.shape
    relief = _relief(figure.mask, side, backdrop.pitch, rng)
    for _ in range(TRIES):
        rests = backdrop.support.any() and rng.random() < resting
        foot, middle = _spot_on_support(backdrop, side, rng) if rests else _free_spot(figure, side, rng)
        top, left = foot - height + 1, middle - width // 2
        window = np.s_[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
        behind = backdrop.distance[window]
        part = np.s_[max(-top, 0) : max(-top, 0) + len(behind), max(-left, 0) : max(-left, 0) + behind.shape[1]]
        covered = behind[(figure.mask[part] > 127) & np.isfinite(behind)]
        if not covered.size:
            continue
        if rests:
            level = backdrop.distance[foot, middle]
        else:
            level = np.quantile(covered[::7], rng.uniform(0, 0.6) ** 1.5) * (1 - 0.35 * rng.random() ** 2)
        distance = np.float32(level) * relief[part]
        shown = figure.mask[part] * (distance < 1.02 * behind)
        if np.isfinite(level) and shown.sum() >= LEAST_VISIBLE * figure.mask.sum():
            lit = _in_the_light(figure.rgb[part], shown, backdrop.rgb[window], rng)
            if rests:
                _cast_shadow(backdrop.rgb, foot, middle, width, rng)
            backdrop.rgb[window] = pasted(lit, backdrop.rgb[window], shown)
            np.copyto(behind, np.minimum(distance, behind), where=shown > 127)
            np.maximum(mask[window], shown, out=mask[window])
            return


def _spot_on_support(backdrop: Backdrop, side: int, rng: Generator) -> tuple[int, int]:
    row, column = (rng.choice(np.argwhere(backdrop.support)) + rng.random(2)) * side / SURVEY_SIDE
    return int(row), int(column)


def _free_spot(figure: Figure, side: int, rng: Generator) -> tuple[int, int]:
    """Anywhere from side to side, since people walk into a sensor's view. A cut end goes out of the picture."""
    height = len(figure.mask) / side
    foot = (
        1 + rng.uniform(0, 0.2) * height
        if figure.is_cut_below and height > 0.35
        else rng.normal(0.55, 0.13) + height / 2
    )
    return int(foot * side), int(rng.beta(1.2, 1.2) * side)


def _relief(mask: NDArray[np.uint8], side: int, pitch: float, rng: Generator) -> Plane:
    """The object's distance as a share of its foot's: it leans, is turned a little, and is rounder in the middle."""
    height, width = mask.shape
    inside = cv2.distanceTransform(np.pad(mask > 127, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    bulge = np.sqrt(inside * inside.max()) / side
    up, across = np.arange(height)[::-1, None] / side, (np.arange(width) - width / 2) / side
    lean = pitch * rng.uniform(-0.3, 1) + rng.normal(0, 0.08)
    return np.exp(-lean * up - rng.normal(0, 0.15) * across - rng.uniform(0.1, 0.8) * bulge).astype(np.float32)


def _in_the_light(rgb: np.ndarray, mask: NDArray[np.uint8], around: np.ndarray, rng: Generator) -> np.ndarray:
    """Towards the colour cast and the brightness of its surroundings, which would otherwise give it away."""
    own, theirs = np.array(cv2.mean(rgb, mask)[:3]) + 20, np.array(cv2.mean(around)[:3]) + 20  # type: ignore[index]
    brightness = theirs.mean() / own.mean()
    gain = (
        (theirs / own / brightness) ** rng.uniform(0.1, 0.8) * brightness ** rng.uniform(0, 0.8) * rng.uniform(0.6, 1.1)
    )
    grey = rng.uniform(0, 0.4)
    lit = cv2.transform(rgb, gain[:, None] * ((1 - grey) * np.eye(3) + grey / 3))
    return cv2.GaussianBlur(lit, (0, 0), rng.uniform(0.2, 1))


def _cast_shadow(rgb: NDArray[np.uint8], foot: int, middle: int, width: int, rng: Generator) -> None:
    """A soft dark oval at the foot."""
    rows, columns = (np.arange(max(centre - width, 0), min(centre + width, len(rgb))) for centre in (foot, middle))
    down, across = (rows - foot) / (0.2 * width), (columns - middle) / (0.45 * width)
    shade = 1 - rng.uniform(0, 0.5) * np.outer(np.exp(-(down**2)), np.exp(-(across**2)))
    window = rgb[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    window[:] = window * shade[..., None].astype(np.float32)
