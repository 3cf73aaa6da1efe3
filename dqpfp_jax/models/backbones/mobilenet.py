"""DQPFPNet's two backbones: MobileNetV2 for the picture, and a thinner one of the same blocks for the depth."""

import itertools
from typing import NamedTuple

from flax import linen as nn
from jax import Array

from dqpfp_jax.models.backbones.contract import IMAGENET_TERMS, LEVELS, Backbone, Checkpoint
from dqpfp_jax.models.interface import Execution, Mode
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


def _timm_names() -> dict[str, str]:
    names = {"stem/conv": "conv_stem", "stem/bn": "bn1"}
    stage_numbers = itertools.count()
    for level, stages in enumerate(RGB_LEVELS):
        block_numbers = itertools.count()
        for stage, stage_number in zip(stages, stage_numbers, strict=False):
            convolutions = {"expand": "conv_pw", "depthwise": "conv_dw", "project": "conv_pwl"}
            if stage.expansion == 1:
                convolutions = {"depthwise": "conv_dw", "project": "conv_pw"}
            for index in range(stage.blocks):
                ours, theirs = f"levels_{level}/blocks_{next(block_numbers)}", f"blocks.{stage_number}.{index}"
                for number, (layer, convolution) in enumerate(convolutions.items(), start=1):
                    names[f"{ours}/{layer}/conv"] = f"{theirs}.{convolution}"
                    names[f"{ours}/{layer}/bn"] = f"{theirs}.bn{number}"
    return names


class MobileNetV2(Backbone):
    channels = (16, 24, 32, 96, 320)
    strides = (2, 4, 8, 16, 16)
    checkpoint = Checkpoint(
        "timm/mobilenetv2_100.ra_in1k",
        "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
        IMAGENET_TERMS,
        _timm_names(),
    )

    def setup(self) -> None:
        self.stem = ConvBN(32, 3, "relu6", stride=2)
        self.levels = [Level(stages, "relu6") for stages in RGB_LEVELS]

    def __call__(self, x: Array, *, train: bool, execution: Execution = Execution()) -> list[Array]:
        return [x := self.level(x, index, train=train, execution=execution) for index in range(LEVELS)]

    def level(self, x: Array, index: int, *, train: bool, execution: Execution = Execution()) -> Array:
        mode = Mode(train, execution)
        return self.levels[index](self.stem(x, mode) if index == 0 else x, mode)


class DepthBackbone(nn.Module):
    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> list[Array]:
        features = []
        for level, stage in enumerate(DEPTH_LEVELS):
            x = Level((stage,), "relu", name=f"levels_{level}")(x, mode)
            features.append(x)
        return features
