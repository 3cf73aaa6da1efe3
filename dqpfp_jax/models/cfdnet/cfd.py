"""CFDNet's cross-modal fusion (section 3.1 of its paper)."""

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import Conv, ConvBN

WIDTH = 256


class CoordinateAttention(nn.Module):
    """A_h A_w: a weight for each row times one for each column, per channel."""

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        _, height, _, channels = x.shape
        strip = jnp.concatenate([x.mean(2), x.mean(1)], axis=1)[:, :, None]  # [N, H + W, 1, C]
        strip = ConvBN(max(8, channels // 32), 1, "hard_swish", name="hidden")(strip, mode)
        rows = nn.sigmoid(Conv(channels, name="rows")(strip[:, :height]))
        columns = nn.sigmoid(Conv(channels, name="columns")(strip[:, height:].swapaxes(1, 2)))
        return rows * columns


class CFD(nn.Module):
    """Depth-feature guided cross-modal fusion: the depth says where the sum of both features counts."""

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, mode: Mode) -> Array:
        rgb = ConvBN(WIDTH, 3, "relu", name="rgb")(rgb, mode)
        depth = ConvBN(WIDTH, 3, "relu", name="depth")(depth, mode)
        both = rgb + depth
        return both + both * CoordinateAttention(name="attention")(depth, mode)
