"""Finds datasets, and their training or test half, in the folder layouts that are in circulation."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from dqpfp_jax.data.name_lists import read_name_list
from dqpfp_jax.data.pairing import match_stems, scan_images, visible_entries
from dqpfp_jax.errors import InputError

Split = Literal["train", "test"]

ROLES = {
    "pictures": re.compile(r"(rgb|image|img|colou?r)s?(_right|_left)?"),
    "depth": re.compile(r"depths?(_right|_left)?"),
    "masks": re.compile(r"(gt|mask|ground_?truth)s?(_right|_left)?"),
}
_SPLIT_WORD = re.compile(r"[_ -]?(?<![a-z])(train|test|val)(?:ing|id|idation)?[_ -]?(?:data)?(?:sets?)?(?![a-z])[_ -]?")
_LIST_FOLDERS = {"splits", "split", "lists", "list", "imagesets"}
_MAX_LEVELS = 3


class MissingHalfError(InputError):
    """A folder that is divided into splits lacks the one that was asked for."""

    def __init__(self, folder: Path | str, split: Split, found: Iterable[Path | str]) -> None:
        names = ", ".join(Path(each).name for each in found)
        super().__init__(f"{folder} has no {split} half, only {names}. Name the very folders to {split} on.")


class Listing(NamedTuple):
    """The files of one dataset, before any is opened."""

    name: str
    folder: Path
    layout: str
    triples: dict[str, tuple[Path, Path | None, Path]]  # picture, depth and mask by stem
    problems: list[str]
    unlisted: list[str]  # stems that no name list mentions
    has_depth: bool


def find_datasets(folder: Path, split: Split) -> list[Listing]:
    """The datasets in a folder, or the folder itself, without the other split."""
    if not folder.is_dir():
        raise InputError(f"the dataset {folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    if not _holds_data(folder, _MAX_LEVELS):
        found = ", ".join(child.name for child in _subfolders(folder)[:8]) or "no folders"
        raise InputError(f"{folder} holds no dataset: expected folders such as RGB, depth and GT, and found {found}")
    return _search(folder, split, named=True)


def _search(folder: Path, split: Split, *, named: bool) -> list[Listing]:
    """`named`: the user pointed at this very folder, so if it has one half only, that half is meant."""
    children = [child for child in _subfolders(folder) if not _role(child) and _holds_data(child, _MAX_LEVELS - 1)]
    halves = _of_split(children, split)
    if not halves and (len(_roles_in(folder)) > 1 or not children):
        return [_list_triples(folder, split, named=named)]
    whole = [child for child in children if not _split_of(child.name)]
    # Beside folders that are marked as splits, an unmarked one is a test set, as in NJU2K_train, NJU2K_test, SIP.
    chosen = sorted(halves + whole) if split == "test" or whole == children else halves
    if not chosen:
        raise MissingHalfError(folder, split, children)
    return [listing for child in chosen for listing in _search(child, split, named=child in halves)]


def _list_triples(folder: Path, split: Split, *, named: bool) -> Listing:
    roles = [role for role in ROLES if role != "depth" or role in _roles_in(folder)]
    role_folders = [_role_folder(folder, role, split, named=named) for role in roles]
    (pictures, *depth_scan, masks), duplicates = zip(*map(scan_images, role_folders), strict=True)
    depths, depth_orphans = (
        match_stems(pictures, depth_scan[0], f"depth in {role_folders[1]}") if depth_scan else ({}, [])
    )
    masks, mask_orphans = match_stems(pictures, masks, f"mask in {role_folders[-1]}")
    problems = [problem for group in (*duplicates, depth_orphans, mask_orphans) for problem in group]
    problems += [
        f"{child} holds pictures in a folder of their own, which is not read. Move them up, or out."
        for child in _subfolders(role_folders[0])
        if scan_images(child)[0]
    ]
    layout = ", ".join(path.relative_to(folder).as_posix() for path in role_folders)
    stems = set(pictures)
    unlisted: list[str] = []
    if lists := _name_lists(folder):
        own = _of_split(lists, split)
        layout += f", {'as' if own else 'unless'} listed in {' or '.join(path.name for path in own or lists)}"
        stems, unlisted = _select(lists, pictures, split, problems, named=named)
    triples = {
        stem: (path, depths.get(stem), masks[stem])
        for stem, path in pictures.items()
        if stem in stems and (stem in depths or not depth_scan) and stem in masks
    }
    if not triples and not problems:
        problems.append(f"{role_folders[0]} holds no pictures to {split} on")
    return Listing(_dataset_name(folder), folder, layout, triples, problems, unlisted, bool(depth_scan))


def _select(
    lists: list[Path], pictures: dict[str, Path], split: Split, problems: list[str], *, named: bool
) -> tuple[set[str], list[str]]:
    """The stems of this split, and those in no list. A split without a list is what the other lists leave."""
    listed = {path: read_name_list(path, pictures, problems) for path in lists}
    own = _of_split(lists, split)
    others = set().union(*(stems for path, stems in listed.items() if path not in own))
    if not own:
        rest = pictures.keys() - others
        if not rest and not named:
            raise MissingHalfError(lists[0].parent, split, lists)
        return rest or (others if len(lists) == 1 else set()), []
    if len(own) > 1:
        problems.append(f"{' and '.join(map(str, own))} are each a list to {split} on. Keep one.")
    stems = listed[own[0]]
    opposite = [path for path in _of_split(lists, "test" if split == "train" else "train") if path not in own]
    for path in opposite:
        problems += [f"{stem} is in both {own[0]} and {path.name}" for stem in sorted(stems & listed[path])]
    return stems, sorted(pictures.keys() - stems - others)


def _role_folder(folder: Path, role: str, split: Split, *, named: bool) -> Path:
    """One of RGB, train_images or RGB/train."""
    candidates = [child for child in _subfolders(folder) if _role(child) == role]
    if not candidates:
        found = ", ".join(child.name for child in _subfolders(folder))
        raise InputError(f"{folder} has no folder of {role}: expected RGB, depth and GT or the like, and found {found}")
    if len(candidates) == 1:
        candidates = [child for child in _subfolders(candidates[0]) if _split_of(child.name)] or candidates
    chosen = _of_split(candidates, split) or [path for path in candidates if not _split_of(path.name)]
    if not chosen and named and len(candidates) == 1 and _has_one_half(folder):
        chosen = candidates
    if not chosen and role == "pictures":
        raise MissingHalfError(folder, split, candidates)
    if not chosen:
        raise InputError(f"{folder} has pictures to {split} on, and {role} only in {candidates[0].name}")
    if len(chosen) > 1:
        raise InputError(f"{' and '.join(map(str, chosen))} could each be the {role}. Rename or move all but one.")
    return chosen[0]


def _has_one_half(folder: Path) -> bool:
    return len({_split_of(child.name) for child in _subfolders(folder) if _role(child)} - {None}) <= 1


def _name_lists(folder: Path) -> list[Path]:
    places = [folder, *(child for child in _subfolders(folder) if child.name.casefold() in _LIST_FOLDERS)]
    files = [Path(entry) for place in places for entry in visible_entries(place)]
    return [path for path in files if path.suffix.lower() in (".txt", ".lst", ".list") and _split_of(path.stem)]


def _dataset_name(folder: Path) -> str:
    """NJU2K for NJU2K/testset."""
    folder = folder.resolve() if folder.name in ("", "..") else folder.absolute()
    return folder.parent.name if _SPLIT_WORD.fullmatch(folder.name.casefold()) else folder.name


def _of_split(paths: list[Path], split: str) -> list[Path]:
    """A validation set is tested on only where there is no test set."""
    marked = [path for path in paths if _split_of(path.name) == split]
    return marked or (_of_split(paths, "val") if split == "test" else [])


def _split_of(name: str) -> str | None:
    words = set(_SPLIT_WORD.findall(re.sub(r"(?<=[a-z])(?=Train|Test)", "_", name).casefold()))
    return words.pop() if len(words) == 1 else None


def _role(folder: Path) -> str | None:
    bare = _SPLIT_WORD.sub("", folder.name.casefold())
    return next((role for role, pattern in ROLES.items() if pattern.fullmatch(bare)), None)


def _roles_in(folder: Path) -> set[str | None]:
    return {_role(child) for child in _subfolders(folder)} - {None}


def _holds_data(folder: Path, levels: int) -> bool:
    """One role is enough, so that a dataset that lacks the others is reported and not passed over."""
    inner = (child for child in _subfolders(folder) if not _role(child))
    return bool(_roles_in(folder)) or (levels > 0 and any(_holds_data(child, levels - 1) for child in inner))


def _subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in visible_entries(folder) if entry.is_dir() and entry.name != "lost+found"]
