"""A built-in network's variables to its twin, and back. `pairs.Pair` does the same for any network and twin."""

from collections.abc import Mapping

from torch import Tensor, nn

from dqpfp_jax.models.contract import USUAL_SIZE, Network, Variables
from dqpfp_jax.pytorch.pairs import Pair


def to_twin(network: Network, variables: Variables) -> nn.Module:
    """Returns the PyTorch twin of `network` in evaluation mode, with a copy of `variables`."""
    return Pair(network, USUAL_SIZE).to_twin(variables)


def from_state_dict(network: Network, state: Mapping[str, Tensor], source: str = "the state dict") -> Variables:
    """Converts a state dict of the PyTorch twin to float32 variables for `network`."""
    return Pair(network, USUAL_SIZE).from_state_dict(state, source)
