"""BatchNorm together with the activation that follows it."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from dqpfp_jax.ops.cpu import normalisation as kernels
from dqpfp_jax.ops.cpu.rectifiers import split
from dqpfp_jax.ops.formulation import is_stock, is_tuned
from dqpfp_jax.ops.moments import Moments
from dqpfp_jax.ops.precision import at_least_float32


def _per_channel(vector: Array) -> Array:
    return lax.expand_dims(vector, (0, 1, 2))


def _standardise(x: Array, moments: Moments) -> Array:
    return (at_least_float32(x) - _per_channel(moments.mean)) * _per_channel(moments.inverse_deviation)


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
    if is_stock() or not x.size:
        y, (mean, variance) = _stock(x, scale, bias, activation, axis_name)
    elif is_tuned():
        inside, outside = split(activation)
        y, (mean, variance) = _fused(x, scale, bias, inside, axis_name)
        y = outside(at_least_float32(y)).astype(x.dtype)
    else:
        y, (mean, variance) = _fused(x, scale, bias, activation, axis_name)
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
    moments_of, apply = (kernels.moments_of, kernels.activated) if is_tuned() else (_plain_moments, normalise)
    moments = _over_devices(moments_of(x), axis_name)
    return (apply(x, moments, scale, bias, activation), moments), (x, moments, scale, bias, activation)


def _plain_moments(x: Array) -> Moments:
    """E[x^2] - E[x]^2 needs one pass but cancels when the mean is large, so it is measured from one of the values."""
    origin = at_least_float32(x[0, x.shape[1] // 2, x.shape[2] // 2])
    offsets = at_least_float32(x) - _per_channel(origin)
    first, second = (total / _count(x, None) for total in _channel_sums(offsets, offsets * offsets))
    return Moments(origin + first, jnp.maximum(second - first * first, 0))


@functools.partial(jax.jit, static_argnums=0)
def _backward(
    axis_name: str | None, saved: _Saved, cotangents: tuple[Array, Moments]
) -> tuple[Array, Array, Array, None]:
    """dx = scale / deviation * (dz - mean(dz) - standard * mean(dz * standard)), with z the activation's input."""
    return *(_tuned_backward if is_tuned() else _plain_backward)(*saved, cotangents[0], axis_name), None


def _tuned_backward(
    x: Array, moments: Moments, scale: Array, bias: Array, activation: Partial, dy: Array, axis_name: str | None
) -> tuple[Array, Array, Array]:
    layer = x, dy, moments, scale, bias, activation
    dscale, dbias = kernels.parameter_gradients(*layer)
    sums = list(lax.pmean(jnp.stack([dscale, dbias]), axis_name)) if axis_name else [dscale, dbias]
    return kernels.input_gradient(*layer, sums), dscale.astype(scale.dtype), dbias.astype(bias.dtype)


def _plain_backward(
    x: Array, moments: Moments, scale: Array, bias: Array, activation: Partial, dy: Array, axis_name: str | None
) -> tuple[Array, Array, Array]:
    """The barriers have each pass compute dz for itself. Arithmetic on the sums alone would be one more kernel."""

    def recomputed(x: Array, dy: Array) -> tuple[Array, Array]:
        standard = _standardise(x, moments)
        _, through_activation = jax.vjp(activation, standard * _per_channel(scale) + _per_channel(bias))
        return standard, through_activation(at_least_float32(dy))[0]

    x, dy = lax.optimization_barrier((x, dy))
    standard, dz = recomputed(x, dy)
    dbias, dscale = _channel_sums(dz, dz * standard)
    sums = lax.psum((dbias, dscale), axis_name) if axis_name else (dbias, dscale)
    x, dy, sums = lax.optimization_barrier((x, dy, sums))
    standard, dz = recomputed(x, dy)
    centred = dz - (_per_channel(sums[0]) + standard * _per_channel(sums[1])) / _count(x, axis_name)
    gain = _per_channel(scale * moments.inverse_deviation)
    return (gain * centred).astype(x.dtype), dscale, dbias


def _channel_sums(*terms: Array) -> Sequence[Array]:
    """One reduction for all, which keeps the terms out of memory."""
    zeros = [np.zeros((), term.dtype) for term in terms]
    return lax.reduce(list(terms), zeros, lambda left, right: list(map(lax.add, left, right)), (0, 1, 2))


_fused.defvjp(_forward, _backward)
