"""What a backbone states about itself. docs/backbones.md shows how to write one."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import ClassVar, NamedTuple

from flax import linen as nn

LEVELS = 5
IMAGENET_TERMS = "Research only: they descend from ImageNet weights, and ImageNet's terms are non-commercial."


class Checkpoint(NamedTuple):
    """Pretrained weights on the Hugging Face hub, as a PyTorch state dict like those that timm publishes.

    Attributes:
        repository: The repository's name.
        digest: The SHA-256 of its `model.safetensors`.
        terms: A sentence with the terms that apply to weights trained from it.
        names: Maps your modules' paths to PyTorch's. If a path is not listed, `blocks_1/norm` becomes `blocks.1.norm`.
        module: The submodule that the weights are for, if not the whole backbone. `names` are relative to it.
    """

    repository: str
    digest: str
    terms: str
    names: Mapping[str, str] = MappingProxyType({})
    module: str = ""


class Backbone(nn.Module):
    """The base class of backbones, which turn an image into five feature maps, from fine to coarse.

    A subclass declares `channels` and `strides`, and defines `__call__(x, *, train)`. That takes [N, H, W, 3] and
    returns five arrays [N, H / stride, W / stride, channels], whose sizes may be rounded up or down.

    It can also define `level(x, index, *, train)`, which computes one level from the previous one, or the first level
    from the image. DQPFPNet then adds depth between the levels. Both methods get `execution` if they accept it.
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
