"""BatchNorm together with the activation that follows it."""

import functools
import math
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from dqpfp_jax.ops.cpu.sums import at_least_float32, channel_sums
from dqpfp_jax.ops.formulation import is_stock, is_tuned

EPSILON = 1e-5

T = TypeVar("T")


class Moments(NamedTuple):
    mean: Array  # [C]
    variance: Array  # [C]


def _per_channel(vector: Array) -> Array:
    return lax.expand_dims(vector, (0, 1, 2))


def _cpu_barrier(values: T) -> T:
    """An accelerator would launch a kernel to write each of them."""
    return lax.optimization_barrier(values) if is_tuned() else values


def _standardise(x: Array, moments: Moments) -> Array:
    return (at_least_float32(x) - _per_channel(moments.mean)) * _per_channel(lax.rsqrt(moments.variance + EPSILON))


@jax.jit
def normalise(x: Array, moments: Moments, scale: Array, bias: Array, activation: Partial) -> Array:
    """BatchNorm with given statistics, as in evaluation."""
    return activation(_standardise(x, moments) * _per_channel(scale) + _per_channel(bias)).astype(x.dtype)


def batch_norm(
    x: Array, scale: Array, bias: Array, activation: Partial, axis_name: str | None = None
) -> tuple[Array, Moments]:
    """BatchNorm with the batch's statistics, taken over all devices of `axis_name`.

    Also returns those statistics, without a gradient, and with the variance unbiased as PyTorch tracks it.
    """
    y, (mean, variance) = (_stock if is_stock() else _fused)(x, scale, bias, activation, axis_name)
    count = _count(x, axis_name)
    return y, lax.stop_gradient(Moments(mean, variance * (count / (count - 1))))


def _count(x: Array, axis_name: str | None) -> int:
    return math.prod(x.shape[:3]) * (lax.axis_size(axis_name) if axis_name else 1)


def _over_devices(local: Moments, axis_name: str | None) -> Moments:
    """The law of total variance, in one exchange."""
    if axis_name is None:
        return local
    means, variances = lax.all_gather(jnp.stack(local), axis_name, axis=1)
    return Moments(means.mean(0), variances.mean(0) + means.var(0))


def _stock(x: Array, scale: Array, bias: Array, activation: Partial, axis_name: str | None) -> tuple[Array, Moments]:
    wide = at_least_float32(x)
    moments = _over_devices(Moments(wide.mean((0, 1, 2)), wide.var((0, 1, 2))), axis_name)
    return normalise(x, moments, scale, bias, activation), moments


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def _fused(x: Array, scale: Array, bias: Array, activation: Partial, axis_name: str | None) -> tuple[Array, Moments]:
    """Two passes over `x` each way, and nothing but `x` is kept between them."""
    return _forward(x, scale, bias, activation, axis_name)[0]


_Saved = tuple[Array, Moments, Array, Array, Partial]


@functools.partial(jax.jit, static_argnums=4)
def _forward(
    x: Array, scale: Array, bias: Array, activation: Partial, axis_name: str | None
) -> tuple[tuple[Array, Moments], _Saved]:
    x = _cpu_barrier(x)  # or XLA computes it again for each pass
    # E[x^2] - E[x]^2 needs one pass but cancels when the mean is large, so measure from one of the values.
    origin = at_least_float32(x[0, x.shape[1] // 2, x.shape[2] // 2])
    offsets = at_least_float32(x) - _per_channel(origin)
    first, second = (total / _count(x, None) for total in channel_sums([offsets, offsets * offsets]))
    moments = _over_devices(Moments(origin + first, jnp.maximum(second - first * first, 0)), axis_name)
    moments = _cpu_barrier(moments)
    return (normalise(x, moments, scale, bias, activation), moments), (x, moments, scale, bias, activation)


@functools.partial(jax.jit, static_argnums=0)
def _backward(
    axis_name: str | None, saved: _Saved, cotangents: tuple[Array, Moments]
) -> tuple[Array, Array, Array, None]:
    """dx = scale / deviation * (dz - mean(dz) - standard * mean(dz * standard)), with z the activation's input."""
    # The barrier stops XLA from keeping the forward pass's intermediates instead of recomputing them.
    (x, moments, scale, bias, activation), dy = _cpu_barrier((saved, cotangents[0]))

    def recomputed(x: Array, dy: Array) -> tuple[Array, Array]:
        standard = _standardise(x, moments)
        _, through_activation = jax.vjp(activation, standard * _per_channel(scale) + _per_channel(bias))
        return standard, through_activation(at_least_float32(dy))[0]

    x, dy = (x, dy) if is_tuned() else lax.optimization_barrier((x, dy))
    standard, dz = recomputed(x, dy)
    dbias, dscale = channel_sums([dz, dz * standard])
    if is_tuned():
        totals = lax.psum(jnp.stack([dbias, dscale]), axis_name) if axis_name else jnp.stack([dbias, dscale])
        mean_dz, mean_dz_standard = map(_per_channel, totals / _count(x, axis_name))
        centred = dz - mean_dz - standard * mean_dz_standard
    else:  # Each pass computes dz for itself, and arithmetic on the sums alone would be one more kernel.
        sums = lax.psum((dbias, dscale), axis_name) if axis_name else (dbias, dscale)
        x, dy, sums = lax.optimization_barrier((x, dy, sums))
        standard, dz = recomputed(x, dy)
        centred = dz - (_per_channel(sums[0]) + standard * _per_channel(sums[1])) / _count(x, axis_name)
    gain = _per_channel(scale * lax.rsqrt(moments.variance + EPSILON))
    return (gain * centred).astype(x.dtype), dscale, dbias, None


_fused.defvjp(_forward, _backward)
