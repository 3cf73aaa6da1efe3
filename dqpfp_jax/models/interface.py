"""What every network is given and gives back, so that nothing downstream asks which one it has."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
from flax import linen as nn
from flax import struct
from flax.core import FrozenDict
from jax import Array

from dqpfp_jax.ops.precision import at_least_float32
from dqpfp_jax.ops.remat import recomputed
from dqpfp_jax.ops.resize import resize


class Output(NamedTuple):
    """What a network returns.

    Attributes:
        logits: The saliency logits [N, H, W], at the input's size and in at least float32.
        side_logits: More maps of that shape, for deep supervision. Evaluation ignores them.
        gates: Arrays that show how the network used the depth. Reports plot "alpha" and "beta".
    """

    logits: Array
    side_logits: tuple[Array, ...] = ()
    gates: Mapping[str, Array] = FrozenDict()


def logit_map(logits: Array, picture: Array) -> Array:
    """A head's [N, h, w, 1] as `Output` holds it. Logits are resized, and the sigmoid comes last."""
    return resize(at_least_float32(logits), picture.shape[1:3])[..., 0]


@dataclasses.dataclass(frozen=True)
class Execution:
    """How a pass is run. None of it belongs to the weights."""

    axis_name: str | None = None  # the mapped axis that the batch is split over
    sync_batch_norm: bool = True  # take statistics over that axis too
    remat: bool = False  # recompute blocks in the backward pass instead of keeping their activations


class Mode(struct.PyTreeNode):
    """What the layers of one pass share."""

    train: bool = struct.field(pytree_node=False)
    execution: Execution = struct.field(pytree_node=False, default=Execution())
    seed: Array | None = None  # two uint32 words, from which each RReLU derives its own

    @classmethod
    def of(cls, network: nn.Module, train: bool, execution: Execution) -> "Mode":
        # `make_rng` alone would fall back to the `params` stream without a word.
        has_key = train and network.has_rng("rrelu")
        return cls(train, execution, jax.random.bits(network.make_rng("rrelu"), (2,), "uint32") if has_key else None)

    def run(self, block: nn.Module, *inputs: Any) -> Any:
        """`block(*inputs, mode)`, as a unit of rematerialisation."""
        return recomputed(block, *inputs, self) if self.train and self.execution.remat else block(*inputs, self)
