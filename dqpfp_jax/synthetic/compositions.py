"""Scenes with real geometry: objects from a dataset's pictures, put into real rooms or onto tables, or left out."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dqpfp_jax.synthetic.backdrops import Backdrop, bare_surface, table_before, with_foreground
from dqpfp_jax.synthetic.placing import figure_of, place
from dqpfp_jax.synthetic.planes import Scene
from dqpfp_jax.synthetic.sensor import measure

OBJECT_COUNTS = {1: 0.5, 2: 0.2, 3: 0.12, 4: 0.08, 6: 0.06, 9: 0.04}


class Stock(NamedTuple):
    """Each call gives another one at random."""

    picture: Callable[[], Scene]
    room: Callable[[], Backdrop] | None


def _room(first: Scene, stock: Stock, rng: Generator) -> Scene:
    assert stock.room
    backdrop = with_foreground(stock.room(), stock.room(), rng) if rng.random() < 0.25 else stock.room()
    return _filled(backdrop, first, stock, rng, extents=(0.22, 1.0), resting=0.5)


def _table(first: Scene, stock: Stock, rng: Generator) -> Scene:
    behind = stock.room() if stock.room else bare_surface(stock.picture(), rng)
    return _filled(table_before(behind.rgb, stock.picture(), rng), first, stock, rng, extents=(0.17, 0.6), resting=1)


def _empty(first: Scene, stock: Stock, rng: Generator) -> Scene:
    surface = bare_surface(first, rng)
    return Scene(surface.rgb, measure(surface.distance, rng), np.zeros_like(first.mask))


COMPOSITIONS: dict[str, Callable[[Scene, Stock, Generator], Scene]] = {
    function.__name__.removeprefix("_"): function for function in (_room, _table, _empty)
}


def _filled(
    backdrop: Backdrop, first: Scene, stock: Stock, rng: Generator, *, extents: tuple[float, float], resting: float
) -> Scene:
    """Every object that is placed is salient, near or far. The more there are, the smaller they are."""
    count, mask = rng.choice(list(OBJECT_COUNTS), p=list(OBJECT_COUNTS.values())), np.zeros_like(first.mask)
    for number in range(count):
        scene = stock.picture() if number else first
        if _is_cut_off(scene.mask):
            scene = stock.picture()
        if figure := figure_of(scene, np.exp(rng.uniform(*np.log(extents))) / count**0.3, rng):
            place(figure, backdrop, mask, rng, resting=resting)
    return Scene(_photographed(backdrop.rgb, rng), measure(backdrop.distance, rng), mask)


def _is_cut_off(mask: NDArray[np.uint8]) -> bool:
    """A straight cut looks wrong in the middle of a room. One below does not, since furniture hides legs."""
    return bool(max(mask[0].mean(), mask[:, 0].mean(), mask[:, -1].mean()) > 25)


def _photographed(rgb: NDArray[np.uint8], rng: Generator) -> NDArray[np.uint8]:
    """One lens and one JPEG encoder for the whole picture, so that no seam tells what was pasted."""
    soft = cv2.GaussianBlur(rgb, (3, 3), rng.uniform(0.2, 0.9))
    _, encoded = cv2.imencode(".jpg", soft, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)
