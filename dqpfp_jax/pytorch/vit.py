"""DINOv2's vision transformer, small. Its state dict is timm's."""

from collections import OrderedDict

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

PATCH = 14
WIDTH = 384
HEAD_WIDTH = 64
BLOCKS = 12
TAPS = (9, 12)
GRID = 37


def _bicubic(size: int) -> np.ndarray:
    """Antialiased bicubic resampling from GRID to `size` as a matrix, which exports to ONNX as a constant."""
    centres = (np.arange(size) + 0.5) * GRID / size - 0.5
    d = np.abs(centres[:, None] - np.arange(GRID)) / max(GRID / size, 1)
    weights = np.select([d < 1, d < 2], [1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2])
    return weights / weights.sum(1, keepdims=True)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = (
            each.unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2) for each in self.qkv(x).chunk(3, 2)
        )
        return self.proj(F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2))


class LayerScale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gamma


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.attn = Attention(width)
        self.ls1 = LayerScale(width)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.mlp = nn.Sequential(
            OrderedDict(fc1=nn.Linear(width, 4 * width), activation=nn.GELU(), fc2=nn.Linear(4 * width, width))
        )
        self.ls2 = LayerScale(width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.ls1(self.attn(self.norm1(x)))
        return x + self.ls2(self.mlp(self.norm2(x)))


class ViT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patch_embed = nn.Sequential(OrderedDict(proj=nn.Conv2d(3, WIDTH, PATCH, PATCH)))
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 1 + GRID**2, WIDTH))
        self.blocks = nn.ModuleList(Block(WIDTH) for _ in range(BLOCKS))
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)

    def forward(self, x: Tensor) -> list[Tensor]:
        patches = self.patch_embed(x)
        size = patches.shape[2:]
        down, across = (torch.as_tensor(_bicubic(int(side))).to(self.pos_embed) for side in size)
        grid = down @ self.pos_embed[0, 1:].T.reshape(WIDTH, GRID, GRID) @ across.T
        first = (self.cls_token + self.pos_embed[:, :1]).expand(x.shape[0], -1, -1)
        x = torch.cat([first, (patches + grid).flatten(2).transpose(1, 2)], dim=1)
        outputs = [x := block(x) for block in self.blocks]
        return [self.norm(outputs[tap - 1])[:, 1:].transpose(1, 2).unflatten(2, size) for tap in TAPS]
