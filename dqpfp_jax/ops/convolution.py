"""Convolution with PyTorch's symmetric padding. `SAME` would shift the picture at stride 2."""

import functools
from types import ModuleType

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from dqpfp_jax.ops.batch_norm import normalise
from dqpfp_jax.ops.cpu import dense, depthwise
from dqpfp_jax.ops.cpu.rectifiers import RECTIFIERS, Rectifier, split
from dqpfp_jax.ops.cpu.windows import Window
from dqpfp_jax.ops.cpu.winograd import pays_off, winograd
from dqpfp_jax.ops.formulation import is_stock, is_tuned
from dqpfp_jax.ops.moments import Moments
from dqpfp_jax.ops.precision import at_least_float32

NARROW_CHANNELS = 4


def convolve(x: Array, kernel: Array, *, stride: int = 1, dilation: int = 1) -> Array:
    """Convolves [N, H, W, C] with an odd kernel: dense [k, k, C, F], or depthwise [k, k, 1, C]."""
    kernel = kernel.astype(x.dtype)
    if is_tuned() and _fits_a_kernel(x, kernel):
        wide, window = (at_least_float32(x), at_least_float32(kernel)), Window(len(kernel), stride, dilation)
        if pays_off(x, kernel, window):
            return winograd(*wide).astype(x.dtype)
        return (_with_pictures_as_channels if _is_narrow(x, kernel) else _tuned)(*wide, window).astype(x.dtype)
    if not is_stock() and kernel.shape[:3] == (1, 1, x.shape[-1]):  # cuDNN would need three transposed kernels
        return jnp.tensordot(x[:, ::stride, ::stride], kernel[0, 0], 1)
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride,) * 2,
        [(dilation * (len(kernel) // 2),) * 2] * 2,
        rhs_dilation=(dilation,) * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def _fits_a_kernel(x: Array, kernel: Array) -> bool:
    """A kernel checks no bounds. XLA runs any other shapes, or says what is wrong with them."""
    size, channels = len(kernel), x.shape[-1]
    shapes = (size, size, channels, kernel.shape[-1]), (size, size, 1, channels)
    return x.ndim == 4 and x.size > 0 and kernel.size > 0 and size % 2 == 1 and kernel.shape in shapes


def _is_narrow(x: Array, kernel: Array) -> bool:
    return len(x) > 1 and len(kernel) > 1 and kernel.shape[2] <= NARROW_CHANNELS and kernel.shape[2:] == (x.shape[3], 1)


def _with_pictures_as_channels(x: Array, kernel: Array, window: Window) -> Array:
    """One output channel would leave each vector all but empty, so the batch fills it, in a depthwise convolution."""
    batch, height, width, channels = x.shape
    planes = x.transpose(1, 2, 3, 0).reshape(1, height, width, channels * batch)
    y = _tuned(planes, kernel.swapaxes(2, 3).repeat(batch, axis=3), window)
    return functools.reduce(jnp.add, jnp.split(y, channels, axis=3)).swapaxes(0, 3)


def _kind(x: Array, kernel: Array) -> ModuleType:
    return depthwise if kernel.shape[2] < x.shape[3] else dense


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
@functools.partial(jax.jit, static_argnums=2)
def _tuned(x: Array, kernel: Array, window: Window) -> Array:
    return _kind(x, kernel).forward(x, kernel, window, None, Rectifier())


@functools.partial(jax.jit, static_argnums=0)
def _tuned_backward(window: Window, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = saved
    return _kind(x, kernel).backward(x, kernel, dy, window)


_tuned.defvjp(lambda x, kernel, window: (_tuned(x, kernel, window), (x, kernel)), _tuned_backward)


def _in_two_passes(
    window: Window, x: Array, kernel: Array, moments: Moments, scale: Array, bias: Array, activation: Partial
) -> Array:
    y = convolve(x, kernel, stride=window.stride, dilation=window.dilation)
    return normalise(y, moments, scale, bias, activation)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
@functools.partial(jax.jit, static_argnums=0)
def convolve_and_normalise(
    window: Window, x: Array, kernel: Array, moments: Moments, scale: Array, bias: Array, activation: Partial
) -> Array:
    """A CPU's layer in evaluation: BatchNorm folds into a gain and a shift, which the convolution's kernel applies."""
    if pays_off(x, kernel, window) or not _fits_a_kernel(x, kernel) or len(kernel) != window.size:
        return _in_two_passes(window, x, kernel, moments, scale, bias, activation)
    wide, (inside, outside) = at_least_float32(x), split(activation)
    gain = scale * moments.inverse_deviation
    affine = jnp.stack([gain, bias - moments.mean * gain]).astype(wide.dtype).reshape(2, kernel.shape[3])
    kernel = kernel.astype(x.dtype).astype(wide.dtype)
    y = _kind(x, kernel).forward(wide, kernel, window, affine, RECTIFIERS[inside.func])
    return outside(y).astype(x.dtype)


convolve_and_normalise.defvjp(
    lambda window, *arrays: jax.vjp(functools.partial(_in_two_passes, window), *arrays),
    lambda _, pull_back, dy: pull_back(dy),
)
