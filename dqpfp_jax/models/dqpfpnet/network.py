"""DQPFPNet (Figure 1 of its paper)."""

from flax import linen as nn
from jax import Array

from dqpfp_jax.models.backbones import Backbone, Checkpoint, backbone_class
from dqpfp_jax.models.backbones.levels import level_by_level
from dqpfp_jax.models.backbones.mobilenet import DepthBackbone
from dqpfp_jax.models.dqpfpnet.decoder import PPM, Decoder
from dqpfp_jax.models.dqpfpnet.dqpfp import DPEA, DQPW
from dqpfp_jax.models.dqpfpnet.transformer_decoder import TransformerDecoder
from dqpfp_jax.models.interface import Execution, Mode, Output, logit_map
from dqpfp_jax.models.layers import Conv, ConvBN
from dqpfp_jax.ops.resize import resize


def _matched(x: Array, like: Array, mode: Mode, name: str) -> Array:
    """`x` in the shape of `like`. With the paper's backbone it has that already."""
    x = resize(x, like.shape[1:3])
    return x if x.shape == like.shape else ConvBN(like.shape[-1], name=name)(x, mode)


class DQPFPNet(nn.Module):
    """DQPFPNet. The defaults give the paper's network, and the fields up to `activation` are its ablations.

    Attributes:
        ddm: Whether the depth is de-noised before the two gates.
        dqpw: Whether alpha, a weight for each level, scales the depth features.
        dpea: Whether beta, an attention map for each level, scales the depth features.
        gate_per_level: If false, all five levels share one alpha and one beta.
        dual_stage: If false, the decoder adds all levels instead of concatenating the low and high ones.
        activation: The activation outside the backbones.
        backbone: The RGB backbone's name or class.
        freeze_backbone: Whether training leaves the pretrained backbone unchanged.
        transformer_decoder: Whether a larger decoder replaces the paper's decoder and pyramid pooling.
    """

    ddm: bool = True
    dqpw: bool = True
    dpea: bool = True
    gate_per_level: bool = True
    dual_stage: bool = True
    activation: str = "rrelu"
    backbone: str | type[Backbone] = "mobilenetv2"
    freeze_backbone: bool = False
    transformer_decoder: bool = False

    @property
    def pretrained(self) -> dict[str, Checkpoint]:
        """The modules that start from a checkpoint, by their paths."""
        return backbone_class(self.backbone).checkpoint_at("rgb_backbone")

    @property
    def frozen(self) -> tuple[str, ...]:
        """The paths of the modules that training leaves as they are."""
        return tuple(self.pretrained) if self.freeze_backbone else ()

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, *, train: bool, execution: Execution = Execution()) -> Output:
        """Takes a normalised image [N, H, W, 3] and depth [N, H, W, 1] from 0 to 1, and computes in their dtype.

        H and W must be multiples of 16. Training needs `rngs={"rrelu": key}` and `mutable="batch_stats"`.
        """
        mode = Mode.of(self, train, execution)
        rgb_backbone = backbone_class(self.backbone)(frozen=self.freeze_backbone, name="rgb_backbone")
        depths = DepthBackbone(name="depth_backbone")(depth, mode)
        rgb_level = level_by_level(rgb_backbone, rgb, mode)
        x = rgb_level(rgb, 0)

        gates = {}
        count = len(depths) if self.gate_per_level else 1
        edges = _matched(x, depths[0], mode, "gate_projection") if self.dqpw or self.dpea else x
        if self.dqpw:
            gates["alpha"] = mode.run(DQPW(count, self.ddm, self.activation, name="dqpw"), edges, depths[0])
        if self.dpea:
            gates["beta"] = mode.run(DPEA(count, self.ddm, self.activation, name="dpea"), edges, depths[0], depths[-1])

        fused = []
        for level, gated in enumerate(depths):
            if level > 0:
                x = rgb_level(x, level)
            gated = _matched(gated, x, mode, f"depth_projection_{level}")
            if self.dqpw:
                gated *= gates["alpha"][:, None, None, level % count, None]
            if self.dpea:
                gated *= resize(gates["beta"][..., level % count, None], gated.shape[1:3])
            x += gated  # Eq. 1
            fused.append(x)

        if self.transformer_decoder:
            logits = mode.run(TransformerDecoder(self.activation, name="decoder"), fused)
        else:
            fused.append(PPM(self.activation, name="ppm")(x, mode))
            logits = mode.run(Decoder(self.dual_stage, self.activation, name="decoder"), fused)
        side_logits = [Conv(1, name="depth_head")(depths[-1])] if train or self.is_initializing() else []
        return Output(logit_map(logits, rgb), tuple(logit_map(side, rgb) for side in side_logits), gates)
