"""Per-picture scores, kept on disk under a digest of all that they depend on."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence

import cv2
import numpy as np

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import File, read_file
from dqpfp_jax.runtime.files import sha256, source_digest
from dqpfp_jax.runtime.paths import cache_folder
from dqpfp_jax.scores.definitions import CURVES, NUMBERS, THRESHOLDS

RECORD = np.dtype(
    [
        *((name, "<f8") for name in NUMBERS),
        *((name, "<f8", THRESHOLDS) for name in CURVES),
        ("alpha", "<f8", 5),  # DQPW's weight for each level, in the depth study; otherwise NaN
    ]
)
_SAVE_EVERY = 64


class ScoreCache:
    """Counts the records that it had to compute, and those that it could reuse."""

    def __init__(self) -> None:
        self.file = cache_folder() / "scores.sqlite"
        self.computed = self.reused = 0

    def records(self, keys: Sequence[str], compute: Callable[[list[int]], Iterable[np.ndarray]]) -> np.ndarray:
        """A `RECORD` for each key. `compute` gets the positions of those that are not cached, if there are any."""
        digests = [hashlib.sha256(f"{code_version()} {key}".encode()).digest() for key in keys]
        with self._database() as database:
            found = [database.execute("SELECT record FROM scores WHERE key = ?", [key]).fetchone() for key in digests]
        rows: list[bytes] = [row[0] if row else b"" for row in found]
        missing = [index for index, row in enumerate(rows) if len(row) != RECORD.itemsize]
        unsaved = []
        try:
            for index, record in zip(missing, compute(missing) if missing else [], strict=True):
                rows[index] = record.tobytes()
                unsaved.append((digests[index], rows[index]))
                if len(unsaved) == _SAVE_EVERY:
                    self._save(unsaved)
        finally:
            self._save(unsaved)
        self.computed += len(missing)
        self.reused += len(keys) - len(missing)
        return np.frombuffer(b"".join(rows), RECORD)

    def _save(self, unsaved: list[tuple[bytes, bytes]]) -> None:
        with self._database() as database:
            database.executemany("REPLACE INTO scores VALUES (?, ?)", unsaved)
        unsaved.clear()

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """One short transaction, so that reports can run side by side."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with contextlib.closing(sqlite3.connect(self.file, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS scores (key BLOB PRIMARY KEY, record BLOB)")
                yield database
        except sqlite3.Error as error:
            raise InputError(
                f"cannot keep scores in {self.file} ({error}). Delete it, or set DQPFP_CACHE to another folder."
            ) from error


def file_digest(file: File) -> str:
    return sha256(read_file(file).content)


def code_version() -> str:
    """Another version of the package may read, predict or score differently."""
    return f"{source_digest('.')} {cv2.__version__}"
