"""CFDNet (Figure 2 of its paper)."""

import functools

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from dqpfp_jax.models.backbones import Backbone, Checkpoint, backbone_class
from dqpfp_jax.models.backbones.levels import all_levels
from dqpfp_jax.models.cfdnet.cfd import CFD
from dqpfp_jax.models.cfdnet.ddg import StreamDecoder
from dqpfp_jax.models.interface import Execution, Mode, Output, logit_map

LOW_LEVELS = 2  # these are fused by adding


class CFDNet(nn.Module):
    """CFDNet. The defaults give the paper's network, and the fields up to `depth_decoder` are its ablations.

    Attributes:
        cfd: If false, the RGB and depth features are simply added.
        ddg: If false, the decoders concatenate levels as U-Net does.
        cac: If false, one 3 x 3 convolution replaces each CAC module.
        rgb_decoder: Whether the RGB stream has a decoder, which is used only in training.
        depth_decoder: The same for the depth stream.
        backbone: The backbone's name or class. The image and the depth each get a copy.
        freeze_backbone: Whether training leaves the pretrained backbones unchanged.
    """

    cfd: bool = True
    ddg: bool = True
    cac: bool = True
    rgb_decoder: bool = True
    depth_decoder: bool = True
    backbone: str | type[Backbone] = "resnet50"
    freeze_backbone: bool = False

    @property
    def pretrained(self) -> dict[str, Checkpoint]:
        """The modules that start from a checkpoint, by their paths."""
        backbone = backbone_class(self.backbone)
        return backbone.checkpoint_at("rgb_backbone") | backbone.checkpoint_at("depth_backbone")

    @property
    def frozen(self) -> tuple[str, ...]:
        """The paths of the modules that training leaves as they are."""
        return tuple(self.pretrained) if self.freeze_backbone else ()

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, *, train: bool, execution: Execution = Execution()) -> Output:
        """Takes normalised [N, H, W, 3] and [N, H, W, 1] in 0..1, and computes in their dtype.

        Training needs `mutable="batch_stats"`.
        """
        mode = Mode.of(self, train, execution)
        backbone = functools.partial(backbone_class(self.backbone), frozen=self.freeze_backbone)
        rgbs = all_levels(backbone(name="rgb_backbone"), rgb, mode)
        depths = all_levels(backbone(name="depth_backbone"), jnp.repeat(depth, 3, axis=-1), mode)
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
