"""1 x 1 convolution as matrix products, each in the shape that XLA's CPU libraries run fastest."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

FEW_CHANNELS = 8


@jax.custom_vjp
def pointwise(x: Array, matrix: Array) -> Array:
    """[N, H, W, C] times [C, F]."""
    pixels = math.gcd(x.shape[2], 4) if min(matrix.shape) < FEW_CHANNELS else 1
    if pixels > 1:  # A few channels leave vector registers empty, so several pixels go side by side.
        matrix = jnp.kron(jnp.eye(pixels, dtype=matrix.dtype), matrix)
    return (x.reshape(-1, len(matrix)) @ matrix).reshape(*x.shape[:-1], -1)


def _backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, matrix = saved
    inputs, outputs = x.reshape(-1, x.shape[-1]), dy.reshape(-1, dy.shape[-1])
    # The sum over pixels is twice as fast with the narrow operand first. The barrier keeps XLA from turning it back.
    is_widening = x.shape[-1] <= dy.shape[-1]
    dmatrix = inputs.T @ outputs if is_widening else lax.optimization_barrier(outputs.T @ inputs).T
    return pointwise(dy, matrix.T), dmatrix


pointwise.defvjp(lambda x, matrix: (pointwise(x, matrix), (x, matrix)), _backward)
