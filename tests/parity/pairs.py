"""A user's own networks and loss, each in Flax and in PyTorch. They know nothing of the package."""

import jax
import jax.numpy as jnp
import torch
from flax import linen
from torch import nn
from torch.nn import functional as F


class Block(linen.Module):
    @linen.compact
    def __call__(self, x, train):
        x += linen.MultiHeadAttention(2, dropout_rate=0.2, deterministic=not train)(linen.LayerNorm()(x))
        y = linen.gelu(linen.Dense(x.shape[-1])(x))  # square, so that a missed transposition has the right shape
        return x + linen.Dense(x.shape[-1])(linen.Dropout(0.3, deterministic=not train)(y))


class ViT(linen.Module):
    width: int = 8

    pretrained = ("stem",)

    @linen.compact
    def __call__(self, rgb, depth, *, train):
        x = linen.Conv(self.width, (4, 4), 4, "VALID", name="stem")(jnp.concatenate([rgb, depth], -1))
        x = linen.relu(linen.BatchNorm(not train, momentum=0.9)(x))
        x += self.param("position", linen.initializers.zeros, (1, *x.shape[1:]))
        batch, rows, columns, _ = x.shape
        x = x.reshape(batch, -1, self.width) + linen.Embed(rows * columns, self.width)(jnp.arange(rows * columns)[None])
        x = Block(name="blocks_0")(x, train).reshape(batch, rows, columns, -1)
        x = linen.ConvTranspose(1, (2, 2), (2, 2), "VALID")(x)
        return jax.image.resize(x[..., 0], rgb.shape[:3], "bilinear")


class TorchBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.attention = nn.MultiheadAttention(width, 2, dropout=0.2, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU("tanh"), nn.Dropout(0.3), nn.Linear(width, width))

    def forward(self, x):
        y = self.norm(x)
        x = x + self.attention(y, y, y, need_weights=False)[0]
        return x + self.mlp(x)


class TorchViT(nn.Module):
    def __init__(self, width, image_size):
        super().__init__()
        self.stem = nn.Conv2d(4, width, 4, 4)
        self.model = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(inplace=True))  # a name that wrappers use too
        self.position = nn.Parameter(torch.zeros(1, width, image_size // 4, image_size // 4))
        self.places = nn.Embedding((image_size // 4) ** 2, width)
        self.blocks = nn.ModuleList([TorchBlock(width)])
        self.head = nn.ConvTranspose2d(width, 1, 2, 2)

    def forward(self, rgb, depth):
        grid = self.model(self.stem(torch.cat([rgb, depth], 1))) + self.position
        x = grid.flatten(2).transpose(1, 2)
        x = self.blocks[0](x + self.places(torch.arange(x.shape[1])[None]))
        return F.interpolate(self.head(x.transpose(1, 2).reshape(grid.shape)), rgb.shape[2:], mode="bilinear")[:, 0]


class ExactGELU(TorchViT):
    """PyTorch's default GELU is not Flax's."""

    def __init__(self, width, image_size):
        super().__init__(width, image_size)
        self.blocks[0].mlp[1] = nn.GELU()


def squared(logits, masks):
    return ((jnp.tanh(logits) - masks) ** 2).mean((1, 2)).sum()


def torch_squared(logits, masks):
    return ((logits.tanh() - masks) ** 2).mean((1, 2)).sum()
