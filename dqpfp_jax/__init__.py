"""RGB-D salient object detection in JAX and Flax."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dqpfp_jax.models.cfdnet import CFDNet
    from dqpfp_jax.models.dqpfpnet import DQPFPNet
    from dqpfp_jax.predict import Predictor
    from dqpfp_jax.training.run import train

__all__ = ["CFDNet", "DQPFPNet", "Predictor", "train"]

# Imported on first use, so that scoring maps loads no JAX and predicting loads no Orbax.
_HOMES = {"CFDNet": "models.cfdnet", "DQPFPNet": "models.dqpfpnet", "Predictor": "predict", "train": "training.run"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
