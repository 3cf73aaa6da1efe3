"""RGB-D salient object detection in JAX and Flax.

Everything is imported on first use, so that scoring maps loads no JAX and predicting loads no Orbax.
"""

import importlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from dqpfp_jax.io.cameras import Camera
    from dqpfp_jax.models.cfdnet import CFDNet
    from dqpfp_jax.models.dqpfpnet import DQPFPNet
    from dqpfp_jax.models.interface import Output
    from dqpfp_jax.predict import Predictor

__all__ = ["CFDNet", "Camera", "DQPFPNet", "Output", "Predictor", "train"]

_HOMES = {
    "CFDNet": "models.cfdnet",
    "Camera": "io.cameras",
    "DQPFPNet": "models.dqpfpnet",
    "Output": "models.interface",
    "Predictor": "predict",
}


def train(
    config: "ConfigDict",
    workdir: str | os.PathLike | None = None,
    *,
    callback: Callable[[dict[str, Any]], object] | None = None,
) -> dict[str, Any]:
    """Trains a network, or resumes an unfinished run, and then scores each test set.

    Args:
        config: A config from `recipes.recipe`, with your changes.
        workdir: The folder for checkpoints, logs and weights. By default it is a folder in `runs/`.
        callback: Called after each step, with the record that goes into `metrics.jsonl`.

    Returns:
        The content of `results.json`. The scores are under `"test"`.
    """
    from dqpfp_jax.training.run import run_training

    return run_training(config, workdir, callback)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
