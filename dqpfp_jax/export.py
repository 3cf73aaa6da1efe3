"""Weights files for other frameworks, and the way back. Both directions need the `torch` extra."""

import os
from pathlib import Path

from etils import epath

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import Network
from dqpfp_jax.pytorch.checkpoint import read_state_dict, write_state_dict
from dqpfp_jax.pytorch.convert import from_state_dict, to_twin
from dqpfp_jax.weights import Weights, load_weights, save_weights


def to_pytorch(weights: str | os.PathLike, out: str | os.PathLike) -> Weights:
    """Writes a weights file, or a run's, as the twin's state dict. Returns what it read."""
    source = epath.Path(weights).expanduser()
    source = source / "weights.safetensors" if source.is_dir() else source
    loaded = load_weights(source)
    twin = to_twin(loaded.network, loaded.variables)
    file = _destination(out, source)
    if file.suffix == ".safetensors":
        raise InputError(f"a state dict is written with torch.save, so {file} would mislead. End its name in .pt.")
    write_state_dict(file, twin)
    return loaded


def from_pytorch(state_dict: str | os.PathLike, out: str | os.PathLike, network: Network, image_size: int) -> Weights:
    """Writes the twin's state dict as a weights file. A state dict records neither its network nor its input's size."""
    source = epath.Path(state_dict).expanduser()
    variables = from_state_dict(network, read_state_dict(source), str(source))
    weights = Weights(network, variables, image_size, {"converted_from": source.name})
    save_weights(_destination(out, source), weights)
    return weights


def _destination(out: str | os.PathLike, source: epath.Path) -> epath.Path:
    file = epath.Path(out).expanduser()
    if file.is_dir():
        raise InputError(f"{file} is a folder. Name the file to write.")
    if file == source or (Path(file).exists() and Path(source).exists() and Path(file).samefile(Path(source))):
        raise InputError(f"{file} is the input. Name another file to write.")
    if file.exists():
        raise InputError(f"{file} exists already. Delete it, or name another file to write.")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file
