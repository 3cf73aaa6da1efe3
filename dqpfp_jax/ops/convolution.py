"""Convolution with PyTorch's symmetric padding. `SAME` would shift the picture at stride 2."""

import functools

import jax
from jax import Array, lax

from dqpfp_jax.ops.depthwise import depthwise
from dqpfp_jax.ops.formulation import is_tuned

_stock = functools.partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def convolve(x: Array, kernel: Array, *, stride: int = 1, dilation: int = 1) -> Array:
    """Convolves [N, H, W, C] with an odd kernel: dense [k, k, C, F], or depthwise [k, k, 1, C]."""
    kernel = kernel.astype(x.dtype)
    if not is_tuned():
        return _plain(x, kernel, stride, dilation)
    if kernel.shape[2] < x.shape[-1]:
        return depthwise(x, kernel, stride, dilation)
    if len(kernel) == 1:
        return _pointwise(x[:, ::stride, ::stride], kernel[0, 0])
    return _dense(x, kernel, stride, dilation)


def _plain(x: Array, kernel: Array, stride: int, dilation: int) -> Array:
    padding = [(dilation * (len(kernel) // 2),) * 2] * 2
    groups = x.shape[-1] // kernel.shape[2]
    return _stock(x, kernel, (stride,) * 2, padding, rhs_dilation=(dilation,) * 2, feature_group_count=groups)


def _pointwise(x: Array, matrix: Array) -> Array:
    return (x.reshape(-1, x.shape[-1]) @ matrix).reshape(*x.shape[:-1], -1)


def _dense_backward(stride: int, dilation: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    """The usual gradients, transposed to NHWC. Inside a loop or a branch, XLA runs any other layout as scalar code."""
    x, kernel = saved
    margin, strides, dilations = dilation * (len(kernel) // 2), (stride,) * 2, (dilation,) * 2
    skipped = [(length - 1) % stride for length in x.shape[1:3]]  # past the last window's centre
    mirrored = kernel[::-1, ::-1].swapaxes(2, 3)
    dx = _stock(dy, mirrored, (1, 1), [(margin, margin + n) for n in skipped], strides, dilations)
    # With batch and channels exchanged, the sum over pictures is the convolution's own.
    padding = [(margin, margin - n) for n in skipped]
    dkernel = _stock(x.transpose(3, 1, 2, 0), dy.transpose(1, 2, 0, 3), dilations, padding, rhs_dilation=strides)
    return dx, dkernel.transpose(1, 2, 0, 3)


_dense = jax.custom_vjp(_plain, nondiff_argnums=(2, 3))
_dense.defvjp(lambda x, kernel, *geometry: (_plain(x, kernel, *geometry), (x, kernel)), _dense_backward)
