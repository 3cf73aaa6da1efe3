"""A decoder for a frozen backbone, which cannot itself relate the depth to the picture. It is not in the paper."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from dqpfp_jax.models.backbones.vit import Block
from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import Conv, ConvBN
from dqpfp_jax.ops.resize import resize

TOKEN_WIDTH = 192
BLOCKS = 4
LEVEL_WIDTHS = (16, 40, 80)  # of the three fine levels


class TransformerDecoder(nn.Module):
    """Two stages, as in Eq. 12: the coarse levels decide what is salient, and the fine ones draw its outline."""

    activation: str

    @nn.compact
    def __call__(self, levels: Sequence[Array], mode: Mode) -> Array:
        coarse = jnp.concatenate([levels[3], resize(levels[4], levels[3].shape[1:3])], axis=-1)
        x = ConvBN(TOKEN_WIDTH, name="tokens")(coarse, mode)
        tokens = x.reshape(len(x), -1, TOKEN_WIDTH)
        for index in range(BLOCKS):
            tokens = Block(name=f"blocks_{index}")(tokens, mode)
        x = tokens.reshape(x.shape)

        for level, width in reversed(list(enumerate(LEVEL_WIDTHS))):
            x = resize(ConvBN(width, 3, name=f"narrow_{level}")(x, mode), levels[level].shape[1:3])
            x = jnp.concatenate([x, levels[level]], axis=-1)
            x = ConvBN(width, 3, self.activation, name=f"merge_{level}")(x, mode)
            x = ConvBN(width, 3, self.activation, name=f"refine_{level}")(x, mode)
        return Conv(1, 3, name="logit")(x)
