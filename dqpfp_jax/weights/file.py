"""`weights.safetensors`: a network's variables, with all that it takes to use them and to know where they came from."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import (
    LARGEST_IMAGE_SIZE,
    Network,
    OwnClasses,
    Variables,
    network_name,
    recorded_fields,
    recorded_network,
    variable_shapes,
)
from dqpfp_jax.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from dqpfp_jax.runtime.files import write_atomically
from dqpfp_jax.runtime.importing import brief_errors
from dqpfp_jax.runtime.paths import SHIPPED_WEIGHTS, UserPath, shipped_weights, user_path
from dqpfp_jax.weights import frozen, version_1
from dqpfp_jax.weights.archive import METADATA_KEY, checksum_of, pack, unpack
from dqpfp_jax.weights.imagenet import checkpoints_of
from dqpfp_jax.weights.matching import require_match
from dqpfp_jax.weights.terms import terms_of

WEIGHTS_FILE = "weights.safetensors"  # in a run's directory
BEST_FILE, LATEST_FILE = "best.safetensors", "latest.safetensors"
STARTER = Path(__file__).with_name("starter.safetensors")
FORMAT_VERSION = 2
CANNOT_INTERPRET = "has metadata that this version cannot interpret"

Training = Mapping[str, Any]  # JSON: docs/prediction.md lists its keys


@dataclasses.dataclass(frozen=True)
class Weights:
    """A trained network and the record of where it came from. `load_weights` returns one.

    Attributes:
        network: The Flax module.
        variables: Its variables, such as "params" and "batch_stats".
        image_size: The side of the network's square input.
        training: The record of the run that produced these weights.
        ancestry: The records of the weights that this run started from, the most recent first.
        terms: The terms of use. Exports and fine-tuned weights inherit them.
        credit: The authors of the training data, which are inherited in the same way.
    """

    network: Network
    variables: Variables
    image_size: int
    training: Training = dataclasses.field(default_factory=dict)
    ancestry: Sequence[Training] = ()
    terms: Sequence[str] = ()
    credit: Sequence[str] = ()

    @functools.cached_property
    def digest(self) -> str:
        """The same for the same variables, whatever file holds them."""
        return _digest(self.variables)

    @property
    def history(self) -> list[Training]:
        return [self.training, *self.ancestry]

    @property
    def on_generated_scenes(self) -> bool:
        return any(dataset.get("generated") for dataset in self.training.get("datasets", ()))

    @property
    def takes_either_polarity(self) -> bool:
        """Whether training inverted the depth half of the time, so that it does not matter which way depth runs."""
        return self.training.get("config", {}).get("degrade", {}).get("inversion") == 0.5

    @property
    def takes_no_depth(self) -> bool:
        """Whether these weights or their ancestors were trained on flat depth too, which stands for none."""
        return any(each.get("config", {}).get("degrade", {}).get("none") for each in self.history)

    @property
    def progress(self) -> str:
        return progress_of(self.training)


def progress_of(training: Training) -> str:
    """Which of a run's saves it made. That is empty for the result of a finished run."""
    if (kept := training.get("kept", "final")) == "final":
        return ""
    return f"the {kept} save so far, of step {training.get('step')} of {training.get('steps')}"


def describe(weights: Weights) -> dict[str, Any]:
    """All but the variables, as JSON. Exports carry it too."""
    terms, credit = terms_of(weights.history, checkpoints_of(weights.network).values())
    return {
        "format_version": FORMAT_VERSION,
        "network": network_name(type(weights.network)),
        "model": recorded_fields(weights.network),
        "preprocessing": _preprocessing(weights.image_size),
        "terms": list(dict.fromkeys([*weights.terms, *terms])),
        "credit": list(dict.fromkeys([*weights.credit, *credit])),
        "training": weights.training,
        "ancestry": list(weights.ancestry),
    }


def from_description(
    description: Mapping[str, Any], variables: Variables, label: str, network: OwnClasses = None
) -> Weights:
    """The inverse of `describe`, for any released format."""
    records = _records(description, label)
    try:
        built = recorded_network(description["network"], description["model"], network, label)
        image_size = description["preprocessing"]["image_size"]
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{label} {CANNOT_INTERPRET}: {error}") from error
    if type(image_size) is not int or not 0 < image_size <= LARGEST_IMAGE_SIZE:
        raise InputError(f"{label} {CANNOT_INTERPRET}: its image size is {image_size!r}")
    if description["preprocessing"] != _preprocessing(image_size):
        raise InputError(f"{label} needs preprocessing that this version does not have: {description['preprocessing']}")
    return Weights(built, variables, image_size, **records)


def _records(description: Mapping[str, Any], label: str) -> dict[str, Any]:
    """The fields of `Weights` that tell where they came from."""
    try:
        _require_records([description["training"], *description.get("ancestry", ())])
        if description["format_version"] == 1:
            description = version_1.upgraded(description)
        sentences = {key: tuple(map(str, description[key])) for key in ("terms", "credit")}
        return {"training": description["training"], "ancestry": tuple(description["ancestry"]), **sentences}
    except (KeyError, TypeError) as error:
        raise InputError(f"{label} {CANNOT_INTERPRET}: {error}") from error


def _require_records(history: Sequence[Any]) -> None:
    kinds = {"datasets": list, "rooms": list, "config": dict, "pretrained": dict, "picture_hashes": str, "code": list}
    for training in history:
        if not (
            isinstance(training, dict)
            and all(isinstance(training.get(key, kind()), kind) for key, kind in kinds.items())
            and all(isinstance(training.get("config", {}).get(group, {}), dict) for group in ("data", "degrade"))
            and all(
                isinstance(each, dict) and isinstance(each["name"], str)
                for each in (*training.get("datasets", ()), *training.get("rooms", ()))
            )
        ):
            raise TypeError("a record of its training is malformed")


def _preprocessing(image_size: int) -> dict[str, Any]:
    return {
        "image_size": image_size,
        "rgb_mean": list(IMAGENET_MEAN),
        "rgb_std": list(IMAGENET_STD),
        "depth": "0..1 per picture",
        "near": "high",
    }


def encode_weights(weights: Weights, *, float16: bool = False) -> bytes:
    omitted, stored = frozen.without_published(weights.network, weights.variables, weights.history)
    arrays = {key: np.asarray(array) for key, array in flatten_dict(stored, sep="/").items()}
    description = describe(weights) | ({"omitted": omitted} if omitted else {})
    return pack({key: _halved(array) for key, array in arrays.items()} if float16 else arrays, description)


def save_weights(path: UserPath, weights: Weights, *, float16: bool = False) -> None:
    """Writes a weights file. `float16` halves its size, and loading converts it back to float32."""
    write_atomically(user_path(path), encode_weights(weights, float16=float16), durable=True)


def _halved(array: np.ndarray) -> np.ndarray:
    """Kernels are nearly all of the size. Vectors stay, since a BatchNorm's variance can leave float16's range."""
    is_kernel_in_range = (
        array.ndim > 1 and array.dtype == np.float32 and np.abs(array).max() <= np.finfo(np.float16).max
    )
    return array.astype(np.float16) if is_kernel_in_range else array


def load_weights(path: UserPath = STARTER, *, network: OwnClasses = None, check_fit: bool = True) -> Weights:
    """Reads a weights file.

    Args:
        path: "starter", "large", a weights file or the directory of a run.
        network: The class of your own network or backbone, if the weights need one. It can also be a string such as
            "module:Class", or a list of classes.
        check_fit: Whether to check the variables against the network, which takes most of the loading time.
    """
    file, variables, description = _read(path)
    weights = from_description(description, variables, str(file), network)
    if description.get("omitted"):
        with brief_errors(f"{file} {CANNOT_INTERPRET}"):
            restored = frozen.with_published(weights.network, weights.variables, weights.image_size)
        weights = dataclasses.replace(weights, variables=restored)
    if check_fit:
        require_fit(weights, str(file))
    return weights


def read_variables(path: UserPath, network: OwnClasses = None) -> Variables:
    """Whatever network they are of. Only a backbone that the file leaves out can need `network`."""
    _, variables, description = _read(path)
    return load_weights(path, network=network, check_fit=False).variables if description.get("omitted") else variables


def read_bequest(path: UserPath) -> dict[str, Any]:
    """The `ancestry`, `terms` and `credit` of weights that are trained from these."""
    file, variables, description = _read(path)
    records = _records(description, str(file))
    ancestry = [{**records["training"], "weights": _digest(variables)}, *records["ancestry"]]
    return {"ancestry": ancestry, "terms": records["terms"], "credit": records["credit"]}


def _read(path: UserPath) -> tuple[epath.Path, Variables, dict[str, Any]]:
    file = weights_file(path)
    if file.suffix in (".pt", ".pth"):
        raise InputError(f"{file} is for PyTorch. Convert it first, with dqpfp export --to jax.")
    if not file.exists():
        if file.name == WEIGHTS_FILE and (file.parent / "config.json").exists():
            raise InputError(
                f"the run in {file.parent} has not finished, and has saved no weights. Its training command resumes it."
            )
        raise InputError(f"{file} does not exist. Name a weights file, a run, {' or '.join(SHIPPED_WEIGHTS)}.")
    arrays, description = unpack(file, newest_version=FORMAT_VERSION)
    if description["format_version"] == 1:
        version_1.refuse_blanks(arrays, str(file))
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(f"{file} holds NaN or infinity, so it would give no usable map")
    widened = {key: array.astype(np.float32) if array.dtype.kind == "f" else array for key, array in arrays.items()}
    return file, unflatten_dict(widened, sep="/"), description


def _digest(variables: Variables) -> str:
    return checksum_of(flatten_dict(variables, sep="/"), {})[:16]


def weights_file(path: UserPath) -> epath.Path:
    """The file itself, or the shipped one for `starter` and `large`.

    A run gives its result or, until it has finished, its best save or else its latest.
    """
    file = user_path(shipped_weights(path) or path)
    if not file.is_dir():
        return file
    saves = (file / name for name in (WEIGHTS_FILE, BEST_FILE, LATEST_FILE))
    return next((save for save in saves if save.exists()), file / WEIGHTS_FILE)


def require_fit(weights: Weights, label: str) -> None:
    """Names the variables that the network lacks, needs, or has in another shape."""
    with brief_errors(f"{label} {CANNOT_INTERPRET}"):
        shapes = flatten_dict(variable_shapes(weights.network, weights.image_size), sep="/")
    require_match(flatten_dict(weights.variables, sep="/"), shapes, f"{label} does not fit its own network")


def holds_weights(path: UserPath) -> bool:
    """Whether this is a run's directory or a weights file, as opposed to another framework's."""
    if not (file := weights_file(path)).exists():
        return file.name == WEIGHTS_FILE
    with file.open("rb") as stream:
        return f'{{"__metadata__":{{"{METADATA_KEY}"'.encode() in stream.read(64)
