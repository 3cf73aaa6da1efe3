"""One picture, depth and mask to what training keeps of them."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dqpfp_jax.datasets.polarity import object_contrast
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.alignment import find_turn
from dqpfp_jax.io.coverage import Coverage, coverage_of
from dqpfp_jax.io.decoding import File, Raster, decode, read_file, turn
from dqpfp_jax.io.depth import likely_near
from dqpfp_jax.io.inputs import DepthOptions, prepare_inputs, scaled_inputs
from dqpfp_jax.io.masks import interpret_mask
from dqpfp_jax.io.pixels import resize, small_grey

THUMBNAIL_SIZE = 32


class Triples(NamedTuple):
    """A dataset's files, in a folder or a TFDS copy."""

    name: str
    location: str  # as a user would name it
    layout: str
    identity: str  # the same for the same dataset and split, from any working directory
    stamp: str  # changes whenever a file does
    stems: list[str]
    files: Callable[[int], tuple[File, File | None, File | None]]  # picture, depth and mask; rooms have no mask
    problems: list[str]  # found without opening a file
    unlisted: list[str]  # stems in the folder that no name list mentions
    has_depth: bool = True

    def mask_file(self, index: int) -> File:
        if not (file := self.files(index)[2]):
            raise TypeError("rooms are for training, and are never scored")
        return file

    def paths(self) -> set[Path]:
        """Its files on a disk, and the folders that they are in."""
        if self.location.startswith("tfds:"):
            return set()
        files = [file for index in range(len(self.stems)) for file in self.files(index) if isinstance(file, Path)]
        return {*files, *(file.parent for file in files)}


class Facts(NamedTuple):
    """What reading one triple found out."""

    digest: str  # of the three files' bytes
    picture_size: str
    depth_size: str
    depth_kind: str
    holes: float
    is_depth_flat: bool
    contrast: float | None
    mask_encoding: str
    mask_turn: int
    mask_coverage: Coverage


def array_types(size: int) -> dict[str, np.dtype]:
    """What `read_triple` gives, as the type of one row of each array."""
    return {
        "rgb": np.dtype((np.uint8, (size, size, 3))),
        "depth": np.dtype((np.uint16, (size, size))),
        "mask": np.dtype((np.uint8, (size, size))),
        "thumbnail": np.dtype((np.float32, (THUMBNAIL_SIZE, THUMBNAIL_SIZE))),
    }


def read_triple(
    files: tuple[File, File | None, File | None], *, size: int, options: DepthOptions
) -> tuple[dict[str, np.ndarray], Facts] | list[str]:
    """The arrays and the facts, or else the problems."""
    rasters: list[Raster] = []
    problems = []
    digest = hashlib.sha256()
    for file in filter(None, files):
        try:
            encoded = read_file(file)
            digest.update(encoded.content)
            rasters.append(decode(encoded, "picture" if file is files[0] else "file"))
        except InputError as error:
            problems.append(str(error))
    if problems:
        return problems
    picture = rasters[0]
    blank = decode(np.zeros(picture.shape, np.uint8), "file")
    depth, stored_mask = rasters[1] if files[1] else blank, rasters[-1] if files[2] else blank
    try:
        if files[1]:
            inputs, holes = prepare_inputs(picture, depth, size=size, options=options)
        else:
            inputs, holes = scaled_inputs(picture, None, size=size), 0.0
        stored, near = _as_stored(picture, depth, size, options) if holes else (inputs.depth, options.near)
    except InputError as error:
        problems.append(str(error))
    try:
        mask, encoding = interpret_mask(stored_mask)
        mask_turn = find_turn(picture, stored_mask, mask, aspect=options.aspect)
    except InputError as error:
        problems.append(str(error))
    if problems:
        return problems
    small_mask = resize(turn(mask, mask_turn), size)
    thumbnail = small_grey(inputs.rgb, THUMBNAIL_SIZE)
    return {"rgb": inputs.rgb, "depth": inputs.depth, "mask": small_mask, "thumbnail": thumbnail}, Facts(
        digest=digest.hexdigest()[:32],
        picture_size="{1} x {0}".format(*picture.shape),
        depth_size="{1} x {0}".format(*depth.shape),
        depth_kind={1: "8-bit", 2: "16-bit", 4: "float"}[depth.pixels.itemsize],
        holes=holes,
        is_depth_flat=not inputs.depth.any(),
        contrast=object_contrast(stored, small_mask, near=near),
        mask_encoding=encoding,
        mask_turn=mask_turn,
        mask_coverage=coverage_of(mask),
    )


def _as_stored(picture: Raster, depth: Raster, size: int, options: DepthOptions) -> tuple[np.ndarray, str]:
    """Depth as evidence of polarity, and what it was read with. A background sent far would confirm either one."""
    if depth.pixels.dtype == np.uint8:
        options = replace(options, near=likely_near(depth))
    return prepare_inputs(picture, depth, size=size, options=options, far_background=False)[0].depth, options.near
