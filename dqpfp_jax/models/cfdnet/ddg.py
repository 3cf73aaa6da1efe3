"""CFDNet's decoder: context-aware content (section 3.2 of its paper) and dense decode guidance (section 3.3)."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import Conv, ConvBN
from dqpfp_jax.ops.resize import resize

WIDTH = 256


class CAC(nn.Module):
    """The input plus four depthwise convolutions of it, which see ever further."""

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        return x + sum(
            Conv(WIDTH, 3, dilation=dilation, depthwise=True, name=f"dilated_{index}")(x)
            for index, dilation in enumerate((1, 3, 5, 7))
        )


class DDG(nn.Module):
    """One level: Y_i = CAC(conv(concat(E_i G_k for every k > i, G_(i+1)))), with `guides` from G_(i+1) up."""

    dense: bool
    cac: bool

    @nn.compact
    def __call__(self, encoded: Array, guides: Sequence[Array], mode: Mode) -> Array:
        guides = [resize(guide, encoded.shape[1:3]) for guide in (guides if self.dense else guides[:1])]
        guided = [encoded * guide for guide in guides] if self.dense else [encoded]
        merged = ConvBN(WIDTH, 1, "relu", name="merge")(jnp.concatenate([*guided, guides[0]], axis=-1), mode)
        return (CAC(name="cac") if self.cac else ConvBN(WIDTH, 3, "relu", name="context"))(merged, mode)


class StreamDecoder(nn.Module):
    """One stream's five levels to the logits of levels 1 to 4."""

    ddg: bool
    cac: bool

    @nn.compact
    def __call__(self, levels: Sequence[Array], mode: Mode) -> list[Array]:
        encoded = [ConvBN(WIDTH, 3, "relu", name=f"encode_{index}")(x, mode) for index, x in enumerate(levels)]
        y = encoded[-1]
        guides: list[Array] = []
        logits: list[Array] = []
        for index in reversed(range(len(levels) - 1)):
            guides.insert(0, ConvBN(WIDTH, 3, "relu", name=f"guide_{index}")(y, mode) if self.ddg else y)
            y = mode.run(DDG(self.ddg, self.cac, name=f"ddg_{index}"), encoded[index], guides)
            logits.insert(0, Conv(1, 3, name=f"heads_{index}")(y))
        return logits
