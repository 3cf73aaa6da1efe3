"""RGB-D salient object detection in JAX and Flax.

Everything is imported on first use, so that scoring maps loads no JAX and predicting loads no Orbax.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from dqpfp_jax.models.cfdnet import CFDNet
    from dqpfp_jax.models.dqpfpnet import DQPFPNet
    from dqpfp_jax.predict import Predictor

__all__ = ["CFDNet", "DQPFPNet", "Predictor", "train"]

_HOMES = {"CFDNet": "models.cfdnet", "DQPFPNet": "models.dqpfpnet", "Predictor": "predict"}


def train(config: "ConfigDict", workdir: str | os.PathLike | None = None) -> dict[str, Any]:
    """Trains, or resumes, then scores each test set. Returns what it writes to `results.json`."""
    from dqpfp_jax.training.run import run_training

    return run_training(config, workdir)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
