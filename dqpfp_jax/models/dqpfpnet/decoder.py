"""DQPFPNet from the fused features to the map: pyramid pooling and the dual-stage decoder (section 3.3)."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import Conv, ConvBN, SeparableConv
from dqpfp_jax.ops.pooling import adaptive_mean, global_mean
from dqpfp_jax.ops.resize import resize

WIDTH = 16


class PPM(nn.Module):
    """PSPNet's pyramid pooling module, which makes the sixth level."""

    activation: str

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        pyramid = [x]
        for index, bins in enumerate((1, 2, 3, 6)):
            branch = ConvBN(x.shape[-1] // 4, 1, self.activation, name=f"branches_{index}")
            pyramid.append(resize(branch(adaptive_mean(x, (bins, bins)), mode), x.shape[1:3]))
        return ConvBN(32, 1, self.activation, name="merge")(jnp.concatenate(pyramid, axis=-1), mode)


class Compress(nn.Module):
    """Eq. 11: a separable convolution to 16 channels, then channel attention."""

    activation: str

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        x = SeparableConv(WIDTH, self.activation, name="separable")(x, mode)
        hidden = ConvBN(WIDTH, 1, self.activation, name="hidden")(global_mean(x), mode)
        return x * nn.sigmoid(Conv(WIDTH, name="output")(hidden))


class Decoder(nn.Module):
    """Six levels to one logit per pixel of level 1."""

    dual_stage: bool
    activation: str

    @nn.compact
    def __call__(self, levels: Sequence[Array], mode: Mode) -> Array:
        size = levels[0].shape[1:3]
        levels = [Compress(self.activation, name=f"compress_{index}")(x, mode) for index, x in enumerate(levels)]
        low = levels[0] + resize(levels[1], size) + resize(levels[2], size)  # Eq. 12
        coarse = levels[3].shape[1:3]
        high = resize(levels[3] + resize(levels[4], coarse) + resize(levels[5], coarse), size)
        x = jnp.concatenate([low, high], axis=-1) if self.dual_stage else low + high  # Eq. 13
        for index in range(2):
            x = SeparableConv(WIDTH, self.activation, name=f"head_{index}")(x, mode)
        return Conv(1, 3, name="logit")(x)
