"""Finds the files in a folder, and pairs them by stem."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from dqpfp_jax.errors import InputError

READABLE = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".npy", ".pgm", ".ppm", ".pfm"}
# Listed all the same, so that they are refused by name and not passed over.
UNREADABLE = {".heic", ".heif", ".avif", ".jxl", ".gif", ".exr", ".dng"}
_ROLE_SUFFIX = re.compile(r"[_-](rgb|colou?r|depth|gt|mask)$")

Pair = tuple[str, Path, Path]  # stem, picture and depth


def refuse(problems: Sequence[str]) -> None:
    """Raises one error that names every problem, if there is any."""
    if problems:
        lines = problems if len(problems) == 1 else [f"{len(problems)} problems:", *problems]
        raise InputError("\n  ".join(lines))


def list_images(folder: str | os.PathLike) -> dict[str, Path]:
    """The pictures in a folder by stem, sorted."""
    images, problems = scan_images(Path(folder))
    refuse(problems)
    return images


def pair_inputs(rgb: Path, depth: Path, report: Callable[[list[str]], None] = refuse) -> list[Pair]:
    """The pairs in two files or two folders. `report` is told of the files that belong to none."""
    for path in (rgb, depth):
        if not path.exists():
            raise InputError(f"{path} does not exist")
    if rgb.is_dir() != depth.is_dir():
        raise InputError(f"give two files or two folders, not one of each: {rgb} and {depth}")
    if not rgb.is_dir():
        return [(rgb.stem, rgb, depth)]
    (pictures, problems), (depths, depth_problems) = scan_images(rgb), scan_images(depth)
    if rgb.samefile(depth):
        depths = {stem: path for stem, path in depths.items() if stem.casefold().endswith(("_depth", "-depth"))}
        pictures = {stem: path for stem, path in pictures.items() if stem not in depths}
    if not pictures:
        raise InputError(f"{rgb} holds no pictures")
    partners, orphans = match_stems(pictures, depths, f"depth in {depth}")
    report([*dict.fromkeys(problems + depth_problems), *orphans])
    doubtful = {paths[0] for folder in (rgb, depth) for paths in _by_stem(folder).values() if len(paths) > 1}
    pairs = [(stem, path, partners[stem]) for stem, path in pictures.items() if stem in partners]
    return [pair for pair in pairs if doubtful.isdisjoint(pair[1:])]


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without hidden ones and what archivers leave behind."""
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX", "@eaDir"))]
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from error
    return sorted(visible, key=lambda entry: entry.name)


def scan_images(folder: Path) -> tuple[dict[str, Path], list[str]]:
    """The pictures in a folder by stem, and a problem for each stem that is there twice."""
    groups = _by_stem(folder)
    problems = [
        f"{first} and {other.name} have the same stem. Keep one."
        for first, *others in groups.values()
        for other in others
    ]
    return {stem: paths[0] for stem, paths in groups.items()}, problems


def match_stems(pictures: dict[str, Path], others: dict[str, Path], what: str) -> tuple[dict[str, Path], list[str]]:
    """Each picture's partner among `others`, and a problem for each file that is left over on either side."""
    partners = {stem: others[stem] for stem in pictures if stem in others}
    lonely = _by_loose_stem(stem for stem in pictures if stem not in partners)
    spare = _by_loose_stem(stem for stem in others if stem not in partners)
    for key in lonely.keys() & spare.keys():
        if len(lonely[key]) == len(spare[key]) == 1:
            partners[lonely.pop(key)[0]] = others[spare.pop(key)[0]]
    problems = [f"{pictures[stem]} has no {what}" for stems in lonely.values() for stem in stems]
    problems += [f"{others[stem]} has no picture of its own" for stems in spare.values() for stem in stems]
    return partners, problems


def loose_stem(stem: str) -> str:
    """A stem without its letter case, its Unicode composition (macOS has its own), and a suffix such as `_depth`."""
    return _ROLE_SUFFIX.sub("", unicodedata.normalize("NFC", stem).casefold())


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for entry in visible_entries(folder):
        path = folder / entry.name
        suffix = path.suffix.lower()
        if (suffix in READABLE or suffix in UNREADABLE) and not entry.is_dir():
            groups.setdefault(path.stem, []).append(path)
    return dict(sorted(groups.items()))


def _by_loose_stem(stems: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for stem in stems:
        groups.setdefault(loose_stem(stem), []).append(stem)
    return groups
