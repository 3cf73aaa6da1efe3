"""`Predictor` on one frame, and on a stream of them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dqpfp_jax.predict import Predictor
from dqpfp_jax.process import tune_process


def frames(frame: tuple[np.ndarray, np.ndarray], weights: Path) -> Iterator[np.ndarray]:
    tune_process()
    predictor = Predictor(weights)
    while True:
        yield predictor(*frame, near="low")


def stream(frame: tuple[np.ndarray, np.ndarray], count: int, weights: Path) -> Iterator[np.ndarray]:
    """The last map of every `count` frames."""
    tune_process()
    predictor = Predictor(weights)
    while True:
        yield list(predictor.stream([frame] * count, near="low"))[-1]
