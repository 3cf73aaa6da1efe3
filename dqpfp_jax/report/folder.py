"""The folder that a report is written to. Only what an earlier report wrote, unchanged, is ever replaced."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from dqpfp_jax.datasets.finding.pairing import visible_entries
from dqpfp_jax.errors import InputError, WouldOverwrite, setting
from dqpfp_jax.runtime.files import read_json, sha256, write_json
from dqpfp_jax.runtime.guard import Guard

MANIFEST = ".dqpfp-report.json"
_OWN_NAME = re.compile(r"((figures|tables)/)?\w[\w.-]*")


def refuse_foreign_folder(out: Path, guard: Guard) -> None:
    """Call it before the work, so that no time is lost."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder as {setting('out')}.")
    if out.is_dir() and visible_entries(out) and not (out / MANIFEST).exists() and not guard.overwrite:
        raise WouldOverwrite(f"{out} is not empty, and is not a report")
    old = _read_manifest(out)
    for name in sorted({"index.html", *old}):
        guard.check(out / name, digests=old.get(name, []))


def write_files(out: Path, files: Mapping[str, bytes], guard: Guard) -> None:
    """Also removes what the last report wrote and this one lacks, which would be out of date."""
    old = _read_manifest(out)
    for name in sorted({*old, *files}):
        guard.check(out / name, digests=old.get(name, []))
    new = {name: [sha256(content)] for name, content in files.items()}
    out.mkdir(parents=True, exist_ok=True)
    # Until the last file is written, either version is ours.
    either = {name: old.get(name, []) + new.get(name, []) for name in old | new}
    write_json(out / MANIFEST, either)
    for name in old.keys() - new.keys():
        (out / name).unlink(missing_ok=True)
    for name, content in files.items():
        guard.write(out / name, content, digests=either[name])
    write_json(out / MANIFEST, new)


def file_stems(names: Iterable[str]) -> list[str]:
    """Safe on any file system and in LaTeX, and different even where letter case does not count."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^A-Za-z0-9]+", "-", name)[:60].strip("-") or "unnamed"
        candidates = [stem, *(f"{stem}-{number}" for number in range(2, len(stems) + 2))]
        stem = next(each for each in candidates if each.lower() not in stems)
        stems[stem.lower()] = stem
    return list(stems.values())


def _read_manifest(out: Path) -> dict[str, list[str]]:
    manifest = read_json(out / MANIFEST)
    return {name: each for name, each in manifest.items() if _OWN_NAME.fullmatch(name) and isinstance(each, list)}
