"""The five levels of the two backbones, at strides 2, 4, 8, 16 and 16."""

from typing import NamedTuple

from flax import linen as nn
from jax import Array

from examples.dfmnet.layers import Activation, InvertedResidual


class Block(NamedTuple):
    expansion: int
    features: int
    stride: int = 1
    dilation: int = 1


def _stage(expansion: int, features: int, count: int, stride: int) -> tuple[Block, ...]:
    return (Block(expansion, features, stride), *[Block(expansion, features)] * (count - 1))


# MobileNetV2 after its stem, with dilation in place of its last stride.
RGB_LEVELS = (
    _stage(1, 16, 1, 1),
    _stage(6, 24, 2, 2),
    _stage(6, 32, 3, 2),
    _stage(6, 64, 4, 2) + _stage(6, 96, 3, 1),
    (Block(6, 160), Block(6, 160, dilation=2), Block(6, 160, dilation=2), Block(6, 320, dilation=2)),
)
DEPTH_LEVELS = (
    _stage(3, 16, 1, 2),
    _stage(3, 24, 3, 2),
    _stage(3, 32, 7, 2),
    _stage(2, 96, 3, 2),
    _stage(2, 320, 1, 1),
)


class Level(nn.Module):
    blocks: tuple[Block, ...]
    activation: Activation

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        for index, block in enumerate(self.blocks):
            x = InvertedResidual(*block, self.activation, name=f"block_{index}")(x, train)
        return x
