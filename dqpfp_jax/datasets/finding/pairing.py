"""Finds the files in a folder, and pairs pictures with their depth."""

import os
from collections.abc import Callable
from pathlib import Path

from dqpfp_jax.datasets.finding.matching import Files, match_frames
from dqpfp_jax.datasets.finding.stems import ROLE_WORDS, loose_stem, role_among, words_of
from dqpfp_jax.errors import InputError, refuse
from dqpfp_jax.runtime.paths import require_file

READABLE = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pfm"}
READABLE |= {".heic", ".heif", ".hif", ".exr", ".npy", ".npz"}
# Listed all the same, so that they are refused by name and not passed over.
UNREADABLE = {".avif", ".jxl", ".gif", ".dng"}
IMAGE_SUFFIXES = READABLE | UNREADABLE

Pair = tuple[str, Path, Path | None]  # stem, picture and depth


def list_images(folder: str | os.PathLike) -> dict[str, Path]:
    """The pictures in a folder by stem, sorted."""
    images, problems = scan_images(Path(folder))
    refuse(problems)
    return images


def pair_inputs(
    rgb: Path,
    depth: Path | None,
    report: Callable[[list[str]], None] = refuse,
    explain: Callable[[str], None] = lambda _: None,
) -> list[Pair]:
    """The pairs in two files or two folders. Without `depth`, pictures stand alone, unless it lies among them.

    `report` is told of the files that belong to none, and `explain` gets a sentence on how two folders were paired.
    """
    for path in filter(None, (rgb, depth)):
        if not path.is_dir():
            require_file(path)
    if depth and rgb.is_dir() != depth.is_dir():
        raise InputError(f"give two files or two folders, not one of each: {rgb} and {depth}")
    if not rgb.is_dir():
        return [(rgb.stem, rgb, depth)]
    is_shared = depth is None or rgb.samefile(depth)
    groups = [_by_stem(folder) for folder in ([rgb, depth] if depth and not is_shared else [rgb])]
    files, problems = list(map(_firsts, groups)), [problem for each in groups for problem in _repeats(each)]
    doubtful = {paths[0] for each in groups for paths in each.values() if len(paths) > 1}
    pictures, depths = divide_by_role(files[0])[:2] if is_shared else files
    if not (pictures if depth else files[0]):
        raise InputError(f"{rgb} holds no pictures")
    partners, orphans, rule, _ = match_frames(pictures, depths, f"depth in {depth or rgb}", by_time=True)
    pairs: list[Pair] = [(stem, path, partners[stem]) for stem, path in pictures.items() if stem in partners]
    if not (depth or partners):
        pairs, orphans = [(stem, path, None) for stem, path in files[0].items()], []
    report([*problems, *orphans])
    if partners:
        explain(f"Paired {rule}.")
    return [pair for pair in pairs if doubtful.isdisjoint(pair[1:])]


def divide_by_role(files: Files) -> tuple[Files, Files, Files]:
    """The pictures, depth maps and masks that share a folder."""
    roles = {stem: role_among(words_of(stem)) for stem in files}
    # In face_mask beside face_mask_depth, the role word is a part of the picture's name.
    suffixed = {loose_stem(stem) for stem in files if stem.casefold().endswith(("_depth", "-depth"))}
    for stem in files:
        if stem.casefold() in suffixed:
            roles[stem] = "pictures"
    pictures, depths, masks = (
        {stem: path for stem, path in files.items() if (roles[stem] or "pictures") == role} for role in ROLE_WORDS
    )
    return pictures, depths, masks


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
    return _firsts(groups), _repeats(groups)


def _firsts(groups: dict[str, list[Path]]) -> dict[str, Path]:
    return {stem: paths[0] for stem, paths in groups.items()}


def _repeats(groups: dict[str, list[Path]]) -> list[str]:
    return [
        f"{first} and {other.name} have the same stem. Keep one."
        for first, *others in groups.values()
        for other in others
    ]


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for entry in visible_entries(folder):
        path = folder / entry.name
        if path.suffix.lower() in IMAGE_SUFFIXES and not entry.is_dir():
            groups.setdefault(path.stem, []).append(path)
    return dict(sorted(groups.items()))
