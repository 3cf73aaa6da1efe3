"""A way to stop XLA's CPU backend from fusing too much."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dqpfp_jax.ops.formulation import is_tuned


def stored(x: Array) -> Array:
    """`x`, written to memory once instead of computed again inside whatever reads it."""
    return _stored(x) if is_tuned() else x


@jax.custom_jvp
def _stored(x: Array) -> Array:
    """An optimisation barrier is gone by the time that XLA fuses. It never fuses a division with two readers."""
    one = lax.optimization_barrier(np.ones((), x.dtype))
    quotient = x / one
    return jnp.where(one > 0, quotient, quotient[(0,) * x.ndim] / one)


_stored.defjvp(lambda primals, tangents: (_stored(*primals), tangents[0]))
