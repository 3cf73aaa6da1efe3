"""ResNets without their classifier, with the stride on the 3 x 3 convolutions as torchvision has it."""

from collections.abc import Sequence
from typing import ClassVar

from flax import linen as nn
from jax import Array

from dqpfp_jax.models.backbones.contract import IMAGENET_TERMS, LEVELS, Backbone, Checkpoint
from dqpfp_jax.models.interface import Execution, Mode
from dqpfp_jax.models.layers import ConvBN


class BasicBlock(nn.Module):
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        y = ConvBN(self.features, 3, "relu", self.stride, name="first")(x, mode)
        y = ConvBN(self.features, 3, name="second")(y, mode)
        if x.shape != y.shape:
            x = ConvBN(self.features, stride=self.stride, name="shortcut")(x, mode)
        return nn.relu(x + y)


class Bottleneck(nn.Module):
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        y = ConvBN(self.features // 4, 1, "relu", name="reduce")(x, mode)
        y = ConvBN(self.features // 4, 3, "relu", self.stride, name="spatial")(y, mode)
        y = ConvBN(self.features, name="expand")(y, mode)
        if x.shape != y.shape:
            x = ConvBN(self.features, stride=self.stride, name="shortcut")(x, mode)
        return nn.relu(x + y)


def _timm_names(blocks: Sequence[int], convolutions: Sequence[str]) -> dict[str, str]:
    names = {"stem/conv": "conv1", "stem/bn": "bn1"}
    for layer, count in enumerate(blocks):
        for index in range(count):
            ours, theirs = f"layers_{layer}_{index}", f"layer{layer + 1}.{index}"
            for number, part in enumerate(("conv", "bn")):
                names[f"{ours}/shortcut/{part}"] = f"{theirs}.downsample.{number}"
                for place, name in enumerate(convolutions, start=1):
                    names[f"{ours}/{name}/{part}"] = f"{theirs}.{part}{place}"
    return names


class ResNet(Backbone):
    block: ClassVar[type[BasicBlock | Bottleneck]]
    blocks: ClassVar[tuple[int, ...]]  # on levels 2 to 5
    strides = (2, 4, 8, 16, 32)

    def setup(self) -> None:
        self.stem = ConvBN(self.channels[0], 7, "relu", stride=2)
        self.layers = [
            [self.block(features, 2 if layer and not index else 1) for index in range(count)]
            for layer, (features, count) in enumerate(zip(self.channels[1:], self.blocks, strict=True))
        ]

    def __call__(self, x: Array, *, train: bool, execution: Execution = Execution()) -> list[Array]:
        return [x := self.level(x, index, train=train, execution=execution) for index in range(LEVELS)]

    def level(self, x: Array, index: int, *, train: bool, execution: Execution = Execution()) -> Array:
        mode = Mode(train, execution)
        if index == 0:
            return self.stem(x, mode)
        if index == 1:
            x = nn.max_pool(x, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
        for block in self.layers[index - 1]:
            x = mode.run(block, x)
        return x


class ResNet18(ResNet):
    block = BasicBlock
    blocks = (2, 2, 2, 2)
    channels = (64, 64, 128, 256, 512)
    checkpoint = Checkpoint(
        "timm/resnet18.tv_in1k",
        "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
        IMAGENET_TERMS,
        _timm_names(blocks, ("first", "second")),
    )


class ResNet50(ResNet):
    block = Bottleneck
    blocks = (3, 4, 6, 3)
    channels = (64, 256, 512, 1024, 2048)
    checkpoint = Checkpoint(
        "timm/resnet50.tv_in1k",
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
        IMAGENET_TERMS,
        _timm_names(blocks, ("reduce", "spatial", "expand")),
    )
