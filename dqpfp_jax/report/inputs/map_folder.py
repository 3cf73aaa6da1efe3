"""Another method's saliency maps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from dqpfp_jax.datasets.finding.folder_roles import subfolders
from dqpfp_jax.datasets.finding.matching import match_maps
from dqpfp_jax.datasets.finding.pairing import list_images
from dqpfp_jax.datasets.finding.stems import without_roles
from dqpfp_jax.datasets.standard_sets import standard_counts
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.alignment import refuse_sideways
from dqpfp_jax.io.masks import read_map
from dqpfp_jax.report.analysis.score_cache import file_digest
from dqpfp_jax.report.inputs.sets import PictureSet
from dqpfp_jax.runtime.seals import mixture_in
from dqpfp_jax.scores.summary import PairLoader


class MapFolder:
    """Holds a folder of maps for each test set, or the maps themselves."""

    def __init__(self, path: Path, sets: Sequence[PictureSet]) -> None:
        self.path = path
        self.notes: list[str] = []
        self._maps: dict[PictureSet, dict[str, Path]] = {}
        self._gaps: dict[PictureSet, str] = {}
        for test_set, folder in _folders_by_set(path, sets).items():
            self._maps[test_set], missing = match_maps(test_set.stems, list_images(folder))
            if missing:
                examples = ", ".join(missing[:3]) + (", ..." if len(missing) > 3 else "")
                self._gaps[test_set] = f"{len(missing)} of the {len(test_set.stems)} maps are missing ({examples})"
            elif mixture := mixture_in(self._maps[test_set].values()):
                self.notes.append(f"maps for {test_set.name} {mixture}.")
        if not self._maps:
            found = ", ".join(child.name for child in subfolders(path)[:8]) or "nothing"
            raise InputError(
                f"{path} is not a run, and has no maps for {' or '.join(each.name for each in sets)}: it holds {found}."
                f" If those are runs or methods, name each of them, as in {path / '*'}"
            )

    def gap(self, test_set: PictureSet) -> str:
        """Why it cannot be scored on this set, if it cannot. A score on part of a set would compare with nothing."""
        return self._gaps.get(test_set, "") if test_set in self._maps else "no folder of maps has that name"

    def keys(self, test_set: PictureSet) -> list[str]:
        """All that each picture's scores depend on."""
        maps, stems = self._maps[test_set], test_set.stems
        return [f"{file_digest(maps[stem])} {mask}" for stem, mask in zip(stems, test_set.mask_digests, strict=True)]

    def pairs(self, test_set: PictureSet, indices: Sequence[int]) -> Iterator[PairLoader]:
        return (partial(self._load, test_set, index) for index in indices)

    def _load(self, test_set: PictureSet, index: int) -> tuple[np.ndarray, np.ndarray]:
        file = self._maps[test_set][test_set.stems[index]]
        saliency, mask = read_map(file), test_set.mask(index)
        refuse_sideways(saliency, mask, str(file), f"its mask in {test_set.location}")
        return saliency, mask


def is_named_for(folder: Path, test_set: PictureSet) -> bool:
    """By the set's own name, or by another name of the same benchmark."""
    standard = standard_counts(test_set.name)
    is_alias = standard is not None and standard == standard_counts(folder.name)
    return is_alias or folder.name.casefold() == test_set.name.casefold()


def _folders_by_set(path: Path, sets: Sequence[PictureSet]) -> dict[PictureSet, Path]:
    """A subset's maps are in a folder of its own name, or else with those of its whole set."""
    wholes = {(each.whole or each).location: each.whole or each for each in sets}
    by_whole = _folders_by_whole_set(path, list(wholes.values()))
    found = {each: by_whole.get(wholes[(each.whole or each).location]) for each in sets}
    found |= {each: child for each in sets for child in subfolders(path) if each.whole and child.name == each.name}
    return {each: folder for each, folder in found.items() if folder}


def _folders_by_whole_set(path: Path, sets: Sequence[PictureSet]) -> dict[PictureSet, Path]:
    children = subfolders(path)
    if by_set := _named_for_sets(children, sets):
        return by_set
    if not list_images(path):
        return {}
    if len(sets) > 1 and (by_set := _named_for_sets([path.absolute()], sets)):
        return by_set
    stems = Counter(stem for test_set in sets for stem in set(map(without_roles, test_set.stems)))
    if shared := [stem for stem, count in stems.items() if count > 1]:
        raise InputError(
            f"several test sets have a picture called {shared[0]}, so the maps in {path} could be for either."
            " Put them in a folder for each set."
        )
    return dict.fromkeys(sets, path)


def _named_for_sets(folders: list[Path], sets: Sequence[PictureSet]) -> dict[PictureSet, Path]:
    """A folder with a set's exact name is for that set alone. Any other must leave no doubt."""
    by_set = {test_set: folder for test_set in sets for folder in folders if folder.name == test_set.name}
    for folder, count in Counter(by_set.values()).items():
        if count > 1:
            raise InputError(f"several sets are called {folder.name}, so {folder} could be for either. Rename one.")
    spare = [folder for folder in folders if folder not in by_set.values()]
    matches = [(each, folder) for each in sets if each not in by_set for folder in spare if is_named_for(folder, each)]
    for test_set, folder in matches:
        if sum(test_set is other_set or folder == other for other_set, other in matches) > 1:
            raise InputError(f"it is unclear whether {folder} is for {test_set.location}. Give the two the same name.")
    return by_set | dict(matches)
