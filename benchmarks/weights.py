"""The weights that the rows run."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import torch

from dqpfp_jax import recipes
from dqpfp_jax.config.building import network_of
from dqpfp_jax.parity.inputs import lifelike_variables
from dqpfp_jax.pytorch.convert import to_twin
from dqpfp_jax.weights import Weights, load_weights, save_weights


def write(folder: Path, size: int) -> Iterator[tuple[Path, Path]]:
    """Our file and the twin's. Their statistics are calibrated, or every map would be one grey and any two agree."""
    config = recipes.override(recipes.dqpfp(), {"image_size": size, "pretrained": "none"})
    network = network_of(config)
    variables = lifelike_variables(network, config)
    ours, twins = folder / "weights.safetensors", folder / "twin.pt"
    save_weights(ours, Weights(network, variables, size))
    torch.save(to_twin(network, variables).state_dict(), twins)
    yield ours, twins


def write_starter(folder: Path, size: int) -> Iterator[Path]:
    save_weights(file := folder / "starter.safetensors", dataclasses.replace(load_weights(), image_size=size))
    yield file
