"""The two networks by name, and their variables before training."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from dqpfp_jax.models.cfdnet import CFDNet
from dqpfp_jax.models.dqpfpnet import DQPFPNet

Network = DQPFPNet | CFDNet
Variables = dict[str, Any]  # Flax's nested "params" and "batch_stats"

NETWORKS: dict[str, type[Network]] = {"DQPFPNet": DQPFPNet, "CFDNet": CFDNet}


def architecture(network: Network) -> dict[str, Any]:
    """The fields that build this network again."""
    fields = (field.name for field in dataclasses.fields(network))
    return {name: getattr(network, name) for name in fields if name not in ("name", "parent")}


def _init(network: Network, key: jax.Array) -> Variables:
    return dict(
        network.init(key, jnp.zeros((1, 32, 32, 3), "float32"), jnp.zeros((1, 32, 32, 1), "float32"), train=False)
    )


def variable_shapes(network: Network) -> Variables:
    return jax.jit(_init, static_argnums=0).eval_shape(network, jax.eval_shape(jax.random.key, 0))


def random_variables(network: Network, seed: int) -> Variables:
    """Fresh variables as NumPy arrays, with the backbones untrained too."""
    # This runs once, so optimising it would take longer than it saves.
    init = jax.jit(_init, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0})
    return jax.device_get(init(network, jax.random.key(seed)))
