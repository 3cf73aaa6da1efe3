"""What a folder's name says: whether it holds pictures, depth or masks, and of which split."""

import re
from pathlib import Path

from dqpfp_jax.datasets.finding.pairing import scan_images, visible_entries
from dqpfp_jax.datasets.finding.stems import role_among, words_of

ROLES = {
    "pictures": re.compile(r"(rgb|image|img|colou?r)s?(_right|_left)?"),
    "depth": re.compile(r"depths?(_right|_left)?"),
    "masks": re.compile(r"(gt|mask|ground_?truth)s?(_right|_left)?"),
}
SPLIT_WORD = re.compile(r"[_ -]?(?<![a-z])(train|test|val)(?:ing|id|idation)?[_ -]?(?:data)?(?:sets?)?(?![a-z])[_ -]?")
_SHORT_SPLIT = re.compile(r"(?<=[a-z0-9][_-])(tr|te)(?![a-z])")  # DUTS-TR
_DERIVED = re.compile(r"(edge|contour|boundary|preview|overlay)s?|vi[sz]|visuali[sz]\w+|pred(s|ict\w*)?")


def split_of(name: str) -> str | None:
    name = re.sub(r"(?<=[a-z])(?=Train|Test)", "_", name).casefold()
    words = set(SPLIT_WORD.findall(name)) or {{"tr": "train", "te": "test"}[w] for w in _SHORT_SPLIT.findall(name)}
    return words.pop() if len(words) == 1 else None


def of_split(paths: list[Path], split: str) -> list[Path]:
    """A validation set is tested on only where there is no test set."""
    marked = [path for path in paths if split_of(path.name) == split]
    return marked or (of_split(paths, "val") if split == "test" else [])


def role_folders(folder: Path) -> dict[Path, str]:
    """The subfolders that have a role. A name that is only a role, such as GT, beats a longer one, such as GT_old."""
    children = subfolders(folder)
    plain = {child: role for child in children if (role := _plain_role(child))}
    longer = {
        child: role
        for child, role in _roles_in_longer_names([child for child in children if child not in plain]).items()
        if role not in plain.values() and _holds_images(child)
    }
    # A stray sample_images, alone or among datasets, does not make a dataset of its parent.
    roles = {*plain.values(), *longer.values()}
    if not longer or "pictures" not in roles or len(roles) < 2:
        return plain
    if not plain and any(_plain_role(inner) for child in children for inner in subfolders(child)):
        return plain
    return dict(sorted((plain | longer).items()))


def masks_beside(pictures: Path) -> list[Path]:
    """The ground truth of the dataset that a folder of pictures belongs to."""
    roles = role_folders(pictures.resolve().parent) if pictures.is_dir() else {}
    return [folder for folder, role in roles.items() if role == "masks"]


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in visible_entries(folder) if entry.is_dir() and entry.name != "lost+found"]


def _plain_role(folder: Path) -> str | None:
    bare = SPLIT_WORD.sub("", folder.name.casefold())
    return next((role for role, pattern in ROLES.items() if pattern.fullmatch(bare)), None)


def _roles_in_longer_names(folders: list[Path]) -> dict[Path, str]:
    """What all the names begin with is the dataset's name, so DUTLF-Depth-Image holds pictures."""
    names = {folder: words for folder in folders if role_among(words := words_of(folder.name))}
    columns = zip(*names.values(), strict=False)
    start = next((index for index, words in enumerate(columns) if len(set(words)) > 1), 0)
    return {
        folder: role
        for folder, words in names.items()
        if (role := role_among(words[start:]) or role_among(words)) and not any(map(_DERIVED.fullmatch, words[start:]))
    }


def _holds_images(folder: Path) -> bool:
    return any(scan_images(each)[0] for each in (folder, *(c for c in subfolders(folder) if split_of(c.name))))
