"""MobileNetV2, DQPFPNet's depth backbone and ResNet-50."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from dqpfp_jax.pytorch.layers import Activation, ConvBN

Stage = tuple[int, int, int, int]  # expansion, channels, blocks, stride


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


class MobileNetV2(nn.Module):
    """At output stride 16. The network runs the levels itself, since it fuses depth between them."""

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


class DepthBackbone(nn.Module):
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


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.reduce = ConvBN(inputs, width, 1, nn.ReLU)
        self.spatial = ConvBN(width, width, 3, nn.ReLU, stride=stride)
        self.expand = ConvBN(width, 4 * width, 1)
        self.shortcut = nn.Identity() if inputs == 4 * width else ConvBN(inputs, 4 * width, 1, stride=stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.expand(self.spatial(self.reduce(x))) + self.shortcut(x))


class ResNet50(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvBN(3, 64, 7, nn.ReLU, stride=2)
        self.layers = nn.ModuleList(
            nn.Sequential(Bottleneck(inputs, width, stride), *(Bottleneck(4 * width, width) for _ in range(blocks - 1)))
            for inputs, width, blocks, stride in [(64, 64, 3, 1), (256, 128, 4, 2), (512, 256, 6, 2), (1024, 512, 3, 2)]
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        stem = self.stem(x)
        x = F.max_pool2d(stem, 3, stride=2, padding=1)
        return [stem] + [x := layer(x) for layer in self.layers]
