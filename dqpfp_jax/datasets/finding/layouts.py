"""Finds datasets, and their training or test half, in the folder layouts that are in circulation."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from dqpfp_jax.datasets.finding.folder_roles import ROLES, SPLIT_WORD, of_split, role_folders, split_of, subfolders
from dqpfp_jax.datasets.finding.matching import BY_NAME, Files, Matches, match_frames
from dqpfp_jax.datasets.finding.name_lists import find_name_lists, read_name_list
from dqpfp_jax.datasets.finding.pairing import divide_by_role, scan_images
from dqpfp_jax.errors import InputError

Split = Literal["train", "val", "test"]

_MAX_LEVELS = 3


class MissingHalfError(InputError):
    """A folder that is divided into splits lacks the one that was asked for."""

    def __init__(self, folder: Path | str, split: Split, found: Iterable[Path | str]) -> None:
        names = ", ".join(Path(each).name for each in found)
        super().__init__(f"{folder} has no {split} split, only {names}. To {split} on one of those, name it.")


class Listing(NamedTuple):
    """The files of one dataset, before any is opened."""

    name: str
    folder: Path
    layout: str
    triples: Mapping[str, tuple[Path, Path | None, Path | None]]  # picture, depth and mask by stem
    problems: list[str]
    unlisted: list[str]  # stems that no name list mentions
    has_depth: bool
    remarks: list[str]  # how files were paired, if not by name, and which lists were not read


class _Contents(NamedTuple):
    """Where a dataset keeps one role, and its files there."""

    folder: Path
    files: Files


def find_datasets(folder: Path, split: Split) -> list[Listing]:
    """The datasets in a folder, or the folder itself, without the other split."""
    if not folder.is_dir():
        raise InputError(f"the dataset {folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    for is_dataset in (_has_role_folders, _has_roles_in_names):
        if _holds_data(folder, _MAX_LEVELS, is_dataset):
            return _search(folder, split, is_dataset, named=True)
    found = ", ".join(child.name for child in subfolders(folder)[:8]) or "no folders"
    raise InputError(f"{folder} holds no dataset: expected folders such as RGB, depth and GT, and found {found}")


def _search(folder: Path, split: Split, is_dataset: Callable[[Path], bool], *, named: bool) -> list[Listing]:
    """`named`: the user pointed at this very folder, so if it has one half only, that half is meant."""
    roles = role_folders(folder)
    inner = (child for child in subfolders(folder) if child not in roles)
    children = [child for child in inner if _holds_data(child, _MAX_LEVELS - 1, is_dataset)]
    halves = of_split(children, split)
    if not halves and (len(set(roles.values())) > 1 or not children):
        return [_list_triples(folder, split, named=named)]
    whole = [child for child in children if not split_of(child.name)]
    # Beside folders that are marked as splits, an unmarked one is a test set, as in NJU2K_train, NJU2K_test, SIP.
    chosen = sorted(halves + whole) if split == "test" or whole == children else halves
    if not chosen:
        raise MissingHalfError(folder, split, children)
    return [listing for child in chosen for listing in _search(child, split, is_dataset, named=child in halves)]


def _list_triples(folder: Path, split: Split, *, named: bool) -> Listing:
    problems: list[str] = []
    contents, layout = _contents(folder, split, problems, named=named)
    pictures = contents["pictures"].files
    depths, masks = _match(contents)
    problems += depths.problems + masks.problems
    rules = {"depth": depths.rule, "masks": masks.rule}
    remarks = [f"{role} paired {rule}" for role, rule in rules.items() if rule != BY_NAME]
    stems = set(pictures)
    unlisted: list[str] = []
    lists, unread = find_name_lists(folder)
    if lists:
        own = _lists_for(lists, split)
        layout += f", {'as' if own else 'unless'} listed in {' or '.join(path.name for path in own or lists)}"
        stems, unlisted = _select(lists, pictures, split, problems, named=named)
    if unread:
        remarks.append(f"not read as a name list: {', '.join(path.name for path in unread)}")
    has_depth = "depth" in contents
    triples = {
        stem: (path, depths.partners.get(stem), masks.partners[stem])
        for stem, path in pictures.items()
        if stem in stems and (stem in depths.partners or not has_depth) and stem in masks.partners
    }
    if not triples and not problems:
        problems.append(f"{contents['pictures'].folder} holds no pictures to {split} on")
    return Listing(_dataset_name(folder), folder, layout, triples, problems, unlisted, has_depth, remarks)


def _contents(folder: Path, split: Split, problems: list[str], *, named: bool) -> tuple[dict[str, _Contents], str]:
    """The files of each role, and the layout's name."""
    if not (roles := role_folders(folder)):
        files, duplicates = scan_images(folder)
        problems += duplicates
        divided = zip(ROLES, divide_by_role(files), strict=True)
        return {role: _Contents(folder, each) for role, each in divided if each}, "one folder"
    contents = {}
    for role in ROLES:
        if role != "depth" or role in roles.values():
            place = _role_folder(folder, roles, role, split, named=named)
            files, duplicates = scan_images(place)
            contents[role] = _Contents(place, files)
            problems += duplicates
    problems += [
        f"{child} holds pictures in a folder of their own, which is not read. Move them up, or out."
        for child in subfolders(contents["pictures"].folder)
        if scan_images(child)[0]
    ]
    return contents, ", ".join(each.folder.relative_to(folder).as_posix() for each in contents.values())


def _match(contents: dict[str, _Contents]) -> tuple[Matches, Matches]:
    """Depth and masks by the picture's stem. A mask is drawn on one frame, so the nearest in time will not do."""
    pictures, (mask_folder, mask_files) = contents["pictures"].files, contents["masks"]
    depths = Matches({}, [], BY_NAME)
    if depth := contents.get("depth"):
        depths = match_frames(pictures, depth.files, f"depth in {depth.folder}", by_time=True)
    what = f"mask in {mask_folder}"
    masks = match_frames(pictures, mask_files, what, by_time=False)
    if depths.left_over:  # these need no mask, and may have one
        spare = {masks.partners[stem] for stem in depths.left_over & masks.partners.keys()}
        masks = match_frames(
            {stem: pictures[stem] for stem in depths.partners},
            {stem: path for stem, path in mask_files.items() if path not in spare},
            what,
            by_time=False,
        )
    return depths, masks


def _select(
    lists: dict[Path, str], pictures: Files, split: Split, problems: list[str], *, named: bool
) -> tuple[set[str], list[str]]:
    """The stems of this split, and those in no list. A split without a list is what the other lists leave."""
    listed = {path: read_name_list(path, pictures, problems) for path in lists}
    own = _lists_for(lists, split)
    others = set().union(*(stems for path, stems in listed.items() if path not in own))
    if not own:
        rest = pictures.keys() - others
        if not rest and not named:
            raise MissingHalfError(next(iter(lists)).parent, split, lists)
        return rest or (others if len(lists) == 1 else set()), []
    if len(own) > 1:
        problems.append(f"{' and '.join(map(str, own))} are each a list to {split} on. Keep one.")
    stems = listed[own[0]]
    opposite = [path for path in _lists_for(lists, "test" if split == "train" else "train") if path not in own]
    for path in opposite:
        problems += [f"{stem} is in both {own[0]} and {path.name}" for stem in sorted(stems & listed[path])]
    return stems, sorted(pictures.keys() - stems - others)


def _lists_for(lists: dict[Path, str], split: str) -> list[Path]:
    """A validation list is tested on only where there is no test list."""
    marked = [path for path in lists if lists[path] == split]
    return marked or (_lists_for(lists, "val") if split == "test" else [])


def _role_folder(folder: Path, roles: dict[Path, str], role: str, split: Split, *, named: bool) -> Path:
    """One of RGB, train_images or RGB/train."""
    candidates = [child for child in roles if roles[child] == role]
    if not candidates:
        found = ", ".join(child.name for child in subfolders(folder))
        raise InputError(f"{folder} has no folder of {role}: expected RGB, depth and GT or the like, and found {found}")
    if len(candidates) == 1:
        candidates = [child for child in subfolders(candidates[0]) if split_of(child.name)] or candidates
    chosen = of_split(candidates, split) or [path for path in candidates if not split_of(path.name)]
    if not chosen and named and len(candidates) == 1 and len({split_of(child.name) for child in roles} - {None}) <= 1:
        chosen = candidates
    if not chosen and role == "pictures":
        raise MissingHalfError(folder, split, candidates)
    if not chosen:
        raise InputError(f"{folder} has pictures to {split} on, and {role} only in {candidates[0].name}")
    if len(chosen) > 1:
        raise InputError(f"{' and '.join(map(str, chosen))} could each be the {role}. Rename or move all but one.")
    return chosen[0]


def _dataset_name(folder: Path) -> str:
    """NJU2K for NJU2K/testset."""
    folder = folder.resolve() if folder.name in ("", "..") else folder.absolute()
    return folder.parent.name if SPLIT_WORD.fullmatch(folder.name.casefold()) else folder.name


def _has_role_folders(folder: Path) -> bool:
    """One role is enough, so that a dataset that lacks the others is reported and not passed over."""
    return bool(role_folders(folder))


def _has_roles_in_names(folder: Path) -> bool:
    pictures, _, masks = divide_by_role(scan_images(folder)[0])
    return bool(pictures and masks)


def _holds_data(folder: Path, levels: int, is_dataset: Callable[[Path], bool]) -> bool:
    if is_dataset(folder):
        return True
    return levels > 0 and any(_holds_data(child, levels - 1, is_dataset) for child in subfolders(folder))
