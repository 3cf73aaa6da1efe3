"""The pictures that a report shows, each with its depth, its mask and every method's map."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.pixels import to_8_bits
from dqpfp_jax.report.analysis.findings import Findings
from dqpfp_jax.report.inputs.methods import Method
from dqpfp_jax.report.inputs.sets import FullSet, Picture, PictureSet

GRID_ROWS = 5
_LONGEST_SIDE = 400


class Tile(NamedTuple):
    label: str
    pixels: np.ndarray  # uint8, grey or RGB
    s_measure: float | None = None


def spread_of(findings: Findings, test_set: PictureSet) -> list[int]:
    """Evenly spaced in rank from the worst picture to the best, so that the choice flatters nobody."""
    ranked = findings.worst_first(test_set)
    return [ranked[round(rank)] for rank in np.linspace(0, len(ranked) - 1, min(len(ranked), GRID_ROWS))]


def tiles_of(findings: Findings, pictures: Sequence[Picture]) -> dict[Picture, list[Tile]]:
    """A pooled method shows its first run's map, with that map's own score."""
    tiles = {picture: _input_tiles(*picture) for picture in pictures}
    for method in findings.methods:
        for test_set, results in findings.results.items():
            indices = [index for owner, index in tiles if owner is test_set]
            if method in results and indices:
                for index, load in zip(indices, method.sources[0].pairs(test_set, indices), strict=True):
                    row, score = tiles[test_set, index], results[method].records["s_measure"][0, index]
                    label = first_run_name(method) + "†" * bool(results[method].trained_on)
                    row.append(Tile(label, fitted(load()[0], row[0].pixels), score))
    return tiles


def first_run_name(method: Method) -> str:
    return method.run_name(method.runs[0]) if method.runs else method.name


def picture_tile(test_set: FullSet, index: int) -> Tile:
    raster = decode(test_set.triples.files(index)[0], "picture")
    return Tile("Picture", _small(to_8_bits(raster.pixels, raster.label)))


def depth_tile(depth: np.ndarray, like: np.ndarray) -> Tile:
    """As the network gets it, with near bright."""
    return Tile("Depth", fitted((depth >> 8).astype(np.uint8), like))


def fitted(pixels: np.ndarray, like: np.ndarray) -> np.ndarray:
    return _resized(pixels, like.shape[1], like.shape[0])


def _input_tiles(test_set: PictureSet, index: int) -> list[Tile]:
    if not isinstance(test_set, FullSet):
        return [Tile("Mask", _small(test_set.mask(index)))]
    picture = picture_tile(test_set, index)
    mask = Tile("Mask", fitted(test_set.mask(index), picture.pixels))
    if test_set.lacks_depth:
        return [picture._replace(label="Picture (no depth)"), mask]
    return [picture, depth_tile(test_set.dataset().take(np.array([index])).depth[0], picture.pixels), mask]


def _small(pixels: np.ndarray) -> np.ndarray:
    height, width = (max(1, round(side * _LONGEST_SIDE / max(pixels.shape[:2]))) for side in pixels.shape[:2])
    return _resized(pixels, width, height)


def _resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    interpolation = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(np.ascontiguousarray(pixels), (width, height), interpolation=interpolation)
