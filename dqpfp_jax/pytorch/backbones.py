"""The built-in backbones, and DQPFPNet's depth backbone."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import ClassVar, Self

from torch import Tensor, nn
from torch.nn import functional as F

from dqpfp_jax.errors import InputError
from dqpfp_jax.pytorch.layers import Activation, ConvBN
from dqpfp_jax.pytorch.vit import PATCH, WIDTH, ViT

Stage = tuple[int, int, int, int]  # expansion, channels, blocks, stride


class Backbone(nn.Module):
    """`forward` gives five feature maps. With a method `level(x, index)`, DQPFPNet fuses depth between them."""

    channels: ClassVar[tuple[int, ...]]
    pretrained: ClassVar[str] = ""  # the submodule that a checkpoint fills, or the whole backbone
    frozen = False

    def freeze(self) -> Self:
        self.frozen = True
        self.get_submodule(self.pretrained).requires_grad_(False)
        return self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen:
            nn.Module.train(self.get_submodule(self.pretrained), False)
        return self


class InvertedResidual(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, expansion: int, stride: int, dilation: int, activation: Activation
    ) -> None:
        super().__init__()
        wide = inputs * expansion
        self.expand = ConvBN(inputs, wide, 1, activation) if expansion > 1 else nn.Identity()
        self.depthwise = ConvBN(wide, wide, 3, activation, stride=stride, dilation=dilation, groups=wide)
        self.project = ConvBN(wide, outputs, 1)
        self.is_residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = self.project(self.depthwise(self.expand(x)))
        return x + y if self.is_residual else y


def _level(inputs: int, stages: Sequence[Stage], activation: Activation, dilation: int = 1) -> nn.Module:
    """`dilation` stands in for a stride that the first block gave up, so it starts at the second."""
    blocks = nn.Sequential()
    for expansion, channels, count, first_stride in stages:
        for stride in [first_stride] + [1] * (count - 1):
            blocks.append(InvertedResidual(inputs, channels, expansion, stride, dilation if blocks else 1, activation))
            inputs = channels
    return nn.Sequential(OrderedDict(blocks=blocks))


class MobileNetV2(Backbone):
    """At output stride 16."""

    channels = (16, 24, 32, 96, 320)

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvBN(3, 32, 3, nn.ReLU6, stride=2)
        self.levels = nn.ModuleList(
            [
                _level(32, [(1, 16, 1, 1)], nn.ReLU6),
                _level(16, [(6, 24, 2, 2)], nn.ReLU6),
                _level(24, [(6, 32, 3, 2)], nn.ReLU6),
                _level(32, [(6, 64, 4, 2), (6, 96, 3, 1)], nn.ReLU6),
                _level(96, [(6, 160, 3, 1), (6, 320, 1, 1)], nn.ReLU6, dilation=2),
            ]
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := self.level(x, index) for index in range(5)]

    def level(self, x: Tensor, index: int) -> Tensor:
        return self.levels[index](x if index else self.stem(x))


class DepthBackbone(nn.Module):
    channels = (16, 24, 32, 96, 320)

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            [
                _level(1, [(3, 16, 1, 2)], nn.ReLU),
                _level(16, [(3, 24, 3, 2)], nn.ReLU),
                _level(24, [(3, 32, 7, 2)], nn.ReLU),
                _level(32, [(2, 96, 3, 2)], nn.ReLU),
                _level(96, [(2, 320, 1, 1)], nn.ReLU),
            ]
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := level(x) for level in self.levels]


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first = ConvBN(inputs, outputs, 3, nn.ReLU, stride=stride)
        self.second = ConvBN(outputs, outputs, 3)
        self.shortcut = nn.Identity() if inputs == outputs else ConvBN(inputs, outputs, 1, stride=stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(self.first(x)) + self.shortcut(x))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.reduce = ConvBN(inputs, outputs // 4, 1, nn.ReLU)
        self.spatial = ConvBN(outputs // 4, outputs // 4, 3, nn.ReLU, stride=stride)
        self.expand = ConvBN(outputs // 4, outputs, 1)
        self.shortcut = nn.Identity() if inputs == outputs else ConvBN(inputs, outputs, 1, stride=stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.expand(self.spatial(self.reduce(x))) + self.shortcut(x))


class ResNet(Backbone):
    def __init__(self, block: type[BasicBlock | Bottleneck], counts: Sequence[int]) -> None:
        super().__init__()
        self.stem = ConvBN(3, 64, 7, nn.ReLU, stride=2)
        self.layers = nn.ModuleList(
            nn.Sequential(block(inputs, outputs, stride), *(block(outputs, outputs) for _ in range(count - 1)))
            for (inputs, outputs), count, stride in zip(pairwise(self.channels), counts, (1, 2, 2, 2), strict=True)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := self.level(x, index) for index in range(5)]

    def level(self, x: Tensor, index: int) -> Tensor:
        if index == 0:
            return self.stem(x)
        return self.layers[index - 1](F.max_pool2d(x, 3, stride=2, padding=1) if index == 1 else x)


class ResNet18(ResNet):
    channels = (64, 64, 128, 256, 512)

    def __init__(self) -> None:
        super().__init__(BasicBlock, (2, 2, 2, 2))


class ResNet50(ResNet):
    channels = (64, 256, 512, 1024, 2048)

    def __init__(self) -> None:
        super().__init__(Bottleneck, (3, 4, 6, 3))


class DINOv2Small(Backbone):
    channels = (16, 24, 32, WIDTH, WIDTH)
    pretrained = "vit"

    def __init__(self) -> None:
        super().__init__()
        self.vit = ViT()
        self.stem = nn.ModuleList(
            nn.Sequential(ConvBN(inputs, outputs, 3, nn.ReLU, stride=2), ConvBN(outputs, outputs, 3, nn.ReLU))
            for inputs, outputs in pairwise((3, *self.channels[:3]))
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        coarse = self.vit(F.interpolate(x, [PATCH * math.ceil(side / 16) for side in x.shape[2:]], mode="bilinear"))
        return [x := level(x) for level in self.stem] + coarse


BACKBONES: dict[str, type[Backbone]] = {
    "mobilenetv2": MobileNetV2,
    "resnet18": ResNet18,
    "resnet50": ResNet50,
    "dinov2_small": DINOv2Small,
}


def build_backbone(given: str | type[Backbone], frozen: bool) -> Backbone:
    kind = BACKBONES.get(given) if isinstance(given, str) else given
    if not (isinstance(kind, type) and issubclass(kind, Backbone)):
        raise InputError(
            f"The PyTorch twin has no backbone {getattr(given, '__name__', given)}. It takes one of"
            f" {', '.join(BACKBONES)}, or a subclass of dqpfp_jax.pytorch.Backbone."
        )
    return kind().freeze() if frozen else kind()


def level_by_level(backbone: Backbone, picture: Tensor) -> Callable[[Tensor, int], Tensor]:
    """A backbone that is frozen, or cannot run a level at a time, sees the picture alone."""
    if callable(level := getattr(backbone, "level", None)) and not backbone.frozen:
        return level
    features = backbone(picture)
    return lambda _, index: features[index]
