"""DINOv2's vision transformer, small, under timm's names for its layers."""

import math

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import fan_in_uniform
from dqpfp_jax.ops.precision import at_least_float32

PATCH = 14
WIDTH = 384
HEAD_WIDTH = 64
BLOCKS = 12
TAPS = (9, 12)  # the blocks whose outputs are kept, counted from 1
GRID = 37  # the position embedding was learnt on 518 x 518 pixels


def _dense(x: Array, features: int, name: str) -> Array:
    initial = fan_in_uniform(x.shape[-1])
    return nn.Dense(features, dtype=x.dtype, kernel_init=initial, bias_init=initial, name=name)(x)


def _layer_norm(like: Array, name: str) -> nn.Module:
    return nn.LayerNorm(epsilon=1e-6, dtype=like.dtype, use_fast_variance=False, name=name)


class PatchEmbedding(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        initial = fan_in_uniform(PATCH * PATCH * x.shape[-1])
        return nn.Conv(
            WIDTH, (PATCH, PATCH), PATCH, "VALID", dtype=x.dtype, kernel_init=initial, bias_init=initial, name="proj"
        )(x)


class Attention(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]
        queries, keys, values = jnp.unstack(
            _dense(x, 3 * width, "qkv").reshape(*x.shape[:2], 3, -1, HEAD_WIDTH), axis=2
        )
        scores = at_least_float32(jnp.einsum("nqhc,nkhc->nhqk", queries, keys)) / math.sqrt(HEAD_WIDTH)
        mixed = jnp.einsum("nhqk,nkhc->nqhc", nn.softmax(scores).astype(x.dtype), values)
        return _dense(mixed.reshape(x.shape), width, "proj")


class MLP(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        return _dense(nn.gelu(_dense(x, 4 * x.shape[-1], "fc1"), approximate=False), x.shape[-1], "fc2")


class LayerScale(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        return x * self.param("gamma", nn.initializers.ones, x.shape[-1:], jnp.float32).astype(x.dtype)[None, None]


class Block(nn.Module):
    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        x += LayerScale(name="ls1")(Attention(name="attn")(_layer_norm(x, "norm1")(x)))
        return x + LayerScale(name="ls2")(MLP(name="mlp")(_layer_norm(x, "norm2")(x)))


class ViT(nn.Module):
    """Takes sides that are multiples of 14, and gives the normalised patch tokens of each tap as a map."""

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> list[Array]:
        patches = PatchEmbedding(name="patch_embed")(x)
        batch, rows, columns, _ = patches.shape
        class_token = self.param("cls_token", nn.initializers.zeros, (1, 1, WIDTH), jnp.float32)
        positions = self.param("pos_embed", nn.initializers.normal(0.02), (1, 1 + GRID**2, WIDTH), jnp.float32)
        # Antialiased bicubic, as timm resamples them.
        grid = jax.image.resize(positions[:, 1:].reshape(1, GRID, GRID, WIDTH), (1, rows, columns, WIDTH), "cubic")
        first = (class_token + positions[:, :1]).astype(x.dtype).repeat(batch, axis=0)
        x = jnp.concatenate([first, (patches + grid.astype(x.dtype)).reshape(batch, -1, WIDTH)], axis=1)

        norm, features = _layer_norm(x, "norm"), []
        for index in range(BLOCKS):
            x = mode.run(Block(name=f"blocks_{index}"), x)
            if index + 1 in TAPS:
                features.append(norm(x)[:, 1:].reshape(patches.shape))
        return features
