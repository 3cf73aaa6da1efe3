"""The two gates that say how much of each level's depth feature joins the RGB feature."""

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from examples.dfmnet.layers import ConvBN
from examples.dfmnet.resampling import resize

LEVELS = 5
WIDTH = 16


class DQW(nn.Module):
    """Depth quality-inspired weighting: alpha, [N, 5], from how well the edges of the two first levels agree."""

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, train: bool) -> Array:
        rgb, depth = ConvBN(WIDTH, name="rgb")(rgb, train), ConvBN(WIDTH, name="depth")(depth, train)
        alignments = [_alignment(rgb, depth)]
        for _ in range(2):
            rgb, depth = (nn.max_pool(x, (2, 2), (2, 2)) for x in (rgb, depth))
            alignments.append(_alignment(rgb, depth))
        hidden = ConvBN(24, name="hidden")(jnp.concatenate(alignments, axis=-1), train)
        return ConvBN(LEVELS, activation=nn.sigmoid, name="out")(hidden, train)[:, 0, 0]


def _alignment(a: Array, b: Array) -> Array:
    # mean(a b) / mean(a + b). The floor gives 0 in place of 0 / 0 where ReLU has silenced a channel of both.
    product, total = (x.mean(axis=(1, 2), keepdims=True) for x in (a * b, a + b))
    return product / jnp.maximum(total, 1e-12)


class DHA(nn.Module):
    """Depth holistic attention: beta, [N, H / 2, W / 2, 5], from the coarsest depth feature and the common edges."""

    @nn.compact
    def __call__(self, rgb: Array, depth: Array, coarse_depth: Array, train: bool) -> Array:
        height, width = size = depth.shape[1:3]
        edges = ConvBN(WIDTH, name="rgb")(rgb, train) * ConvBN(WIDTH, name="depth")(depth, train)
        guide = resize(ConvBN(WIDTH, name="guide")(coarse_depth, train), size)

        # One layer serves both recalibrations, as in the authors' code, and so in their checkpoints.
        recalibration = ConvBN(WIDTH, 3, dilation=2, name="recalibration")
        total = edges
        for _ in range(2):
            halved = resize(edges + guide, ((height + 1) // 2, (width + 1) // 2))
            guide = edges + resize(recalibration(halved, train), size)
            total += guide
        return ConvBN(LEVELS, 3, activation=nn.sigmoid, name="out")(total, train)
