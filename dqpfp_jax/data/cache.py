"""Decodes a dataset once, and keeps it on disk to be memory-mapped."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL
from filelock import FileLock
from tqdm import tqdm

from dqpfp_jax.data.inputs import DepthOptions
from dqpfp_jax.data.polarity import weigh
from dqpfp_jax.data.triples import Facts, Triples, array_types, read_triple
from dqpfp_jax.errors import InputError

SURVEY_COUNT = 64
_THREADS = min(os.cpu_count() or 1, 8)
_CHUNK = 128  # bounds the decoded triples that wait in memory for a slow disk


class Decoded(NamedTuple):
    """The triples of a dataset that could be read, and the problems of the others."""

    near: str  # what the depth was read with
    stems: list[str]
    facts: list[Facts]
    problems: list[str]
    arrays: dict[str, np.ndarray]


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("DQPFP_CACHE") or user_cache / "dqpfp").expanduser()


def decode_cached(triples: Triples, *, size: int, options: DepthOptions) -> Decoded:
    """Decodes the triples, unless this reader has already done so for the same files and options."""
    # The stamp is not in the name, so that a changed dataset replaces its old copy.
    entry = cache_folder() / "datasets" / digest_of([triples.identity, size, repr(options)])
    index_file = entry / "index.json"
    stamp = digest_of([triples.stamp, _reader_version()])
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if (decoded := _load(index_file, stamp, size)) is not None:
                return decoded
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            try:
                index = _write_arrays(entry, triples, size, options)
            except BaseException:
                shutil.rmtree(entry)  # gigabytes, perhaps on a disk that they have just filled
                raise
            # The index appears last and at once, so an entry that has one is whole. A problem may pass (a mount, a
            # permission), so an entry with any is never used again.
            unfinished = index_file.with_suffix(".part")
            unfinished.write_text(json.dumps({**index, "stamp": None if index["problems"] else stamp}))
            unfinished.replace(index_file)
            return _map(entry, index, size)
    except OSError as error:
        raise InputError(
            f"cannot keep decoded pictures in {entry.parent} ({error}). Set DQPFP_CACHE to a folder with room."
        ) from error


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _reader_version() -> list[str]:
    """Any change to this package or its decoders may change the pixels."""
    sources = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    return [*sources, cv2.__version__, PIL.__version__]


def _load(index_file: Path, stamp: str, size: int) -> Decoded | None:
    try:
        index = json.loads(index_file.read_text())
        return _map(index_file.parent, index, size) if index["stamp"] == stamp else None
    except (FileNotFoundError, ValueError):  # never written, or partly deleted since
        return None


def _map(entry: Path, index: dict, size: int) -> Decoded:
    count = len(index["stems"])
    arrays = {
        name: np.asarray(
            np.memmap(entry / name, row.base, "r", shape=(count, *row.shape)) if count else np.empty(0, row)
        )
        for name, row in array_types(size).items()
    }
    return Decoded(index["near"], index["stems"], [Facts(*each) for each in index["facts"]], index["problems"], arrays)


def _write_arrays(entry: Path, triples: Triples, size: int, options: DepthOptions) -> dict:
    if options.near == "auto":
        options = replace(options, near=_survey_polarity(triples, options))
    stems, facts, problems = [], [], []
    with ExitStack() as stack:
        # Plain writes report a full disk as an error; writes to a memory map would end the process.
        files = {name: stack.enter_context((entry / name).open("wb")) for name in array_types(size)}
        results = _read_in_threads(triples, range(len(triples.stems)), size, options)
        progress = tqdm(results, f"Decoding {triples.name}", len(triples.stems), leave=False, delay=2, disable=None)
        for stem, result in zip(triples.stems, progress, strict=True):
            if isinstance(result, list):
                problems += result
                continue
            stems.append(stem)
            facts.append(result[1])
            for name, array in result[0].items():
                files[name].write(array.tobytes())
        for file in files.values():
            file.flush()
            os.fsync(file.fileno())
    return {"near": options.near, "stems": stems, "facts": facts, "problems": problems}


def _survey_polarity(triples: Triples, options: DepthOptions) -> str:
    """The side that a sample leans to. Polarity decides whether zero is a hole, so it is needed before decoding."""
    count = len(triples.stems)
    indices = np.linspace(0, count - 1, min(count, SURVEY_COUNT)).astype(int).tolist()
    results = _read_in_threads(triples, indices, 64, replace(options, near="low"))
    return weigh(result[1].contrast for result in results if not isinstance(result, list)).leaning


def _read_in_threads(
    triples: Triples, indices: Sequence[int], size: int, options: DepthOptions
) -> Iterator[tuple[dict[str, np.ndarray], Facts] | list[str]]:
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(indices), _CHUNK):
            chunk = indices[start : start + _CHUNK]
            yield from pool.map(lambda index: read_triple(triples.files(index), size=size, options=options), chunk)
