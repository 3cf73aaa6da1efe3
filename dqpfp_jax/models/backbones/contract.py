"""What a backbone states about itself. docs/backbones.md shows how to write one."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import ClassVar, NamedTuple

from flax import linen as nn

LEVELS = 5
IMAGENET_TERMS = "Research only: they descend from ImageNet weights, and ImageNet's terms are non-commercial."


class Checkpoint(NamedTuple):
    """A PyTorch state dict on the Hugging Face hub, as timm publishes them."""

    repository: str
    digest: str  # the SHA-256 of its model.safetensors
    terms: str  # a sentence about the weights that descend from it
    # Our modules' paths to theirs. For one that is not listed, `blocks_1/norm` is `blocks.1.norm`.
    names: Mapping[str, str] = MappingProxyType({})
    module: str = ""  # the submodule that it fills and that `names` start from, or the whole backbone


class Backbone(nn.Module):
    """A picture to five feature maps, from fine to coarse.

    A subclass states `channels` and `strides`, and has `__call__(x, *, train)`, which takes [N, H, W, 3] and gives
    the five [N, H / stride, W / stride, channels]. The sizes may be rounded either way.

    It may also have `level(x, index, *, train)`, which gives one level from the one before, or the first from the
    picture. DQPFPNet then fuses depth between the levels. Either method is given `execution` if it takes that.
    """

    channels: ClassVar[tuple[int, ...]] = ()
    strides: ClassVar[tuple[int, ...]] = ()
    checkpoint: ClassVar[Checkpoint | None] = None

    # The network freezes a whole backbone from outside. One whose checkpoint fills only a submodule reads this, and
    # then runs that submodule in evaluation mode and stops its gradient.
    frozen: bool = False

    @classmethod
    def checkpoint_at(cls, path: str) -> dict[str, Checkpoint]:
        """What a network's `pretrained` holds for this backbone under the name `path`."""
        return {f"{path}/{cls.checkpoint.module}".rstrip("/"): cls.checkpoint} if cls.checkpoint else {}
