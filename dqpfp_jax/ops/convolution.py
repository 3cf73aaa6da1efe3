"""Convolution with PyTorch's symmetric padding. `SAME` would shift the picture at stride 2."""

import jax.numpy as jnp
from jax import Array

from dqpfp_jax.ops.cpu.dense import dense, stock
from dqpfp_jax.ops.cpu.depthwise import depthwise
from dqpfp_jax.ops.cpu.narrow import narrow
from dqpfp_jax.ops.cpu.pointwise import FEW_CHANNELS, pointwise
from dqpfp_jax.ops.cpu.winograd import pays_off, winograd
from dqpfp_jax.ops.formulation import is_stock, is_tuned


def convolve(x: Array, kernel: Array, *, stride: int = 1, dilation: int = 1) -> Array:
    """Convolves [N, H, W, C] with an odd kernel: dense [k, k, C, F], or depthwise [k, k, 1, C]."""
    kernel = kernel.astype(x.dtype)
    if not is_tuned():
        if not is_stock() and kernel.shape[:3] == (1, 1, x.shape[-1]):  # cuDNN would need three transposed kernels
            return jnp.tensordot(x[:, ::stride, ::stride], kernel[0, 0], 1)
        return _stock(x, kernel, stride, dilation)
    if kernel.shape[2] < x.shape[-1]:
        return depthwise(x, kernel, stride, dilation)
    if len(kernel) == 1:
        return pointwise(x[:, ::stride, ::stride], kernel[0, 0])
    if stride == 1 and kernel.shape[3] < FEW_CHANNELS:
        return narrow(x, kernel, dilation)
    if stride == dilation == 1 and pays_off(x, kernel):
        return winograd(x, kernel)
    return dense(x, kernel, stride, dilation)


def _stock(x: Array, kernel: Array, stride: int, dilation: int) -> Array:
    padding = [(dilation * (len(kernel) // 2),) * 2] * 2
    groups = x.shape[-1] // kernel.shape[2]
    return stock(x, kernel, (stride,) * 2, padding, rhs_dilation=(dilation,) * 2, feature_group_count=groups)
