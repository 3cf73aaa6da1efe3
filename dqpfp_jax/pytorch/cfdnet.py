"""CFDNet. Section numbers are the paper's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dqpfp_jax.pytorch.backbones import Backbone, build_backbone
from dqpfp_jax.pytorch.layers import ConvBN, Saliency, resize

WIDTH = 256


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

    def __init__(self, guides: int, dense: bool, cac: bool) -> None:
        super().__init__()
        self.dense = dense
        self.merge = ConvBN((guides + 1 if dense else 2) * WIDTH, WIDTH, 1, nn.ReLU)
        self.cac = CAC() if cac else None
        self.context = nn.Identity() if cac else ConvBN(WIDTH, WIDTH, 3, nn.ReLU)

    def forward(self, encoded: Tensor, guides: list[Tensor]) -> Tensor:
        guides = [resize(guide, encoded) for guide in (guides if self.dense else guides[:1])]
        guided = [encoded * guide for guide in guides] if self.dense else [encoded]
        return (self.cac or self.context)(self.merge(torch.cat([*guided, guides[0]], dim=1)))


class Stream(nn.Module):
    """One decoder. It returns logits at the four finest levels, or only the finest in evaluation."""

    def __init__(self, channels: Sequence[int], ddg: bool, cac: bool) -> None:
        super().__init__()
        self.encode = nn.ModuleList(ConvBN(inputs, WIDTH, 3, nn.ReLU) for inputs in channels)
        self.guide = nn.ModuleList(ConvBN(WIDTH, WIDTH, 3, nn.ReLU) if ddg else nn.Identity() for _ in range(4))
        self.ddg = nn.ModuleList(DDG(4 - level, ddg, cac) for level in range(4))
        self.heads = nn.ModuleList(nn.Conv2d(WIDTH, 1, 3, padding=1) for _ in range(4))

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        decoded = [self.encode[4](levels[4])]
        guides: list[Tensor] = []
        for level in reversed(range(4)):
            guides.insert(0, self.guide[level](decoded[0]))
            decoded.insert(0, self.ddg[level](self.encode[level](levels[level]), guides))
        return [self.heads[level](decoded[level]) for level in range(4 if self.training else 1)]


class CFDNet(nn.Module):
    """CFDNet in PyTorch, for NCHW inputs. The arguments are the fields of `dqpfp_jax.CFDNet`."""

    def __init__(
        self,
        *,
        cfd: bool = True,
        ddg: bool = True,
        cac: bool = True,
        rgb_decoder: bool = True,
        depth_decoder: bool = True,
        backbone: str | type[Backbone] = "resnet50",
        freeze_backbone: bool = False,
    ) -> None:
        super().__init__()
        self.rgb_backbone = build_backbone(backbone, freeze_backbone)
        self.depth_backbone = build_backbone(backbone, freeze_backbone)
        channels = self.rgb_backbone.channels
        self.cfd = nn.ModuleList(CFD(inputs) for inputs in channels[2:] if cfd)
        self.fusion_stream = Stream([*channels[:2], WIDTH, WIDTH, WIDTH] if cfd else channels, ddg, cac)
        self.rgb_stream = Stream(channels, ddg, cac) if rgb_decoder else None
        self.depth_stream = Stream(channels, ddg, cac) if depth_decoder else None

    def forward(self, rgb: Tensor, depth: Tensor) -> Saliency:
        rgbs, depths = self.rgb_backbone(rgb), self.depth_backbone(depth.expand(-1, 3, -1, -1))
        fusions = [*[torch.add] * (5 - len(self.cfd)), *self.cfd]
        maps = self.fusion_stream([fuse(*pair) for fuse, *pair in zip(fusions, rgbs, depths, strict=True)])
        if self.training and self.rgb_stream:
            maps += self.rgb_stream(rgbs)
        if self.training and self.depth_stream:
            maps += self.depth_stream(depths)
        logits, *side_logits = (resize(each, rgb) for each in maps)
        return Saliency(logits, tuple(side_logits))
