"""The twin's state dict, and the way back."""

import dataclasses
import json
from typing import TYPE_CHECKING, Any

from dqpfp_jax.errors import InputError
from dqpfp_jax.export.writing import checked_guard, write_encoded
from dqpfp_jax.models.contract import require_contract
from dqpfp_jax.models.networks import DQPFPNet, Network, OwnClasses, build_network, classes_in, own_classes
from dqpfp_jax.runtime.paths import UserPath, user_path
from dqpfp_jax.weights import Weights
from dqpfp_jax.weights.file import describe, encode_weights, from_description

if TYPE_CHECKING:
    from dqpfp_jax.pytorch.pairs import OwnTwin

UNRECORDED_SIZE = 256


def to_pytorch(
    weights: UserPath, out: UserPath, *, network: OwnClasses = None, twin: "OwnTwin" = None, overwrite: bool = False
) -> Weights:
    """Writes weights as a state dict for the PyTorch twin. Returns the weights that it read."""
    from dqpfp_jax.pytorch.pairs import Pair  # isort: skip, since it names the extra if PyTorch is missing
    from dqpfp_jax.export.state_dict_file import encode_state_dict

    def encode(loaded: Weights) -> bytes:
        if user_path(out).suffix == ".safetensors":
            raise InputError(
                f"a state dict is written with torch.save, so the name {out} is misleading. End it in .pt."
            )
        description = json.loads(json.dumps(describe(loaded) | {"weights": loaded.digest}))
        return encode_state_dict(Pair(loaded.network, loaded.image_size, twin).to_twin(loaded.variables), description)

    return write_encoded(encode, weights, out, network, overwrite)


def from_pytorch(
    state_dict: UserPath,
    out: UserPath,
    network: Network | OwnClasses = None,
    image_size: int | None = None,
    *,
    twin: "OwnTwin" = None,
    float16: bool = False,
    overwrite: bool = False,
) -> Weights:
    """Converts a state dict of the PyTorch twin to a weights file, and returns the weights.

    A state dict from `to_pytorch` records its network and image size. For any other, pass them. `network` is a Flax
    module, or your own class, which is then built with its recorded fields or its defaults.
    """
    from dqpfp_jax.pytorch.pairs import Pair  # isort: skip, since it names the extra if PyTorch is missing
    from dqpfp_jax.export.state_dict_file import read_state_dict, with_prefixes_of

    guard, source = checked_guard(state_dict, out, overwrite), user_path(state_dict)
    state, description = read_state_dict(source)
    weights = _without_variables(description, network, str(source))
    size = image_size or weights.image_size
    if classes_in(weights.network):
        require_contract(weights.network, size)
    pair = Pair(weights.network, size, twin)
    variables = pair.from_state_dict(with_prefixes_of(pair.keys, state), str(source))
    weights = dataclasses.replace(weights, variables=variables, image_size=size)
    if not description or description.get("weights") != weights.digest:  # PyTorch has trained them, on unknown data
        ancestry = (
            [{**weights.training, "weights": description.get("weights")}, *weights.ancestry] if description else []
        )
        weights = dataclasses.replace(weights, training={"converted_from": source.name}, ancestry=ancestry)
    guard.write(out, encode_weights(weights, float16=float16))
    return weights


def _without_variables(description: dict[str, Any] | None, network: Network | OwnClasses, label: str) -> Weights:
    if isinstance(network, Network):
        if not description:
            return Weights(network, {}, UNRECORDED_SIZE)
        return dataclasses.replace(from_description(description, {}, label, classes_in(network)), network=network)
    if description:
        return from_description(description, {}, label, network)
    return Weights(build_network(next(iter(own_classes(network).values()), DQPFPNet), {}), {}, UNRECORDED_SIZE)
