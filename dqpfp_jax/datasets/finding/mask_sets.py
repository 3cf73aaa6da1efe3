"""Finds sets by their masks, and says which other roles each has."""

import os
from pathlib import Path
from typing import NamedTuple

from dqpfp_jax.datasets.finding.folder_roles import ROLES, of_split, role_folders, split_of, subfolders
from dqpfp_jax.datasets.finding.matching import Files, match_frames
from dqpfp_jax.datasets.finding.pairing import divide_by_role, scan_images

_MAX_LEVELS = 4


class FoundSet(NamedTuple):
    """A set with pictures and depth is for `find_datasets` to list, so its `masks` are left empty."""

    name: str
    folder: Path  # of the masks, if they are listed
    roles: frozenset[str]  # of "pictures", "depth" and "masks"
    masks: Files
    problems: list[str]

    @property
    def is_rgbd(self) -> bool:
        return self.roles >= {"pictures", "depth"}


def find_sets(folder: Path, levels: int = _MAX_LEVELS) -> list[FoundSet]:
    """Masks lie in SET/GT, in GT/SET, or in the folder itself. Beside test masks, training masks are left out."""
    roles = role_folders(folder)
    whole = FoundSet(_set_name(folder), folder, frozenset(roles.values()), {}, [])
    if whole.is_rgbd:
        return [whole]
    children = subfolders(folder) if levels else []
    inner = {child: find_sets(child, levels - 1) for child in children if roles.get(child, "masks") == "masks"}
    if rgbd := [each for found in inner.values() for each in found if each.is_rgbd]:
        return rgbd
    if places := [child for child in inner if child in roles]:
        chosen = of_split(places, "test") or [place for place in places if not split_of(place.name)] or places
        return [_among(roles, place, each) for place in chosen for each in inner[place]]
    files, problems = scan_images(folder)
    if not files:
        return [each for found in inner.values() for each in found]
    own_roles, masks = _roles_in_names(files)
    return [whole._replace(roles=own_roles, masks={} if "depth" in own_roles else masks, problems=problems)]


def _among(roles: dict[Path, str], place: Path, found: FoundSet) -> FoundSet:
    """What was found in a folder of masks, with the roles of the folders beside that."""
    below = found.folder.relative_to(place)
    beside = frozenset(role for other, role in roles.items() if (other / below).is_dir())
    return found._replace(name=found.name if below.parts else _set_name(place.parent), roles=found.roles | beside)


def _roles_in_names(files: Files) -> tuple[frozenset[str], Files]:
    """The roles in one folder, and its masks. All are masks unless most pair up, since face_mask may be a name."""
    pictures, depths, masks = divide_by_role(files)
    paired = match_frames(pictures, masks, "mask", by_time=False).partners if pictures and masks else {}
    if 2 * len(paired) <= len(pictures):
        return frozenset({"masks"}), files
    return frozenset(role for role, each in zip(ROLES, (pictures, depths, masks), strict=True) if each), masks


def _set_name(folder: Path) -> str:
    folder = Path(os.path.abspath(folder))  # noqa: PTH100, since a link keeps its own name
    return folder.parent.name if ROLES["masks"].fullmatch(folder.name.casefold()) else folder.name
