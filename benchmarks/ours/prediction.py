"""`Predictor` on one frame."""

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
