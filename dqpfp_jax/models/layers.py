"""Convolution, BatchNorm and activation layers that start and behave as PyTorch's do."""

import hashlib
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array, lax
from jax.tree_util import Partial
from jax.typing import DTypeLike

from dqpfp_jax.models.interface import Mode
from dqpfp_jax.ops.batch_norm import batch_norm, normalise
from dqpfp_jax.ops.convolution import convolve, convolve_and_normalise
from dqpfp_jax.ops.cpu.barriers import unfused
from dqpfp_jax.ops.cpu.windows import Window
from dqpfp_jax.ops.formulation import is_tuned
from dqpfp_jax.ops.moments import Moments
from dqpfp_jax.ops.noise import uniform
from dqpfp_jax.ops.rrelu import rrelu

ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "rrelu": rrelu,
    "relu": nn.relu,
    "relu6": nn.relu6,
    "sigmoid": nn.sigmoid,
    "tanh": nn.tanh,
    "elu": nn.elu,
    "hard_swish": nn.hard_swish,
    "identity": jax.nn.identity,
}
NEW_STATISTICS_WEIGHT = 0.1


def layer_seed(seed: Array, path: tuple[str, ...]) -> Array:
    """A layer's own RReLU seed. It follows from the layer's name, so an ablation leaves the others' noise alone."""
    return seed ^ np.frombuffer(hashlib.sha256("/".join(path).encode()).digest(), "<u4", count=2)


def activation_of(layer: nn.Module, name: str, mode: Mode, batch_size: int) -> Partial:
    """The named activation as a function of one array, holding this layer's noise if it needs any."""
    if name != "rrelu" or not mode.train:
        return Partial(ACTIVATIONS[name])
    if mode.seed is None:
        raise ValueError("training with RReLU needs a key: pass rngs={'rrelu': key}")
    device = lax.axis_index(mode.execution.axis_name) if mode.execution.axis_name else 0
    return Partial(rrelu, seed=layer_seed(mode.seed, layer.path), first_picture=device * batch_size)


def fan_in_uniform(fan_in: int) -> Callable[..., Array]:
    """PyTorch's initialiser. Flax's default is 1.7 times larger, which slows learning under BatchNorm and Adam."""
    bound = 1 / math.sqrt(fan_in)

    def initial(key: Array, shape: tuple[int, ...], dtype: DTypeLike = jnp.float32) -> Array:
        return uniform(jax.random.key_data(key), shape, -bound, bound).astype(dtype)

    return initial


class Conv(nn.Module):
    features: int
    size: int = 1
    stride: int = 1
    dilation: int = 1
    depthwise: bool = False
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, 1 if self.depthwise else x.shape[-1], self.features)
        initial = fan_in_uniform(math.prod(shape[:3]))
        y = convolve(x, self.param("kernel", initial, shape), stride=self.stride, dilation=self.dilation)
        if self.use_bias:
            y += self.param("bias", initial, (self.features,)).astype(y.dtype)[None, None, None]
        return y


class BatchNorm(nn.Module):
    """BatchNorm and the activation after it."""

    activation: str = "identity"

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        mean = self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32)
        variance = self.variable("batch_stats", "var", jnp.ones, shape, jnp.float32)
        activation = activation_of(self, self.activation, mode, len(x))
        if not mode.train or self.is_initializing():
            return normalise(x, Moments(mean.value, variance.value), scale, bias, activation)

        axis_name = mode.execution.axis_name if mode.execution.sync_batch_norm else None
        if len(x) * (lax.axis_size(axis_name) if axis_name else 1) < 2:
            raise ValueError("training needs two pictures or more: BatchNorm makes one pooled picture a constant")
        y, batch = batch_norm(x, scale, bias, activation, axis_name)
        mean.value += NEW_STATISTICS_WEIGHT * (batch.mean - mean.value)
        variance.value += NEW_STATISTICS_WEIGHT * (batch.variance - variance.value)
        return y


class ConvBN(nn.Module):
    """Convolution, BatchNorm and activation: the first paper's BRRConv, when that is RReLU."""

    features: int
    size: int = 1
    activation: str = "identity"
    stride: int = 1
    dilation: int = 1
    depthwise: bool = False

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        if is_tuned() and not (mode.train or self.is_initializing() or self.is_mutable_collection("intermediates")):
            return self._folded(x)
        x = Conv(self.features, self.size, self.stride, self.dilation, self.depthwise, use_bias=False, name="conv")(x)
        return BatchNorm(self.activation, name="bn")(x, mode)

    @nn.nowrap
    def _folded(self, x: Array) -> Array:
        params, statistics = self.variables["params"], self.variables["batch_stats"]["bn"]
        window, moments = Window(self.size, self.stride, self.dilation), Moments(statistics["mean"], statistics["var"])
        arrays = x, params["conv"]["kernel"], moments, params["bn"]["scale"], params["bn"]["bias"]
        return convolve_and_normalise(window, *arrays, Partial(ACTIVATIONS[self.activation]))


class SeparableConv(nn.Module):
    """The first paper's DSConv: 3 x 3 depthwise, then pointwise, with BatchNorm and the activation after both."""

    features: int
    activation: str

    @nn.compact
    def __call__(self, x: Array, mode: Mode) -> Array:
        if not mode.train:  # or XLA fuses the decoder's resizes and concatenation into one scalar loop
            x = unfused(x)
        x = ConvBN(x.shape[-1], 3, self.activation, depthwise=True, name="depthwise")(x, mode)
        return ConvBN(self.features, 1, self.activation, name="pointwise")(x, mode)
