"""Depth-quality purification feature processing (section 3.2): how much of the depth to use, and where."""

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import Conv, ConvBN, activation_of
from dqpfp_jax.ops.pooling import adaptive_mean, global_mean, halve_by_max, maximum
from dqpfp_jax.ops.resize import resize

WIDTH = 16


class ChannelMask(nn.Module):
    """CBAM's channel attention: the mean and the maximum go through one perceptron."""

    activation: str

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        pooled = jnp.concatenate([global_mean(x), maximum(maximum(x, 1), 1)[:, None, None]], axis=1)
        hidden = Conv(max(x.shape[-1] // 16, 4), name="hidden")(pooled)
        hidden = activation_of(self, self.activation, mode, len(x))(hidden)
        return nn.sigmoid(Conv(x.shape[-1], name="output")(hidden).sum(1, keepdims=True))


class DDM(nn.Module):
    """The depth de-noising module (Eq. 2)."""

    cat_size: int
    activation: str

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, mode: Mode) -> Array:
        both = jnp.concatenate([depth, rgb], axis=-1)
        both = ConvBN(depth.shape[-1], self.cat_size, self.activation, name="cat")(both, mode)
        purified = depth * ChannelMask(self.activation, name="channel_mask")(both, mode)
        summary = jnp.stack([purified.mean(-1), maximum(purified, 3)], axis=-1)
        return depth * ConvBN(1, 7, "sigmoid", name="spatial_mask")(summary, mode) + rgb


def alignment(rgb: Array, depth: Array) -> Array:
    """Eq. 4, with magnitudes below the line: RReLU's outputs can be negative, so the plain sum can cross zero."""
    return global_mean(rgb * depth) / (global_mean(jnp.abs(rgb) + jnp.abs(depth)) + 1e-6)


class DQPW(nn.Module):
    """Depth-quality purification weighting: alpha [N, gates], from how well the two inputs' edges align."""

    gates: int
    ddm: bool
    activation: str

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, mode: Mode) -> Array:
        if self.ddm:
            rgb = DDM(3, self.activation, name="ddm")(rgb, depth, mode)
        rgb = ConvBN(WIDTH, 1, self.activation, name="rgb_transform")(rgb, mode)  # Eq. 3
        depth = ConvBN(WIDTH, 1, self.activation, name="depth_transform")(depth, mode)
        scales = [alignment(rgb, depth)]
        for _ in range(2):  # Eq. 5
            rgb, depth = halve_by_max(rgb), halve_by_max(depth)
            scales.append(alignment(rgb, depth))
        hidden = ConvBN(24, 1, self.activation, name="hidden")(jnp.concatenate(scales, axis=-1), mode)  # Eq. 6
        return ConvBN(self.gates, 1, "sigmoid", name="output")(hidden, mode)[:, 0, 0]


class DPEA(nn.Module):
    """Depth purification-enhanced attention: beta [N, H, W, gates], at level 1's size."""

    gates: int
    ddm: bool
    activation: str

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, deep_depth: Array, mode: Mode) -> Array:
        height, width = rgb.shape[1:3]
        if self.ddm:  # The paper pairs RGB level 1 with depth level 5, so the first takes the second's shape.
            pooled = adaptive_mean(rgb, deep_depth.shape[1:3])
            pooled = ConvBN(deep_depth.shape[-1], 1, self.activation, name="rgb_projection")(pooled, mode)
            deep_depth = DDM(1, self.activation, name="ddm")(pooled, deep_depth, mode)
        hint = resize(ConvBN(WIDTH, 1, self.activation, name="compress")(deep_depth, mode), (height, width))  # Eq. 7

        edges = ConvBN(WIDTH, 1, self.activation, name="rgb_transform")(rgb, mode)
        edges *= ConvBN(WIDTH, 1, self.activation, name="depth_transform")(depth, mode)
        for index in range(2):  # Eqs. 8 and 9
            hint = resize(hint + edges, (height // 2, width // 2))
            hint = ConvBN(WIDTH, 3, self.activation, dilation=2, name=f"recalibrate_{index}")(hint, mode)
            hint = resize(hint, (height, width))
        return ConvBN(self.gates, 3, "sigmoid", name="output")(edges + hint, mode)  # Eq. 10
