"""Convolutions and the blocks that are made of them."""

from collections.abc import Callable

from flax import linen as nn
from jax import Array

from dqpfp_jax.ops.convolution import convolve

Activation = Callable[[Array], Array]

# PyTorch's default, uniform within 1 / sqrt(fan in). Flax's is 1.7 times larger.
KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class ConvBN(nn.Module):
    """Convolution, BatchNorm and activation."""

    features: int
    size: int = 1
    stride: int = 1
    dilation: int = 1
    depthwise: bool = False
    activation: Activation | None = nn.relu

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        shape = (self.size, self.size, 1 if self.depthwise else x.shape[-1], self.features)
        # `nn.Conv` would do, but its depthwise convolution is many times slower on a CPU.
        x = convolve(x, self.param("kernel", KERNEL_INIT, shape), stride=self.stride, dilation=self.dilation)
        # The fast variance cancels badly on pooled maps, whose values differ little between pictures.
        x = nn.BatchNorm(not train, momentum=0.9, dtype=x.dtype, use_fast_variance=False, name="norm")(x)
        return self.activation(x) if self.activation else x


class SeparableConv(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = ConvBN(x.shape[-1], 3, depthwise=True, name="depthwise")(x, train)
        return ConvBN(self.features, name="pointwise")(x, train)


class InvertedResidual(nn.Module):
    expansion: int
    features: int
    stride: int
    dilation: int
    activation: Activation

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        width = self.expansion * x.shape[-1]
        y = ConvBN(width, activation=self.activation, name="expand")(x, train) if self.expansion > 1 else x
        y = ConvBN(width, 3, self.stride, self.dilation, True, self.activation, name="depthwise")(y, train)
        y = ConvBN(self.features, activation=None, name="project")(y, train)
        return x + y if x.shape == y.shape else y
