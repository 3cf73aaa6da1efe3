"""`DIR@names.txt`: the pictures of a set that a name list picks."""

from collections.abc import Sequence
from pathlib import Path

from dqpfp_jax.datasets.finding.name_lists import read_name_list
from dqpfp_jax.errors import InputError, refuse
from dqpfp_jax.runtime.paths import local_path


def split_subset(item: str) -> tuple[str, Path | None]:
    """The set and its list, if it has one. Either path may have `@` in it."""
    if "@" not in item or local_path(item).exists():
        return item, None
    readings = [(item[:at], item[at + 1 :]) for at in range(1, len(item)) if item[at] == "@"]
    readings = [(whole, names) for whole, names in readings if whole.startswith("tfds:") or local_path(whole).is_dir()]
    for whole, names in readings:
        if local_path(names).is_file():
            return whole, local_path(names)
    if readings:
        raise InputError(f"{item} needs a file of names after the @, and {readings[-1][1]!r} is not a file")
    return item, None


def require_one_set(names: Sequence[str], name_list: Path) -> None:
    if len(names) > 1:
        raise InputError(f"{name_list} can pick from one set only, not from {' and '.join(names)}. Name one of those.")


def listed_stems(name_list: Path, stems: Sequence[str]) -> list[str]:
    """In the set's own order."""
    problems: list[str] = []
    listed = read_name_list(name_list, set(stems), problems)
    refuse(problems)
    if not listed:
        raise InputError(f"{name_list} lists no pictures")
    return [stem for stem in stems if stem in listed]
