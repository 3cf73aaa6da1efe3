"""A dataset whose batches are built in other processes, since threads share one interpreter lock."""

import io
import pickle
import signal
import tempfile
from pathlib import Path
from typing import Any

import cloudpickle
import cv2
import loky
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.datasets.dataset import Dataset

PICTURES_PER_TASK = 8
IDLE_SECONDS = 300  # after which a worker ends, even if its parent was killed

_dataset: Dataset  # in a worker


class InWorkers:
    """It gives the same batches as `dataset`."""

    def __init__(self, dataset: Dataset, workers: int) -> None:
        self.name, self.mask, self.describe, self._count = dataset.name, dataset.mask, dataset.describe, len(dataset)
        _SharingPickler(pickled := io.BytesIO()).dump(dataset)
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        self._pool = loky.ProcessPoolExecutor(
            workers, timeout=IDLE_SECONDS, initializer=_start, initargs=(pickled.getvalue(),), env=one_thread
        )

    def __len__(self) -> int:
        return self._count

    def take(self, indices: NDArray[np.int64]) -> Any:
        # The rows come back in files, since the one pipe that all workers share carries too little for a GPU.
        with tempfile.TemporaryDirectory(prefix="dqpfp-") as folder:
            starts = range(0, len(indices), PICTURES_PER_TASK)
            files = [Path(folder, str(start)) for start in starts]
            tasks = [indices[start : start + PICTURES_PER_TASK] for start in starts]
            parts = [_read(file) for file in self._pool.map(_write, tasks, files)]
        return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


class _SharingPickler(cloudpickle.Pickler):
    """Sends the name of a decoded dataset's file, and not its gigabytes."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and isinstance(mapped := value.base, np.memmap) and value.shape == mapped.shape:
            return _mapped, (mapped.filename, value.dtype, value.shape)
        return super().reducer_override(value)


def _mapped(file: Path, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.memmap(file, dtype, "r", shape=shape))


def _start(pickled: bytes) -> None:
    global _dataset
    _dataset = pickle.loads(pickled)
    cv2.setNumThreads(0)
    # A terminal or a scheduler signals every process, and the run still needs its batches while it stops and saves.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def _write(indices: NDArray[np.int64], file: Path) -> Path:
    with file.open("wb") as stream:
        pickle.dump(_dataset.take(indices), stream, protocol=5)
    return file


def _read(file: Path) -> Any:
    with file.open("rb") as stream:
        return pickle.load(stream)
