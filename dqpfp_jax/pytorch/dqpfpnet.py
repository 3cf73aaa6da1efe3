"""DQPFPNet. Equation numbers are the paper's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dqpfp_jax.pytorch.backbones import Backbone, DepthBackbone, build_backbone, level_by_level
from dqpfp_jax.pytorch.layers import ACTIVATIONS, Activation, ConvBN, Saliency, global_mean, resize
from dqpfp_jax.pytorch.vit import Block


class ChannelMask(nn.Module):
    """CBAM's channel attention."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        width = max(channels // 16, 4)
        self.hidden = nn.Conv2d(channels, width, 1)
        self.activation = activation()
        self.output = nn.Conv2d(width, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat([global_mean(x), x.amax((2, 3), keepdim=True)], dim=2)
        return self.output(self.activation(self.hidden(pooled))).sum(2, keepdim=True).sigmoid()


class DDM(nn.Module):
    """Eq. 2."""

    def __init__(self, channels: int, size: int, activation: Activation) -> None:
        super().__init__()
        self.cat = ConvBN(2 * channels, channels, size, activation)
        self.channel_mask = ChannelMask(channels, activation)
        self.spatial_mask = ConvBN(2, 1, 7, nn.Sigmoid)

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        purified = depth * self.channel_mask(self.cat(torch.cat([depth, rgb], dim=1)))
        pooled = torch.cat([purified.mean(1, keepdim=True), purified.amax(1, keepdim=True)], dim=1)
        return depth * self.spatial_mask(pooled) + rgb


class DQPW(nn.Module):
    """Alpha, Eqs. 3 to 6."""

    def __init__(self, gates: int, ddm: bool, activation: Activation) -> None:
        super().__init__()
        self.ddm = DDM(16, 3, activation) if ddm else None
        self.rgb_transform = ConvBN(16, 16, 1, activation)
        self.depth_transform = ConvBN(16, 16, 1, activation)
        self.hidden = ConvBN(48, 24, 1, activation)
        self.output = ConvBN(24, gates, 1, nn.Sigmoid)

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        scales = [(self.rgb_transform(self.ddm(rgb, depth) if self.ddm else rgb), self.depth_transform(depth))]
        for _ in range(2):
            scales.append((F.max_pool2d(scales[-1][0], 2), F.max_pool2d(scales[-1][1], 2)))
        alignments = [global_mean(a * b) / (global_mean(a.abs() + b.abs()) + 1e-6) for a, b in scales]
        return self.output(self.hidden(torch.cat(alignments, dim=1)))


class DPEA(nn.Module):
    """Beta, Eqs. 7 to 10."""

    def __init__(self, gates: int, ddm: bool, activation: Activation) -> None:
        super().__init__()
        self.rgb_projection = ConvBN(16, 320, 1, activation) if ddm else None
        self.ddm = DDM(320, 1, activation) if ddm else None
        self.compress = ConvBN(320, 16, 1, activation)
        self.rgb_transform = ConvBN(16, 16, 1, activation)
        self.depth_transform = ConvBN(16, 16, 1, activation)
        self.recalibrate = nn.ModuleList(ConvBN(16, 16, 3, activation, dilation=2) for _ in range(2))
        self.output = ConvBN(16, gates, 3, nn.Sigmoid)

    def forward(self, rgb: Tensor, depth: Tensor, deep_depth: Tensor) -> Tensor:
        if self.ddm and self.rgb_projection:
            deep_depth = self.ddm(self.rgb_projection(F.avg_pool2d(rgb, 8)), deep_depth)
        x = resize(self.compress(deep_depth), rgb)
        edges = self.rgb_transform(rgb) * self.depth_transform(depth)
        for convolution in self.recalibrate:
            x = resize(convolution(F.interpolate(x + edges, scale_factor=0.5, mode="bilinear")), rgb)
        return self.output(x + edges)


class PPM(nn.Module):
    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.branches = nn.ModuleList(ConvBN(channels, channels // 4, 1, activation) for _ in range(4))
        self.merge = ConvBN(channels + 4 * (channels // 4), 32, 1, activation)

    def forward(self, x: Tensor) -> Tensor:
        pooled = (F.adaptive_avg_pool2d(x, bins) for bins in (1, 2, 3, 6))
        contexts = [resize(branch(each), x) for branch, each in zip(self.branches, pooled, strict=True)]
        return self.merge(torch.cat([x, *contexts], dim=1))


class Separable(nn.Sequential):
    def __init__(self, inputs: int, activation: Activation) -> None:
        super().__init__()
        self.depthwise = ConvBN(inputs, inputs, 3, activation, groups=inputs)
        self.pointwise = ConvBN(inputs, 16, 1, activation)


class Compress(nn.Module):
    """Eq. 11."""

    def __init__(self, inputs: int, activation: Activation) -> None:
        super().__init__()
        self.separable = Separable(inputs, activation)
        self.hidden = ConvBN(16, 16, 1, activation)
        self.output = nn.Conv2d(16, 16, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.separable(x)
        return x * self.output(self.hidden(global_mean(x))).sigmoid()


class Decoder(nn.Module):
    """Eqs. 12 and 13, up to the last resize."""

    def __init__(self, channels: Sequence[int], dual_stage: bool, activation: Activation) -> None:
        super().__init__()
        self.dual_stage = dual_stage
        self.compress = nn.ModuleList(Compress(inputs, activation) for inputs in (*channels, 32))
        self.head = nn.Sequential(Separable(32 if dual_stage else 16, activation), Separable(16, activation))
        self.logit = nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, levels: list[Tensor]) -> Tensor:
        c1, c2, c3, c4, c5, c6 = (compress(x) for compress, x in zip(self.compress, levels, strict=True))
        low, high = c1 + resize(c2, c1) + resize(c3, c1), resize(c4 + resize(c5, c4) + resize(c6, c4), c1)
        return self.logit(self.head(torch.cat([low, high], dim=1) if self.dual_stage else low + high))


class TransformerDecoder(nn.Module):
    """Not in the paper: transformer blocks on the two coarse levels, then one fine level after another."""

    def __init__(self, channels: Sequence[int], activation: Activation) -> None:
        super().__init__()
        widths = (16, 40, 80, 192)
        self.tokens = ConvBN(channels[3] + channels[4], widths[3], 1)
        self.blocks = nn.Sequential(*(Block(widths[3]) for _ in range(4)))
        self.narrow = nn.ModuleList(ConvBN(widths[i + 1], widths[i], 3) for i in range(3))
        self.merge = nn.ModuleList(ConvBN(widths[i] + channels[i], widths[i], 3, activation) for i in range(3))
        self.refine = nn.ModuleList(ConvBN(widths[i], widths[i], 3, activation) for i in range(3))
        self.logit = nn.Conv2d(widths[0], 1, 3, padding=1)

    def forward(self, levels: list[Tensor]) -> Tensor:
        x = self.tokens(torch.cat([levels[3], resize(levels[4], levels[3])], dim=1))
        x = self.blocks(x.flatten(2).transpose(1, 2)).transpose(1, 2).unflatten(2, x.shape[2:])
        for i in (2, 1, 0):
            x = self.refine[i](self.merge[i](torch.cat([resize(self.narrow[i](x), levels[i]), levels[i]], dim=1)))
        return self.logit(x)


def _projection(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else ConvBN(inputs, outputs, 1)


class DQPFPNet(nn.Module):
    """DQPFPNet in PyTorch, for NCHW inputs. The arguments are the fields of `dqpfp_jax.DQPFPNet`."""

    def __init__(
        self,
        activation: str = "rrelu",
        *,
        ddm: bool = True,
        dqpw: bool = True,
        dpea: bool = True,
        gate_per_level: bool = True,
        dual_stage: bool = True,
        backbone: str | type[Backbone] = "mobilenetv2",
        freeze_backbone: bool = False,
        transformer_decoder: bool = False,
    ) -> None:
        super().__init__()
        self.gates = 5 if gate_per_level else 1
        self.rgb_backbone: Any = build_backbone(backbone, freeze_backbone)  # its layers depend on the choice
        self.depth_backbone = DepthBackbone()
        channels = self.rgb_backbone.channels
        self.gate_projection = _projection(channels[0], 16) if dqpw or dpea else nn.Identity()
        self.depth_projection = nn.ModuleList(map(_projection, DepthBackbone.channels, channels))
        self.dqpw = DQPW(self.gates, ddm, ACTIVATIONS[activation]) if dqpw else None
        self.dpea = DPEA(self.gates, ddm, ACTIVATIONS[activation]) if dpea else None
        self.ppm = None if transformer_decoder else PPM(channels[4], ACTIVATIONS[activation])
        self.decoder = (
            TransformerDecoder(channels, ACTIVATIONS[activation])
            if transformer_decoder
            else Decoder(channels, dual_stage, ACTIVATIONS[activation])
        )
        self.depth_head = nn.Conv2d(320, 1, 1)

    def forward(self, rgb: Tensor, depth: Tensor) -> Saliency:
        depths = self.depth_backbone(depth)
        rgb_level = level_by_level(self.rgb_backbone, rgb)
        x = rgb_level(rgb, 0)
        edges = self.gate_projection(resize(x, depths[0]))
        alphas = self.dqpw(edges, depths[0]).split(1, dim=1) if self.dqpw else ()
        betas = self.dpea(edges, depths[0], depths[4]).split(1, dim=1) if self.dpea else ()
        fused: list[Tensor] = []
        for level, gated in enumerate(depths):
            x = rgb_level(fused[-1], level) if fused else x
            gated = self.depth_projection[level](resize(gated, x))
            if alphas:
                gated = gated * alphas[level % self.gates]
            if betas:
                gated = gated * resize(betas[level % self.gates], x)
            fused.append(x + gated)  # Eq. 1
        logits = resize(self.decoder([*fused, self.ppm(fused[-1])] if self.ppm else fused), rgb)
        return Saliency(logits, (resize(self.depth_head(depths[4]), rgb),) if self.training else ())
