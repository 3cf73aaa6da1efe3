"""A built-in network's variables to its twin, and back. `pairs.Pair` does the same for any network and twin."""

from collections.abc import Mapping

from torch import Tensor, nn

from dqpfp_jax.models.contract import USUAL_SIZE, Network, Variables
from dqpfp_jax.pytorch.pairs import Pair


def to_twin(network: Network, variables: Variables) -> nn.Module:
    """The twin, holding a copy of `variables`, in evaluation mode."""
    return Pair(network, USUAL_SIZE).to_twin(variables)


def from_state_dict(network: Network, state: Mapping[str, Tensor], source: str = "the state dict") -> Variables:
    """A float32 copy of the twin's state, as the variables of `network`."""
    return Pair(network, USUAL_SIZE).from_state_dict(state, source)
