"""Dense convolution and its gradients, in the layouts that XLA's CPU libraries run fastest."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

FULL_VECTOR = 32  # channels

stock = functools.partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def dense(x: Array, kernel: Array, stride: int, dilation: int) -> Array:
    """Convolves [N, H, W, C] with an odd [k, k, C, F] kernel."""
    pixels = math.gcd(x.shape[2], FULL_VECTOR // max(kernel.shape[2:]) or 1)
    if pixels > 1 and stride == dilation == 1:
        return _side_by_side(x, kernel, pixels)
    return stock(x, kernel, (stride,) * 2, [(dilation * (len(kernel) // 2),) * 2] * 2, rhs_dilation=(dilation,) * 2)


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
    """The usual gradients, transposed to NHWC. Inside a loop or a branch, XLA runs any other layout as scalar code."""
    x, kernel = saved
    margin, strides, dilations = dilation * (len(kernel) // 2), (stride,) * 2, (dilation,) * 2
    skipped = [(length - 1) % stride for length in x.shape[1:3]]  # past the last window's centre

    def correlate(moving: Array, fixed: Array) -> Array:
        """With batch and channels exchanged, the sum over pictures is the convolution's own."""
        padding = [(margin, margin - n) for n in skipped]
        sums = stock(moving.transpose(3, 1, 2, 0), fixed.transpose(1, 2, 0, 3), dilations, padding, None, strides)
        return sums.transpose(1, 2, 0, 3)

    if stride > 1:
        dx = stock(dy, _mirrored(kernel), (1, 1), [(margin, margin + n) for n in skipped], strides, dilations)
        return dx, correlate(x, dy)
    # The moving operand is the dear one to transpose and to unfold, so the narrower one moves.
    dkernel = correlate(x, dy) if x.shape[-1] <= dy.shape[-1] else _mirrored(correlate(dy, x))
    return dense(dy, _mirrored(kernel), 1, dilation), dkernel


def _mirrored(kernel: Array) -> Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


dense.defvjp(lambda x, kernel, *geometry: (dense(x, kernel, *geometry), (x, kernel)), _backward)
