"""The twin on a stream of frames, in each of the ways that keep a machine busy.

threads    a frame at a time on each core, in one process
processes  the same, with a process for each core
batches    all cores on one batch, while threads read the next frames and enlarge the last maps
"""

import functools
import itertools
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peer.prediction import GPU_BATCH, TwinPredictor, keep_to_one_core, probabilities

CPU_BATCH = 4

Frame = tuple[np.ndarray, np.ndarray]


def maps(
    frame: Frame, count: int, arrangement: str, state_dict: Path, size: int, setting: str, device: str
) -> Iterator[np.ndarray]:
    """The last map of every `count` frames."""
    twin, frames = (state_dict, size, setting, device), [frame] * count
    if arrangement == "batches":
        return _in_batches(frames, twin, CPU_BATCH if device == "cpu" else GPU_BATCH)
    return _singly(frames, twin, arrangement)


def _singly(frames: list[Frame], twin: tuple[Path, int, str, str], arrangement: str) -> Iterator[np.ndarray]:
    _map_of(twin, frames[0])  # alone, since it may compile
    cores, spawning = os.cpu_count(), multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(cores) if arrangement == "threads" else ProcessPoolExecutor(cores, spawning) as pool:
        while True:
            yield list(pool.map(functools.partial(_map_of, twin), frames))[-1]


def _in_batches(frames: list[Frame], twin: tuple[Path, int, str, str], batch_size: int) -> Iterator[np.ndarray]:
    predictor = TwinPredictor(*twin, batch_size)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while True:
            read, enlarged = pool.map(lambda frame: predictor.read(*frame), frames), []
            while batch := list(itertools.islice(read, batch_size)):
                enlarged += [pool.map(probabilities, predictor.logits(*predictor.tensors(batch)), batch)]
            yield list(itertools.chain(*enlarged))[-1]


def _map_of(twin: tuple[Any, ...], frame: Frame) -> np.ndarray:
    return _predictor(twin)(*frame)


@functools.cache
def _predictor(twin: tuple[Any, ...]) -> TwinPredictor:
    keep_to_one_core()
    return TwinPredictor(*twin)
