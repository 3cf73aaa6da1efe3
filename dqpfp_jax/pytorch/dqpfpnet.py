"""DQPFPNet. Equation numbers are the paper's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dqpfp_jax.pytorch.backbones import DepthBackbone, MobileNetV2
from dqpfp_jax.pytorch.layers import ACTIVATIONS, Activation, ConvBN, Saliency, global_mean, resize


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

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.ddm = DDM(16, 3, activation)
        self.rgb_transform = ConvBN(16, 16, 1, activation)
        self.depth_transform = ConvBN(16, 16, 1, activation)
        self.hidden = ConvBN(48, 24, 1, activation)
        self.output = ConvBN(24, 5, 1, nn.Sigmoid)

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        scales = [(self.rgb_transform(self.ddm(rgb, depth)), self.depth_transform(depth))]
        for _ in range(2):
            scales.append((F.max_pool2d(scales[-1][0], 2), F.max_pool2d(scales[-1][1], 2)))
        alignments = [global_mean(a * b) / (global_mean(a.abs() + b.abs()) + 1e-6) for a, b in scales]
        return self.output(self.hidden(torch.cat(alignments, dim=1)))


class DPEA(nn.Module):
    """Beta, Eqs. 7 to 10."""

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.rgb_projection = ConvBN(16, 320, 1, activation)
        self.ddm = DDM(320, 1, activation)
        self.compress = ConvBN(320, 16, 1, activation)
        self.rgb_transform = ConvBN(16, 16, 1, activation)
        self.depth_transform = ConvBN(16, 16, 1, activation)
        self.recalibrate = nn.ModuleList(ConvBN(16, 16, 3, activation, dilation=2) for _ in range(2))
        self.output = ConvBN(16, 5, 3, nn.Sigmoid)

    def forward(self, rgb: Tensor, depth: Tensor, deep_depth: Tensor) -> Tensor:
        x = resize(self.compress(self.ddm(self.rgb_projection(F.avg_pool2d(rgb, 8)), deep_depth)), rgb)
        edges = self.rgb_transform(rgb) * self.depth_transform(depth)
        for convolution in self.recalibrate:
            x = resize(convolution(F.interpolate(x + edges, scale_factor=0.5, mode="bilinear")), rgb)
        return self.output(x + edges)


class PPM(nn.Module):
    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.branches = nn.ModuleList(ConvBN(320, 80, 1, activation) for _ in range(4))
        self.merge = ConvBN(640, 32, 1, activation)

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

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.compress = nn.ModuleList(Compress(channels, activation) for channels in (16, 24, 32, 96, 320, 32))
        self.head = nn.Sequential(Separable(32, activation), Separable(16, activation))
        self.logit = nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, levels: list[Tensor]) -> Tensor:
        c1, c2, c3, c4, c5, c6 = (compress(x) for compress, x in zip(self.compress, levels, strict=True))
        low, high = c1 + resize(c2, c1) + resize(c3, c1), c4 + c5 + c6
        return self.logit(self.head(torch.cat([low, resize(high, low)], dim=1)))


class DQPFPNet(nn.Module):
    def __init__(self, activation: str = "rrelu") -> None:
        super().__init__()
        self.rgb_backbone = MobileNetV2()
        self.depth_backbone = DepthBackbone()
        self.dqpw = DQPW(ACTIVATIONS[activation])
        self.dpea = DPEA(ACTIVATIONS[activation])
        self.ppm = PPM(ACTIVATIONS[activation])
        self.decoder = Decoder(ACTIVATIONS[activation])
        self.depth_head = nn.Conv2d(320, 1, 1)

    def forward(self, rgb: Tensor, depth: Tensor) -> Saliency:
        depths = self.depth_backbone(depth)
        x = self.rgb_backbone.levels[0](self.rgb_backbone.stem(rgb))
        alphas = self.dqpw(x, depths[0]).split(1, dim=1)
        betas = self.dpea(x, depths[0], depths[4]).split(1, dim=1)
        fused: list[Tensor] = []
        for level, alpha, beta, depth_level in zip(self.rgb_backbone.levels, alphas, betas, depths, strict=True):
            x = level(fused[-1]) if fused else x
            fused.append(x + alpha * resize(beta, x) * depth_level)  # Eq. 1
        logits = resize(self.decoder([*fused, self.ppm(fused[-1])]), rgb)
        return Saliency(logits, (resize(self.depth_head(depths[4]), rgb),) if self.training else ())
