"""The type in which sums and statistics are taken."""

import jax.numpy as jnp
from jax import Array


def at_least_float32(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))
