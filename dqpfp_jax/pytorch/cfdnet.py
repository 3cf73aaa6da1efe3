"""CFDNet. Section numbers are the paper's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dqpfp_jax.pytorch.backbones import ResNet50
from dqpfp_jax.pytorch.layers import ConvBN, Saliency, resize

WIDTH = 256
RESNET_CHANNELS = (64, 256, 512, 1024, 2048)


class CoordinateAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        narrow = max(8, WIDTH // 32)
        self.hidden = ConvBN(WIDTH, narrow, 1, nn.Hardswish)
        self.rows = nn.Conv2d(narrow, WIDTH, 1)
        self.columns = nn.Conv2d(narrow, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        strip = torch.cat([x.mean(3), x.mean(2)], dim=2).unsqueeze(3)
        rows, columns = self.hidden(strip).split(list(x.shape[2:]), dim=2)
        return self.rows(rows).sigmoid() * self.columns(columns.transpose(2, 3)).sigmoid()


class CFD(nn.Module):
    """Section 3.1."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.rgb = ConvBN(channels, WIDTH, 3, nn.ReLU)
        self.depth = ConvBN(channels, WIDTH, 3, nn.ReLU)
        self.attention = CoordinateAttention()

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        rgb, depth = self.rgb(rgb), self.depth(depth)
        both = rgb + depth
        return both + both * self.attention(depth)


class CAC(nn.Module):
    """Section 3.2."""

    def __init__(self) -> None:
        super().__init__()
        self.dilated = nn.ModuleList(
            nn.Conv2d(WIDTH, WIDTH, 3, padding=rate, dilation=rate, groups=WIDTH) for rate in (1, 3, 5, 7)
        )

    def forward(self, x: Tensor) -> Tensor:
        return sum((convolution(x) for convolution in self.dilated), start=x)


class DDG(nn.Module):
    """Section 3.3, for one level. The guides run from the next level to the coarsest."""

    def __init__(self, guides: int) -> None:
        super().__init__()
        self.merge = ConvBN((guides + 1) * WIDTH, WIDTH, 1, nn.ReLU)
        self.cac = CAC()

    def forward(self, encoded: Tensor, guides: list[Tensor]) -> Tensor:
        guides = [resize(guide, encoded) for guide in guides]
        return self.cac(self.merge(torch.cat([*(encoded * guide for guide in guides), guides[0]], dim=1)))


class Stream(nn.Module):
    """One decoder. It returns logits at the four finest levels, or only the finest in evaluation."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.encode = nn.ModuleList(ConvBN(inputs, WIDTH, 3, nn.ReLU) for inputs in channels)
        self.guide = nn.ModuleList(ConvBN(WIDTH, WIDTH, 3, nn.ReLU) for _ in range(4))
        self.ddg = nn.ModuleList(DDG(4 - level) for level in range(4))
        self.heads = nn.ModuleList(nn.Conv2d(WIDTH, 1, 3, padding=1) for _ in range(4))

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        decoded = [self.encode[4](levels[4])]
        guides: list[Tensor] = []
        for level in reversed(range(4)):
            guides.insert(0, self.guide[level](decoded[0]))
            decoded.insert(0, self.ddg[level](self.encode[level](levels[level]), guides))
        return [self.heads[level](decoded[level]) for level in range(4 if self.training else 1)]


class CFDNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rgb_backbone = ResNet50()
        self.depth_backbone = ResNet50()
        self.cfd = nn.ModuleList(CFD(channels) for channels in RESNET_CHANNELS[2:])
        self.fusion_stream = Stream([*RESNET_CHANNELS[:2], WIDTH, WIDTH, WIDTH])
        self.rgb_stream = Stream(RESNET_CHANNELS)
        self.depth_stream = Stream(RESNET_CHANNELS)

    def forward(self, rgb: Tensor, depth: Tensor) -> Saliency:
        rgbs, depths = self.rgb_backbone(rgb), self.depth_backbone(depth.expand(-1, 3, -1, -1))
        fusions = [torch.add, torch.add, *self.cfd]
        maps = self.fusion_stream([fuse(*pair) for fuse, *pair in zip(fusions, rgbs, depths, strict=True)])
        if self.training:
            maps += self.rgb_stream(rgbs) + self.depth_stream(depths)
        logits, *side_logits = (resize(each, rgb) for each in maps)
        return Saliency(logits, tuple(side_logits))
