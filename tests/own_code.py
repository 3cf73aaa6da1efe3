"""A user's own networks and loss, which know nothing of the package."""

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn


class SmallViT(nn.Module):
    width: int = 16
    patch: int = 5
    hidden: tuple[int, ...] = (24,)
    dropout: float = 0.1
    activation: str = "gelu"  # DQPFPNet has a field of this name too
    dtype: type = jnp.float32

    @nn.compact
    def __call__(self, rgb, depth, *, train):
        x = nn.Conv(self.width, (self.patch,) * 2, self.patch, "VALID")(jnp.concatenate([rgb, depth], -1))
        batch, rows, columns, _ = x.shape
        x = x.reshape(batch, rows * columns, self.width)
        x += self.param("position", nn.initializers.normal(0.02), (1, rows * columns, self.width))
        x += nn.MultiHeadAttention(2, dropout_rate=self.dropout, deterministic=not train)(nn.LayerNorm()(x))
        for width in self.hidden:
            y = getattr(nn, self.activation)(nn.Dense(width, dtype=self.dtype)(nn.LayerNorm()(x)))
            x += nn.Dense(self.width)(nn.Dropout(self.dropout, deterministic=not train)(y))
        return jax.image.resize(nn.Dense(1)(x).reshape(batch, rows, columns), rgb.shape[:3], "bilinear")


class StockLayers(nn.Module):
    """Flax's BatchNorm, a counter, a sown value, a stream of its own and a layer that only training has."""

    noise: float = 0.0

    @nn.compact
    def __call__(self, rgb, depth, *, train):
        x = nn.BatchNorm(not train, momentum=0.5)(nn.Conv(4, (3, 3))(jnp.concatenate([rgb, depth], -1)))
        self.sow("losses", "size", x.std())
        passes = self.variable("counters", "passes", lambda: jnp.zeros((), jnp.int32))
        if train:
            passes.value += not self.is_initializing()
            x += self.noise * nn.Dense(4, name="jitter")(jax.random.normal(self.make_rng("jitter"), x.shape, x.dtype))
        return nn.Dense(1)(nn.tanh(x))[..., 0]


def focal(logits, masks):
    return optax.sigmoid_focal_loss(logits, masks).mean()
