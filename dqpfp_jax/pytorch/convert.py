"""Variables to state dicts and back, by one rule: `blocks_1/expand/conv/kernel` is `blocks.1.expand.conv.weight`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from flax.traverse_util import flatten_dict, unflatten_dict
from torch import Tensor, nn

from dqpfp_jax import pytorch, recipes
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import Network, Variables, architecture, variable_shapes
from dqpfp_jax.settings import network_of
from dqpfp_jax.weights.matching import require_match
from dqpfp_jax.weights.torch_layout import LEAF_NAMES, from_torch_layout, to_torch_layout

COUNTER = "num_batches_tracked"  # PyTorch's alone, and without effect while BatchNorm has a momentum


def torch_name(path: Sequence[str]) -> str:
    """What the twin calls the Linen module at `path`."""
    return re.sub(r"_(\d)", r".\1", ".".join(path))


def linen_path(name: str) -> tuple[str, ...]:
    return tuple(re.sub(r"\.(\d)", r"_\1", name).split("."))


def _torch_key(path: Sequence[str]) -> str:
    _collection, *module, leaf = path
    return f"{torch_name(module)}.{LEAF_NAMES[leaf]}"


def torch_arrays(variables: Variables) -> dict[str, np.ndarray]:
    """Any collections of variables or their gradients, under the twin's keys and in its layout."""
    return {_torch_key(path): to_torch_layout(np.asarray(array)) for path, array in flatten_dict(variables).items()}


def twin_arguments(network: Network) -> dict[str, Any]:
    """What the twin's constructor takes to match `network`. An ablation that it cannot hold is refused."""
    full = architecture(type(network)())
    changes = {name: value for name, value in architecture(network).items() if value != full[name]}
    if unheld := [f"model.{name}={value}" for name, value in changes.items() if name != "activation"]:
        names = [name for name in recipes.ABLATIONS if network_of(recipes.recipe(name)) == network]
        raise InputError(
            f"the PyTorch twin cannot hold the ablation {' '.join(names[:1])}".rstrip()
            + f" ({', '.join(unheld)}). It has the two full networks, and a choice of activation."
        )
    return changes


def fresh_twin(network: Network) -> nn.Module:
    return getattr(pytorch, type(network).__name__)(**twin_arguments(network))


def to_twin(network: Network, variables: Variables) -> nn.Module:
    """The twin, holding a copy of `variables`, in evaluation mode."""
    twin = fresh_twin(network)
    arrays = torch_arrays(variables)
    require_match(arrays, _without_counters(twin.state_dict()), f"these are not a {type(network).__name__}'s variables")
    twin.load_state_dict(twin.state_dict() | {key: torch.tensor(array) for key, array in arrays.items()})
    return twin.eval()


def from_state_dict(network: Network, state: Mapping[str, Tensor], source: str = "the state dict") -> Variables:
    """A float32 copy of the twin's state, as the variables of `network`."""
    with torch.device("meta"):
        expected = _without_counters(fresh_twin(network).state_dict())
    require_match(_without_counters(state), expected, f"{source} does not fit {type(network).__name__}")
    tensors = {path: state[_torch_key(path)].detach().cpu().float() for path in flatten_dict(variable_shapes(network))}
    return unflatten_dict({path: from_torch_layout(tensor.numpy().copy()) for path, tensor in tensors.items()})


def _without_counters(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key: tensor for key, tensor in state.items() if not key.endswith(f".{COUNTER}")}
