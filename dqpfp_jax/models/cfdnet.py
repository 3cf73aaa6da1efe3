"""CFDNet (Figure 2 of its paper)."""

from typing import ClassVar

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from dqpfp_jax.models.cfd import CFD
from dqpfp_jax.models.ddg import StreamDecoder
from dqpfp_jax.models.interface import Execution, Mode, Output, logit_map
from dqpfp_jax.models.resnet import ResNet50

LOW_LEVELS = 2  # these are fused by adding


class CFDNet(nn.Module):
    """The defaults are the paper's network, and each field is one of its ablations."""

    cfd: bool = True  # or add the two features
    ddg: bool = True  # or concatenate as U-Net does
    cac: bool = True  # or one 3 x 3 convolution
    rgb_decoder: bool = True
    depth_decoder: bool = True

    pretrained: ClassVar[dict[str, str]] = {"rgb_backbone": "resnet50", "depth_backbone": "resnet50"}

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, *, train: bool, execution: Execution = Execution()) -> Output:
        """Takes normalised [N, H, W, 3] and [N, H, W, 1] in 0..1, and computes in their dtype.

        Training needs `mutable="batch_stats"`.
        """
        mode = Mode.of(self, train, execution)
        rgbs = ResNet50(name="rgb_backbone")(rgb, mode)
        depths = ResNet50(name="depth_backbone")(jnp.repeat(depth, 3, axis=-1), mode)
        fused = [
            CFD(name=f"cfd_{level - LOW_LEVELS}")(r, d, mode) if self.cfd and level >= LOW_LEVELS else r + d
            for level, (r, d) in enumerate(zip(rgbs, depths, strict=True))
        ]

        logits, *side_logits = mode.run(StreamDecoder(self.ddg, self.cac, name="fusion_stream"), fused)
        if not (train or self.is_initializing()):
            return Output(logit_map(logits, rgb), (), {})
        if self.rgb_decoder:
            side_logits += mode.run(StreamDecoder(self.ddg, self.cac, name="rgb_stream"), rgbs)
        if self.depth_decoder:
            side_logits += mode.run(StreamDecoder(self.ddg, self.cac, name="depth_stream"), depths)
        return Output(logit_map(logits, rgb), tuple(logit_map(side, rgb) for side in side_logits), {})
