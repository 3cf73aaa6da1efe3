"""The test sets of a report: whole datasets, or masks alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.datasets.finding.mask_sets import find_sets
from dqpfp_jax.datasets.finding.subsets import listed_stems, require_one_set, split_subset
from dqpfp_jax.datasets.loading import find_triples, inspect_dataset, refuse_unknown_names, subset_of
from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.datasets.triples import Triples
from dqpfp_jax.errors import InputError, refuse
from dqpfp_jax.io.coverage import coverage_of, masks_problem
from dqpfp_jax.io.decoding import File
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.io.masks import read_mask
from dqpfp_jax.report.analysis.score_cache import file_digest
from dqpfp_jax.runtime.paths import local_path
from dqpfp_jax.runtime.threads import map_in_threads

USUAL_SIZE = 256


@dataclass(frozen=True, eq=False)
class MaskSet:
    """Masks without pictures, on which only folders of maps can be scored."""

    name: str
    location: str
    files: dict[str, Path]
    whole: "MaskSet | None" = None  # what a name list picked it from
    lacks_depth = False  # Nothing is known of what the maps were made from.

    @property
    def label(self) -> str:
        return self.name

    @cached_property
    def stems(self) -> list[str]:
        return list(self.files)

    @cached_property
    def mask_digests(self) -> list[str]:
        return [file_digest(file) for file in self.files.values()]

    def paths(self) -> set[Path]:
        return {Path((self.whole or self).location), *self.files.values()}

    def mask_file(self, index: int) -> File:
        return self.files[self.stems[index]]

    def mask(self, index: int) -> NDArray[np.uint8]:
        return read_mask(self.files[self.stems[index]])


@dataclass(frozen=True, eq=False)
class FullSet:
    """Pictures, masks and perhaps depth, read as training reads them. Where there is no depth, it is flat."""

    triples: Triples
    options: DepthOptions
    usual_size: int
    whole: "FullSet | None" = None  # what a name list picked it from
    _by_size: dict[int, StoredDataset] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.triples.name

    @property
    def lacks_depth(self) -> bool:
        return not self.triples.has_depth

    @property
    def label(self) -> str:
        """What tables and figures call it."""
        return self.name + " (no depth)" * self.lacks_depth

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

    def paths(self) -> set[Path]:
        return self.triples.paths()

    def mask_file(self, index: int) -> File:
        return self.triples.mask_file(index)

    def mask(self, index: int) -> NDArray[np.uint8]:
        return self.dataset().mask(index)

    def dataset(self, size: int | None = None) -> StoredDataset:
        """Decoded at a network's size."""
        size = size or self.usual_size
        if size not in self._by_size:
            dataset = inspect_dataset(self.triples, size=size, options=self.options)
            refuse(dataset.problems())
            self._by_size[size] = dataset
        return self._by_size[size]


PictureSet = MaskSet | FullSet
Picture = tuple[PictureSet, int]


def open_sets(
    specs: Sequence[str], options: DepthOptions, size: int = USUAL_SIZE, *, for_networks: bool = True
) -> list[PictureSet]:
    """Each dataset or folder of masks that comma-separated lists name, or that lies in a folder that they name.

    Unless it is `for_networks`, only the masks are read of a set that has no depth.
    """
    items = [
        item.strip() for spec in specs for item in ([spec] if spec and local_path(spec).is_dir() else spec.split(","))
    ]
    if not all(items):
        raise InputError(f"the list of test sets {','.join(specs)!r} has an empty item")
    sets = [each for item in items for each in _open_item(item, options, size, for_networks)]
    for name, count in Counter(each.name for each in sets).items():
        if count > 1:
            locations = " and ".join(each.location for each in sets if each.name == name)
            raise InputError(f"{locations} would share the name {name}. Leave one out, or rename it.")
    for each in sets:
        if isinstance(each, MaskSet):
            coverages = map(coverage_of, map_in_threads(each.mask, range(len(each.stems))))
            refuse([*filter(None, [masks_problem(coverages, each.location)])])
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


def _open_item(item: str, options: DepthOptions, size: int, for_networks: bool) -> list[PictureSet]:
    item, name_list = split_subset(item)
    found = _open_whole(item, options, size, for_networks)
    if name_list is None:
        return found
    require_one_set([each.name for each in found], name_list)
    if isinstance(whole := found[0], FullSet):
        return [FullSet(subset_of(whole.triples, name_list), options, size, whole)]
    files = {stem: whole.files[stem] for stem in listed_stems(name_list, whole.stems)}
    return [MaskSet(name_list.stem, f"{whole.location}@{name_list}", files, whole)]


def _open_whole(item: str, options: DepthOptions, size: int, for_networks: bool) -> list[PictureSet]:
    folder = local_path(item)
    if not item.startswith("tfds:") and folder.is_dir():
        if not (found := find_sets(folder)):
            raise InputError(f"{folder} holds neither a dataset (RGB, depth and GT) nor masks")
        if not any(each.is_rgbd or (for_networks and "pictures" in each.roles) for each in found):
            refuse([problem for each in found for problem in each.problems])
            return [MaskSet(each.name, str(each.folder), each.masks) for each in found]
    return [FullSet(triples, options, size) for triples in find_triples(item, "test", need_depth=False)]
