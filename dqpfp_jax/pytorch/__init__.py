"""Both networks in stock PyTorch. These need no JAX; `convert` and `parity` join the two sides."""

import importlib.util

from dqpfp_jax.errors import InputError

if importlib.util.find_spec("torch") is None:
    raise InputError(
        'PyTorch is not installed. Add the `torch` extra: pip install ".[torch]" in the project\'s folder,'
        " or put EXTRAS=torch before ./run."
    )

from dqpfp_jax.pytorch.backbones import Backbone
from dqpfp_jax.pytorch.cfdnet import CFDNet
from dqpfp_jax.pytorch.dqpfpnet import DQPFPNet

__all__ = ["Backbone", "CFDNet", "DQPFPNet"]
