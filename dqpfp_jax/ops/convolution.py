"""Convolution with PyTorch's symmetric padding. `SAME` would shift the picture at stride 2."""

from jax import Array, lax

from dqpfp_jax.ops.depthwise import depthwise
from dqpfp_jax.ops.formulation import is_tuned


def convolve(x: Array, kernel: Array, *, stride: int = 1, dilation: int = 1) -> Array:
    """Convolves [N, H, W, C] with an odd kernel: dense [k, k, C, F], or depthwise [k, k, 1, C]."""
    kernel = kernel.astype(x.dtype)
    groups = x.shape[-1] // kernel.shape[2]
    if is_tuned() and groups > 1:
        return depthwise(x, kernel, stride, dilation)
    if is_tuned() and len(kernel) == 1:
        return _pointwise(x[:, ::stride, ::stride], kernel[0, 0])
    return lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(dilation * (len(kernel) // 2),) * 2] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )


def _pointwise(x: Array, matrix: Array) -> Array:
    return (x.reshape(-1, x.shape[-1]) @ matrix).reshape(*x.shape[:-1], -1)
