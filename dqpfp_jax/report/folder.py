"""The folder that a report is written to. Only what an earlier report wrote, unchanged, is ever replaced."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from dqpfp_jax.data.pairing import visible_entries
from dqpfp_jax.errors import InputError
from dqpfp_jax.files import write_atomically, write_json
from dqpfp_jax.report.saved import file_digest

MANIFEST = ".dqpfp-report.json"
_OWN_NAME = re.compile(r"((figures|tables)/)?\w[\w.-]*")


def refuse_foreign_folder(out: Path) -> None:
    """Call it before the work, so that no time is lost."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder as --out.")
    if out.is_dir() and visible_entries(out) and not (out / MANIFEST).exists():
        raise InputError(f"{out} holds files, and is not a report. Give a new or empty folder as --out.")
    _refuse_foreign_files(out, _read_manifest(out), [])


def write_files(out: Path, files: Mapping[str, bytes]) -> None:
    """Also removes what the last report wrote and this one lacks, which would be out of date."""
    old = _read_manifest(out)
    _refuse_foreign_files(out, old, files)
    new = {name: [hashlib.sha256(content).hexdigest()] for name, content in files.items()}
    out.mkdir(parents=True, exist_ok=True)
    # Until the last file is written, either version is ours.
    write_json(out / MANIFEST, {name: old.get(name, []) + new.get(name, []) for name in old | new})
    for name in old.keys() - new.keys():
        (out / name).unlink(missing_ok=True)
    for name, content in files.items():
        (out / name).parent.mkdir(exist_ok=True)
        write_atomically(out / name, content)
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


def _refuse_foreign_files(out: Path, manifest: Mapping[str, list[str]], names: Iterable[str]) -> None:
    for name in sorted({*manifest, *names}):
        if (out / name).exists() and file_digest(out / name) not in manifest.get(name, []):
            raise InputError(f"{out / name} is not as a report wrote it. Move it away, or choose another --out.")


def _read_manifest(out: Path) -> dict[str, list[str]]:
    if not (out / MANIFEST).exists():
        return {}
    try:
        manifest = dict(json.loads((out / MANIFEST).read_bytes()))
        return {name: list(digests) for name, digests in manifest.items() if _OWN_NAME.fullmatch(name)}
    except (ValueError, TypeError) as error:
        raise InputError(f"{out / MANIFEST} is damaged. Choose another --out.") from error
