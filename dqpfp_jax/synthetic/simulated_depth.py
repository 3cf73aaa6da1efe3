"""Plausible depth for a picture that has none. It is drawn from the mask, so it must never be used for a score."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dqpfp_jax.synthetic.planes import Plane, blurred, displaced, smooth_noise, stretched

SIDE = 128  # Real depth has little finer detail.
_DOWN, _ACROSS = np.mgrid[0 : 1 : SIDE * 1j, 0 : 1 : SIDE * 1j].astype(np.float32)


def simulate_depth(rgb: NDArray[np.uint8], mask: NDArray[np.uint8], rng: Generator) -> Plane:
    """Depth in 0..1 with near high, at the mask's size: an object that stands in a cluttered room or landscape."""
    colours = cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    inside = cv2.resize(mask, (SIDE, SIDE), interpolation=cv2.INTER_AREA) / np.float32(255)
    regions = _regions(colours, rng)
    layout = _layout(rng)
    depth = layout + _relief(regions, rng, rng.uniform(0.01, 0.17)) + _bumps(rng, 0.06)
    if inside.max() > 0.5:
        figure = _figure_level(inside, layout, rng) + _relief(regions, rng, rng.uniform(0, 0.07)) + _bumps(rng, 0.04)
        figure += rng.uniform(0, 0.25) * (blurred(inside, 0.04) - 0.6)  # rounder in the middle
        outline = _outline(inside, rng)
        depth += outline * np.maximum(figure - depth, -0.02)
        if rng.random() < 0.35:
            depth += (1 - outline) * _nearer_things(regions, inside, figure, depth, rng)
    if rng.random() < 0.3:  # Stereo and focus methods mistake texture for depth.
        depth += rng.normal(0, 0.12) / 255 * colours.mean(2, dtype=np.float32)
    depth = stretched(blurred(depth, rng.uniform(0.002, 0.008)))
    if rng.random() < 0.3:  # a sensor's distances instead of disparity
        depth = -1 / (depth + rng.uniform(0.2, 1))
    return stretched(np.asarray(cv2.resize(depth, mask.shape[::-1]), np.float32))


def _layout(rng: Generator) -> Plane:
    """Ground that comes nearer below a horizon, and sometimes walls."""
    horizon = rng.uniform(-0.4, 0.8)
    below = np.maximum(_DOWN + rng.normal(0, 0.12) * (_ACROSS - 0.5) - horizon, 0) / (1 - horizon)
    ground = rng.uniform(0.1, 0.9) * below * (rng.random() < 0.75)
    if rng.random() < 0.35:
        return np.maximum(ground, rng.uniform(0.1, 0.7) * np.abs(_ACROSS - rng.uniform(-0.2, 1.2)))
    return ground


def _regions(colours: np.ndarray, rng: Generator) -> NDArray[np.uint8]:
    """Labels each pixel by the most alike of a few random ones, so that depth has edges where the picture has."""
    place = rng.uniform(0.4, 1.2) * np.dstack([_ACROSS, 0.6 * _DOWN])  # upright things have one depth
    features = np.dstack([cv2.medianBlur(colours, 5) / np.float32(255), place]).reshape(SIDE * SIDE, -1)
    seeds = features[rng.integers(len(features), size=rng.integers(4, 20))]
    closeness = np.einsum("pf,sf->ps", features, 2 * seeds, optimize=False) - np.square(seeds).sum(1)
    return np.asarray(cv2.medianBlur(closeness.argmax(1).astype(np.uint8).reshape(SIDE, SIDE), 5), np.uint8)


def _relief(regions: NDArray[np.uint8], rng: Generator, deviation: float) -> Plane:
    """A depth for each region, with edges that are sharp in some places and melt in others."""
    steps = (deviation * rng.standard_normal(256, np.float32))[regions]
    melted = (smooth_noise(rng, SIDE, 4) + rng.uniform(0, 1)).clip(0, 1)
    return np.asarray(steps + melted * (blurred(steps, 0.03) - steps), np.float32)


def _nearer_things(regions: NDArray[np.uint8], inside: Plane, figure: Plane, depth: Plane, rng: Generator) -> Plane:
    """How far some regions beside the object come forward: as near as it is, or nearer."""
    labels = np.bincount(regions.ravel(), minlength=256)
    is_beside = np.bincount(regions.ravel(), inside.ravel(), minlength=256) < 0.1 * labels
    levels = figure[inside > 0.5].mean() + rng.uniform(-0.15, 0.4, 256)
    is_chosen = is_beside & (rng.random(256) < 0.25)
    return np.asarray(is_chosen[regions] * np.maximum(levels[regions] - blurred(depth, 0.04), 0), np.float32)


def _bumps(rng: Generator, most: float) -> np.ndarray:
    return rng.uniform(0, most) * (smooth_noise(rng, SIDE, rng.integers(3, 8)) + 0.3 * smooth_noise(rng, SIDE, 24))


def _figure_level(inside: Plane, layout: Plane, rng: Generator) -> Plane:
    """The object leans a little. It has the depth of the ground at its foot, or else floats before all behind it."""
    covered = inside > 0.5
    foot = float(layout[covered].max())
    level = foot + (rng.uniform(0, 0.1) if foot > 0.25 and rng.random() < 0.6 else rng.uniform(0.08, 0.7))
    down, across = (axis - axis[covered].mean() for axis in (_DOWN, _ACROSS))
    return level + rng.normal(0.03, 0.1) * down + rng.normal(0, 0.18) * across


def _outline(inside: Plane, rng: Generator) -> Plane:
    """The mask as a depth method sees it: often fattened, always wavering, and sometimes with parts missing."""
    width = rng.choice([1, 1, 2, 3, 5])
    fattened = np.asarray(cv2.dilate(inside, np.ones((width, width), np.uint8)), np.float32)
    waver = rng.uniform(0, 0.012)
    seen = displaced(fattened, waver * smooth_noise(rng, SIDE, 14), waver * smooth_noise(rng, SIDE, 14))
    if rng.random() < 0.4:  # Its edge melts into the background here and there.
        seen += smooth_noise(rng, SIDE, 5).clip(0, 1) * (blurred(seen, 0.04) - seen)
    if rng.random() < 0.2:
        seen *= (smooth_noise(rng, SIDE, 5) + 1.2).clip(0, 1)
    return seen
