"""DQPFPNet (Figure 1 of its paper)."""

from typing import ClassVar

from flax import linen as nn
from jax import Array

from dqpfp_jax.models.decoder import PPM, Decoder
from dqpfp_jax.models.dqpfp import DPEA, DQPW
from dqpfp_jax.models.interface import Execution, Mode, Output, logit_map
from dqpfp_jax.models.layers import Conv
from dqpfp_jax.models.mobilenet import DepthBackbone, MobileNetV2
from dqpfp_jax.ops.resize import resize


class DQPFPNet(nn.Module):
    """The defaults are the paper's network, and each field is one of its ablations."""

    ddm: bool = True
    dqpw: bool = True
    dpea: bool = True
    gate_per_level: bool = True  # or one alpha and one beta for all five
    dual_stage: bool = True
    activation: str = "rrelu"  # outside the backbones

    pretrained: ClassVar[dict[str, str]] = {"rgb_backbone": "mobilenetv2"}

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, *, train: bool, execution: Execution = Execution()) -> Output:
        """Takes normalised [N, H, W, 3] and [N, H, W, 1] in 0..1, and computes in their dtype.

        H and W are multiples of 16. Training needs `rngs={"rrelu": key}` and `mutable="batch_stats"`.
        """
        mode = Mode.of(self, train, execution)
        rgb_backbone = MobileNetV2(name="rgb_backbone")
        depths = DepthBackbone(name="depth_backbone")(depth, mode)
        x = rgb_backbone(rgb, mode, level=0)

        gates = {}
        count = len(depths) if self.gate_per_level else 1
        if self.dqpw:
            gates["alpha"] = mode.run(DQPW(count, self.ddm, self.activation, name="dqpw"), x, depths[0])
        if self.dpea:
            gates["beta"] = mode.run(DPEA(count, self.ddm, self.activation, name="dpea"), x, depths[0], depths[-1])

        fused = []
        for level, gated in enumerate(depths):
            if level > 0:
                x = rgb_backbone(x, mode, level=level)
            if self.dqpw:
                gated *= gates["alpha"][:, None, None, level % count, None]
            if self.dpea:
                gated *= resize(gates["beta"][..., level % count, None], gated.shape[1:3])
            x += gated  # Eq. 1
            fused.append(x)
        fused.append(PPM(self.activation, name="ppm")(x, mode))

        logits = mode.run(Decoder(self.dual_stage, self.activation, name="decoder"), fused)
        side_logits = [Conv(1, name="depth_head")(depths[-1])] if train or self.is_initializing() else []
        return Output(logit_map(logits, rgb), tuple(logit_map(side, rgb) for side in side_logits), gates)
