"""DINOv2 as a backbone: the transformer gives the two coarse levels, and a light stem the three fine ones."""

import math

from flax import linen as nn
from jax import Array, lax

from dqpfp_jax.models.backbones.contract import Backbone, Checkpoint
from dqpfp_jax.models.backbones.vit import PATCH, WIDTH, ViT
from dqpfp_jax.models.interface import Execution, Mode
from dqpfp_jax.models.layers import ConvBN
from dqpfp_jax.ops.resize import resize


class DINOv2Small(Backbone):
    channels = (16, 24, 32, WIDTH, WIDTH)
    strides = (2, 4, 8, 16, 16)
    checkpoint = Checkpoint(
        "timm/vit_small_patch14_dinov2.lvd142m",
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
        "They descend from Meta's DINOv2 weights, which are under the Apache License 2.0.",
        module="vit",
    )

    @nn.compact
    def __call__(self, x: Array, *, train: bool, execution: Execution = Execution()) -> list[Array]:
        mode = Mode(train, execution)
        # One patch for every 16 pixels, so that any size fits and the tokens line up with the other levels.
        patched = resize(x, tuple(PATCH * math.ceil(side / 16) for side in x.shape[1:3]))
        vit = ViT(name="vit")
        coarse = lax.stop_gradient(vit(patched, Mode(train=False))) if self.frozen else vit(patched, mode)

        fine = []
        for level, channels in enumerate(self.channels[:3]):
            x = ConvBN(channels, 3, "relu", stride=2, name=f"stem_{level}_0")(x, mode)
            x = ConvBN(channels, 3, "relu", name=f"stem_{level}_1")(x, mode)
            fine.append(x)
        return fine + coarse
