"""A frozen backbone is its publisher's checkpoint, so a weights file leaves it out, and loading fetches it again."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.contract import Network, Variables, frozen_modules, merged, split_by_module, variable_shapes
from dqpfp_jax.weights.imagenet import Unreachable, checkpoint_digests, with_imagenet_backbones


def without_published(
    network: Network, variables: Variables, history: Sequence[Mapping[str, Any]]
) -> tuple[list[str], Variables]:
    """The modules that can be left out, and the variables to store. Only the hub's very values are left out."""
    if not (modules := frozen_modules(network)):
        return [], variables
    frozen, rest = split_by_module(variables, modules, levels_above=1)
    digests = checkpoint_digests(network, "hub")
    if not (digests and any(training.get("pretrained") == digests for training in history)):
        return [], variables
    try:
        published = _published(network, variables)
    except InputError:  # Without the hub, nothing shows that they are the same.
        return [], variables
    return (list(modules), rest) if jax.tree.all(jax.tree.map(np.array_equal, frozen, published)) else ([], variables)


def with_published(network: Network, variables: Variables, image_size: int) -> Variables:
    try:
        return merged(variables, _published(network, variable_shapes(network, image_size)))
    except Unreachable as error:
        raise InputError(
            f"these weights need their backbone, {error.repository}, which the Hugging Face hub did not give"
            f" ({error.reason}). Use them once with a network connection, or copy ~/.cache/huggingface from a machine"
            " that has. The starter weights work offline."
        ) from error


def _published(network: Network, variables: Variables) -> Variables:
    """What the checkpoints hold for the frozen modules. Any other frozen variable is NaN, and so equals nothing."""
    blank = jax.tree.map(lambda leaf: np.broadcast_to(np.float32("nan"), leaf.shape), variables)
    return split_by_module(with_imagenet_backbones(network, blank), frozen_modules(network), levels_above=1)[0]
