"""`weights.safetensors`: a network's variables, with all that it takes to use them."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict

from dqpfp_jax.errors import InputError
from dqpfp_jax.files import write_atomically
from dqpfp_jax.models.networks import NETWORKS, Network, Variables, architecture, variable_shapes
from dqpfp_jax.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from dqpfp_jax.weights.matching import require_match

WEIGHTS_FILE = "weights.safetensors"  # in a run's directory
STARTER = Path(__file__).with_name("starter.safetensors")
FORMAT_VERSION = 1
METADATA_KEY = "dqpfp_jax"  # one key, since safetensors writes several in a random order
CANNOT_FOLLOW = "has a description that this version cannot follow"


@dataclasses.dataclass(frozen=True)
class Weights:
    network: Network
    variables: Variables
    image_size: int
    training: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # the datasets and recipe, as JSON

    @property
    def on_generated_scenes(self) -> bool:
        return any(dataset.get("generated") for dataset in self.training.get("datasets", ()))

    @property
    def takes_either_polarity(self) -> bool:
        """Whether training inverted the depth half of the time, so that it does not matter which way depth runs."""
        return self.training.get("config", {}).get("degrade", {}).get("inversion") == 0.5


def _preprocessing(image_size: int) -> dict[str, Any]:
    return {
        "image_size": image_size,
        "rgb_mean": list(IMAGENET_MEAN),
        "rgb_std": list(IMAGENET_STD),
        "depth": "0..1 per picture",
        "near": "high",
    }


def save_weights(path: str | os.PathLike, weights: Weights, *, float16: bool = False) -> None:
    """`float16` halves the file. Loading gives float32 again."""
    description = {
        "format_version": FORMAT_VERSION,
        "network": type(weights.network).__name__,
        "model": architecture(weights.network),
        "preprocessing": _preprocessing(weights.image_size),
        "training": weights.training,
    }
    arrays = {key: np.ascontiguousarray(array) for key, array in flatten_dict(weights.variables, sep="/").items()}
    if float16:
        arrays = {key: _halved(array) for key, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(description)}))


def _halved(array: np.ndarray) -> np.ndarray:
    """Kernels are nearly all of the size. Vectors stay, since a BatchNorm's variance can leave float16's range."""
    is_kernel_in_range = array.ndim > 1 and np.abs(array).max() <= np.finfo(np.float16).max
    return array.astype(np.float16) if is_kernel_in_range else array


def load_weights(path: str | os.PathLike = STARTER, *, check_fit: bool = True) -> Weights:
    """Reads a weights file, or the one in a run's directory. `check_fit` takes most of the time."""
    file = _located(path)
    if file.suffix in (".pt", ".pth"):
        raise InputError(f"{file} is for PyTorch. Convert it first, with dqpfp export --to jax.")
    file = file / WEIGHTS_FILE if file.is_dir() else file
    if not file.exists() and (file.parent / "config.json").exists():
        raise InputError(f"the run in {file.parent} has not finished. Its training command resumes it.")
    arrays, metadata = read_safetensors(file)
    if METADATA_KEY not in metadata:
        raise InputError(f"{file} was not written by dqpfp-jax. Give the weights.safetensors of a training run.")
    try:
        description = json.loads(metadata[METADATA_KEY])
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{file} has format version {version}. Upgrade dqpfp-jax to read it.")
        network = NETWORKS[description["network"]](**description["model"])
        image_size, training = description["preprocessing"]["image_size"], description["training"]
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{file} {CANNOT_FOLLOW}: {error}") from error
    if description["preprocessing"] != _preprocessing(image_size):
        raise InputError(f"{file} needs preprocessing that this version does not have: {description['preprocessing']}")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(f"{file} holds NaN or infinity, so it would give no usable map")
    variables = unflatten_dict({key: array.astype(np.float32) for key, array in arrays.items()}, sep="/")
    weights = Weights(network, variables, image_size, training)
    if check_fit:
        require_fit(weights, str(file))
    return weights


def _located(path: str | os.PathLike) -> epath.Path:
    """`starter` names the shipped weights, unless something here has that name."""
    file = epath.Path(path).expanduser()
    return epath.Path(STARTER) if path == STARTER.stem and not file.exists() else file


def require_fit(weights: Weights, label: str) -> None:
    """Names the variables that the network lacks, needs, or has in another shape."""
    try:
        shapes = flatten_dict(variable_shapes(weights.network), sep="/")
    except (KeyError, TypeError) as error:
        raise InputError(f"{label} {CANNOT_FOLLOW}: {error}") from error
    require_match(flatten_dict(weights.variables, sep="/"), shapes, f"{label} does not fit its own network")


def holds_weights(path: str | os.PathLike) -> bool:
    """Whether this is a run's directory or a weights file, as opposed to another framework's."""
    file = _located(path)
    if file.is_dir() or not file.exists():
        return file.is_dir()
    with file.open("rb") as stream:
        return f'{{"__metadata__":{{"{METADATA_KEY}"'.encode() in stream.read(64)


def read_safetensors(file: epath.Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """A file's arrays and metadata. It goes through bytes because `safe_open` cannot read from a bucket."""
    if not file.exists():
        raise InputError(f"{file} does not exist")
    content = file.read_bytes()
    try:
        arrays = safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise InputError(f"{file} is not a whole safetensors file: {error}") from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return arrays, header.get("__metadata__") or {}
