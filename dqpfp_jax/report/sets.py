"""The test sets of a report: whole datasets, or masks alone."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.data.decoding import File
from dqpfp_jax.data.inputs import DepthOptions
from dqpfp_jax.data.layouts import ROLES
from dqpfp_jax.data.loading import find_triples, inspect_dataset, refuse_unknown_names
from dqpfp_jax.data.masks import read_mask
from dqpfp_jax.data.pairing import list_images, refuse, visible_entries
from dqpfp_jax.data.stored import StoredDataset
from dqpfp_jax.data.triples import Triples
from dqpfp_jax.errors import InputError
from dqpfp_jax.report.saved import file_digest

USUAL_SIZE = 256
_LEVELS = 4


@dataclass(frozen=True, eq=False)
class MaskSet:
    """Masks without pictures, on which only folders of maps can be scored."""

    name: str
    location: str
    files: dict[str, Path]

    @cached_property
    def stems(self) -> list[str]:
        return list(self.files)

    @cached_property
    def mask_digests(self) -> list[str]:
        return [file_digest(file) for file in self.files.values()]

    def mask_file(self, index: int) -> File:
        return self.files[self.stems[index]]

    def mask(self, index: int) -> NDArray[np.uint8]:
        return read_mask(self.files[self.stems[index]])


@dataclass(frozen=True, eq=False)
class FullSet:
    """Pictures, depth and masks, read as training reads them."""

    triples: Triples
    options: DepthOptions
    usual_size: int
    _by_size: dict[int, StoredDataset] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.triples.name

    @property
    def location(self) -> str:
        return self.triples.location

    @property
    def stems(self) -> list[str]:
        return self.triples.stems

    @cached_property
    def mask_digests(self) -> list[str]:
        facts = self.dataset().decoded.facts
        return [f"{file_digest(self.mask_file(index))} {each.mask_turn}" for index, each in enumerate(facts)]

    def mask_file(self, index: int) -> File:
        return self.triples.files(index)[2]

    def mask(self, index: int) -> NDArray[np.uint8]:
        return self.dataset().mask(index)

    def dataset(self, size: int | None = None) -> StoredDataset:
        """Decoded at a network's size."""
        size = size or self.usual_size
        if size not in self._by_size:
            dataset = inspect_dataset(self.triples, size=size, options=self.options)
            refuse([re.sub(r"--config\.data\.| \(--near in dqpfp check\)", _as_flag, p) for p in dataset.problems()])
            self._by_size[size] = dataset
        return self._by_size[size]


PictureSet = MaskSet | FullSet
Picture = tuple[PictureSet, int]


def open_sets(specs: Sequence[str], options: DepthOptions, size: int = USUAL_SIZE) -> list[PictureSet]:
    """Each dataset or folder of masks that comma-separated lists name, or that lies in a folder that they name."""
    items = [item.strip() for spec in specs for item in ([spec] if Path(spec).is_dir() else spec.split(","))]
    if not all(items):
        raise InputError(f"the list of test sets {','.join(specs)!r} has an empty item")
    sets: list[PictureSet] = []
    for item in items:
        folder = Path(item).expanduser()
        if item.startswith("tfds:") or not folder.is_dir() or _holds_triples(folder, _LEVELS):
            sets += [FullSet(triples, options, size) for triples in find_triples(item, "test")]
        elif found := _mask_folders(folder, _LEVELS):
            sets += [MaskSet(_set_name(each), str(each), list_images(each)) for each in found]
        else:
            raise InputError(f"{folder} holds neither a dataset (RGB, depth and GT) nor masks")
    for name, count in Counter(each.name for each in sets).items():
        if count > 1:
            locations = " and ".join(each.location for each in sets if each.name == name)
            raise InputError(f"{locations} would share the name {name}. Leave one out, or rename it.")
    refuse_unknown_names(options, [each.dataset() for each in sets if isinstance(each, FullSet)])
    return sets


def find_pictures(names: Sequence[str], sets: Sequence[PictureSet]) -> list[Picture]:
    """The pictures that are named as SET/STEM, or as STEM in any set."""
    pictures = []
    for name in names:
        found = [
            (test_set, index)
            for test_set in sets
            for index, stem in enumerate(test_set.stems)
            if name in (stem, f"{test_set.name}/{stem}")
        ]
        if not found:
            raise InputError(f"no test set has the picture {name!r}. Name one like {sets[0].name}/{sets[0].stems[0]}.")
        pictures += found
    return list(dict.fromkeys(pictures))


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in visible_entries(folder) if entry.is_dir()]


def _as_flag(match: re.Match[str]) -> str:
    """A dataset's advice speaks of training's settings."""
    return "--" if match[0].startswith("--") else ""


def _with_role(folders: list[Path], role: str) -> list[Path]:
    return [each for each in folders if any(map(ROLES[role].fullmatch, re.findall("[a-z]+", each.name.casefold())))]


def _holds_triples(folder: Path, levels: int) -> bool:
    children = subfolders(folder)
    if _with_role(children, "pictures") and _with_role(children, "depth"):
        return True
    return levels > 0 and any(_holds_triples(child, levels - 1) for child in children)


def _mask_folders(folder: Path, levels: int) -> list[Path]:
    """Masks lie in SET/GT, in GT/SET, or in the folder itself."""
    children = subfolders(folder)
    named_as_masks = [child for child in children if ROLES["masks"].fullmatch(child.name.casefold())]
    if not named_as_masks and list_images(folder):
        return [folder]
    return [found for child in named_as_masks or children if levels for found in _mask_folders(child, levels - 1)]


def _set_name(folder: Path) -> str:
    folder = Path(os.path.abspath(folder))  # noqa: PTH100, since a link keeps its own name
    return folder.parent.name if ROLES["masks"].fullmatch(folder.name.casefold()) else folder.name
