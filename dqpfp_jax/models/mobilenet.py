"""DQPFPNet's two backbones: MobileNetV2 for the picture, and a thinner one of the same blocks for the depth."""

from typing import NamedTuple

from flax import linen as nn
from jax import Array

from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import ConvBN


class Stage(NamedTuple):
    expansion: int
    channels: int
    blocks: int
    stride: int  # of the first block
    dilations: tuple[int, ...] = ()  # of each block, unless all are 1


# Level 5 keeps level 4's resolution, so the blocks after its dropped stride are dilated to see as far as before.
RGB_LEVELS = (
    (Stage(1, 16, 1, 1),),
    (Stage(6, 24, 2, 2),),
    (Stage(6, 32, 3, 2),),
    (Stage(6, 64, 4, 2), Stage(6, 96, 3, 1)),
    (Stage(6, 160, 3, 1, dilations=(1, 2, 2)), Stage(6, 320, 1, 1, dilations=(2,))),
)
DEPTH_LEVELS = (Stage(3, 16, 1, 2), Stage(3, 24, 3, 2), Stage(3, 32, 7, 2), Stage(2, 96, 3, 2), Stage(2, 320, 1, 1))


class InvertedResidual(nn.Module):
    expansion: int
    features: int
    stride: int
    dilation: int
    activation: str

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        width = self.expansion * x.shape[-1]
        y = ConvBN(width, 1, self.activation, name="expand")(x, mode) if self.expansion > 1 else x
        y = ConvBN(width, 3, self.activation, self.stride, self.dilation, depthwise=True, name="depthwise")(y, mode)
        y = ConvBN(self.features, name="project")(y, mode)
        return x + y if self.stride == 1 and x.shape == y.shape else y


class Level(nn.Module):
    """The blocks of one of the paper's five hierarchies."""

    stages: tuple[Stage, ...]
    activation: str

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        blocks = [(stage, index) for stage in self.stages for index in range(stage.blocks)]
        for number, (stage, index) in enumerate(blocks):
            block = InvertedResidual(
                stage.expansion,
                stage.channels,
                stride=1 if index else stage.stride,
                dilation=stage.dilations[index] if stage.dilations else 1,
                activation=self.activation,
                name=f"blocks_{number}",
            )
            x = mode.run(block, x)
        return x


class MobileNetV2(nn.Module):
    """Runs one level at a time, because each level starts from the fused feature of the one before (Eq. 1)."""

    def setup(self) -> None:
        self.stem = ConvBN(32, 3, "relu6", stride=2)
        self.levels = [Level(stages, "relu6") for stages in RGB_LEVELS]

    def __call__(self, x: Array, mode: Mode, *, level: int) -> Array:
        return self.levels[level](self.stem(x, mode) if level == 0 else x, mode)


class DepthBackbone(nn.Module):
    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> list[Array]:
        features = []
        for level, stage in enumerate(DEPTH_LEVELS):
            x = Level((stage,), "relu", name=f"levels_{level}")(x, mode)
            features.append(x)
        return features
