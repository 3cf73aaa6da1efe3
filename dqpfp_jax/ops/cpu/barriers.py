"""A way to stop XLA's CPU backend from fusing too much."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dqpfp_jax.ops.formulation import is_tuned

T = TypeVar("T")


def unfused(values: T) -> T:
    """The same arrays, behind a barrier that XLA moves no work across. Unlike `stored`, it is there on every device."""
    return lax.optimization_barrier(values)


def stored(x: Array) -> Array:
    """`x`, written to memory once instead of computed again inside whatever reads it."""
    return _stored(x) if is_tuned() else x


def stored_in_training(x: Array) -> Array:
    """`stored` for the rules of a custom gradient, where it cannot tell that it is in training.

    There, barriers are gone by the time that XLA fuses. It never fuses a division with two readers.
    """
    if not is_tuned():
        return x
    one = lax.optimization_barrier(np.ones((), x.dtype))
    quotient = x / one
    return jnp.where(one > 0, quotient, quotient[(0,) * quotient.ndim] / one)


@jax.custom_jvp
def _stored(x: Array) -> Array:
    """Prediction is compiled with its barriers kept, so it needs no more than this."""
    return lax.optimization_barrier(x)


_stored.defjvp(lambda primals, tangents: (stored_in_training(primals[0]), tangents[0]))
