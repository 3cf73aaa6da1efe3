"""Dense convolution and its gradients, in the layouts that XLA's CPU libraries run fastest."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dqpfp_jax.ops.cpu.barriers import stored_in_training
from dqpfp_jax.ops.cpu.pointwise import FEW_CHANNELS

FULL_VECTOR = 32  # channels

stock = functools.partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def dense(x: Array, kernel: Array, stride: int, dilation: int) -> Array:
    """Convolves [N, H, W, C] with an odd [k, k, C, F] kernel."""
    pixels = math.gcd(x.shape[2], FULL_VECTOR // max(kernel.shape[2:]) or 1)
    if pixels > 1 and stride == dilation == 1:
        return _side_by_side(x, kernel, pixels)
    return _convolve(x, kernel, stride, dilation, [(dilation * (len(kernel) // 2),) * 2] * 2)


def _convolve(
    x: Array, kernel: Array, stride: int, dilation: int, margins: list[tuple[int, int]], spacing: int = 1
) -> Array:
    """`spacing` spreads the pixels of `x` apart."""
    if math.prod(x.shape[1:3]) < math.prod(kernel.shape[:2]):  # XLA would exchange the two, which is 14 times slower
        padding = [(0, 0, 0), *((*margin, spacing - 1) for margin in margins), (0, 0, 0)]
        x, margins, spacing = lax.optimization_barrier(lax.pad(x, np.zeros((), x.dtype), padding)), [(0, 0)] * 2, 1
    return stock(x, kernel, (stride,) * 2, margins, (spacing,) * 2, (dilation,) * 2)


def _side_by_side(x: Array, kernel: Array, pixels: int) -> Array:
    """A few channels leave vector registers empty, so a run of pixels counts as one, under a banded kernel."""
    size, _, channels, features = kernel.shape
    margin = size // 2
    reach = math.ceil(margin / pixels)
    run, source, target, column = np.ogrid[-reach : reach + 1, :pixels, :pixels, :size]
    meets = (run * pixels + source - target + margin == column).astype(kernel.dtype)
    banded = jnp.einsum("rstj,ijcf->irsctf", meets, kernel).reshape(size, -1, pixels * channels, pixels * features)
    y = stock(x.reshape(*x.shape[:2], -1, pixels * channels), banded, (1, 1), [(margin, margin), (reach, reach)])
    return y.reshape(*x.shape[:3], features)


def _backward(stride: int, dilation: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    """Every convolution here is in NHWC. Inside a loop or a branch, XLA runs any other layout as scalar code."""
    x, kernel = saved
    dkernel = _kernel_gradient(x, dy, len(kernel), stride, dilation)
    if stride == 1:
        return dense(dy, _mirrored(kernel), 1, dilation), dkernel
    margin = dilation * (len(kernel) // 2)
    margins = [(margin, margin + (length - 1) % stride) for length in x.shape[1:3]]  # more past the last window
    return _convolve(dy, _mirrored(kernel), 1, dilation, margins, spacing=stride), dkernel


def _kernel_gradient(x: Array, dy: Array, size: int, stride: int, dilation: int) -> Array:
    """dkernel[i, j] = the sum over all pixels of `x`, shifted by (i, j), times `dy`."""
    channels, features = x.shape[-1], dy.shape[-1]
    if stride == 1 and channels > features:  # The operand that shifts is the dear one, so the narrower one does.
        return _mirrored(_kernel_gradient(dy, x, size, 1, dilation))
    if stride == 1 and features < FULL_VECTOR:
        # With batch and channels exchanged it is a convolution by `dy`. A wider `dy` would not stay in the cache.
        margins = [(dilation * (size // 2),) * 2] * 2
        return stock(x.transpose(3, 1, 2, 0), dy.transpose(1, 2, 0, 3), (dilation,) * 2, margins).transpose(1, 2, 0, 3)
    shifts = functools.partial(_shifts, size=size, stride=stride, dilation=dilation)
    if stride > 1 or channels < FEW_CHANNELS:
        sums = _summed_over_pixels(shifts(shifts(x, axis=2), axis=1), dy)
        return sums.reshape(size, size, channels, features)
    # Shifting the rows of one and the columns of the other copies 2 * size arrays instead of size^2.
    sums = _summed_over_pixels(shifts(dy, axis=1), shifts(x, axis=2))
    return sums.reshape(size, features, size, channels)[::-1].transpose(0, 2, 3, 1)


def _shifts(x: Array, *, axis: int, size: int, stride: int, dilation: int) -> Array:
    """[N, H, W, size * C]: the pixels that a window meets along `axis`, side by side."""
    margins = [(dilation * (size // 2),) * 2 if each == axis else (0, 0) for each in range(4)]
    places = np.arange(0, x.shape[axis], stride)[:, None] + dilation * np.arange(size)
    windows = stored_in_training(jnp.pad(x, margins)).take(places, axis, mode="clip")
    return lax.collapse(jnp.moveaxis(windows, axis + 1, 3), 3)


def _summed_over_pixels(left: Array, right: Array) -> Array:
    return lax.collapse(left, 0, 3).T @ lax.collapse(right, 0, 3)


def _mirrored(kernel: Array) -> Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


dense.defvjp(lambda x, kernel, *geometry: (dense(x, kernel, *geometry), (x, kernel)), _backward)
