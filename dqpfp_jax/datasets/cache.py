"""Decodes a dataset once, and keeps it on disk to be memory-mapped."""

import json
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL
from filelock import FileLock
from tqdm import tqdm

from dqpfp_jax.datasets.polarity import weigh
from dqpfp_jax.datasets.triples import Facts, Triples, array_types, read_triple
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.runtime.files import digest_of, source_digest, write_json
from dqpfp_jax.runtime.paths import cache_folder
from dqpfp_jax.runtime.threads import map_in_threads

SURVEY_COUNT = 64
_AHEAD = 128  # bounds the decoded triples that wait in memory for a slow disk


class Decoded(NamedTuple):
    """The triples of a dataset that could be read, and the problems of the others."""

    near: str  # what the depth was read with
    stems: list[str]
    facts: list[Facts]
    problems: list[str]
    arrays: dict[str, np.ndarray]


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
            decoded = _map(entry, index, size)
            write_json(index_file, {**index, "checksum": None if index["problems"] else _checksum(decoded, stamp)})
            return decoded
    except OSError as error:
        raise InputError(
            f"cannot keep decoded pictures in {entry.parent} ({error}). Set DQPFP_CACHE to a folder with room."
        ) from error


def _reader_version() -> list[str]:
    """Any change to the readers or its decoders may change the pixels."""
    return [source_digest("io", "datasets"), cv2.__version__, PIL.__version__]


def _load(index_file: Path, stamp: str, size: int) -> Decoded | None:
    try:
        index = json.loads(index_file.read_bytes())
        decoded = _map(index_file.parent, index, size)
        return decoded if index["checksum"] == _checksum(decoded, stamp) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):  # never written, partly deleted, or damaged
        return None


def _checksum(decoded: Decoded, stamp: str) -> str:
    """It holds while the files, the reader and every byte of the entry stay the same."""
    arrays = [zlib.crc32(array.data) for array in decoded.arrays.values()]
    return digest_of([stamp, decoded._replace(arrays={}), arrays])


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
    return map_in_threads(
        lambda index: read_triple(triples.files(index), size=size, options=options), indices, ahead=_AHEAD
    )
