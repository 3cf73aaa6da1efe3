"""From the five fused levels to logits at stride 2."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from examples.dfmnet.layers import KERNEL_INIT, ConvBN, SeparableConv
from examples.dfmnet.resampling import adaptive_average, resize

WIDTH = 32
BINS = (1, 2, 3, 6)


class PyramidPooling(nn.Module):
    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        pooled = [ConvBN(x.shape[-1] // 4, name=f"bins_{bins}")(adaptive_average(x, bins), train) for bins in BINS]
        joined = jnp.concatenate([x, *(resize(each, x.shape[1:3]) for each in pooled)], axis=-1)
        return ConvBN(WIDTH, name="out")(joined, train)


class Compression(nn.Module):
    """Brings one level to the decoder's width, and weights its channels."""

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = SeparableConv(WIDTH, name="conv")(x, train)
        hidden = ConvBN(WIDTH, name="squeeze")(x.mean(axis=(1, 2), keepdims=True), train)
        return x * nn.sigmoid(nn.Dense(WIDTH, dtype=x.dtype, kernel_init=KERNEL_INIT, name="excite")(hidden))


class Decoder(nn.Module):
    """The first stage adds the levels in a fine and a coarse group, and the second fuses the two."""

    @nn.compact
    def __call__(self, levels: Sequence[Array], train: bool) -> Array:
        context = PyramidPooling(name="pyramid")(levels[-1], train)
        c1, c2, c3, c4, c5 = (Compression(name=f"level_{level}")(x, train) for level, x in enumerate(levels, 1))
        size = c1.shape[1:3]
        fine = c1 + resize(c2, size) + resize(c3, size)
        coarse = resize(c4 + c5 + context, size)

        x = jnp.concatenate([coarse, fine], axis=-1)
        for index in range(2):
            x = SeparableConv(WIDTH, name=f"fusion_{index}")(x, train)
        return nn.Dense(1, kernel_init=KERNEL_INIT, name="head")(x)
