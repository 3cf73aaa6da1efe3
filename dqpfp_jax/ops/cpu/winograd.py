"""Wide 3 x 3 convolution in a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016).

A correlation is the transpose of a product of polynomials, and that takes one multiplication for each point at which
they are evaluated. So a 4 x 4 tile of the output takes 6 x 6 matrix products over the channels, instead of 16 x 9.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dqpfp_jax.ops.cpu.barriers import stored, stored_in_training
from dqpfp_jax.ops.cpu.windows import Window

TILE, WINDOW = 4, 6
POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # and infinity. With these, float32's error stays under 1e-5 of the range.


def _evaluation(side: int) -> np.ndarray:
    """[WINDOW^2, side^2]: a polynomial's values at each pair of points, from its side x side coefficients."""
    along_axis = np.vstack([np.vander(POINTS, side, increasing=True), np.eye(side)[-1]])
    return np.kron(along_axis, along_axis)


OF_KERNEL, OF_OUTPUT, OF_INPUT = _evaluation(3), _evaluation(TILE), np.linalg.inv(_evaluation(WINDOW)).T


def pays_off(x: Array, kernel: Array, window: Window) -> bool:
    """The transforms must be small beside the products."""
    tiles = len(x) * math.prod(length // TILE for length in x.shape[1:3])
    return window == Window(3, 1, 1) and min(kernel.shape[2:]) >= 64 and tiles >= 24


@jax.custom_vjp
@jax.jit
def winograd(x: Array, kernel: Array) -> Array:
    """Convolves [N, H, W, C] with [3, 3, C, F]."""
    batch, height, width, _ = x.shape
    products = _transform(OF_INPUT, _windows(x, margin=1)) @ _transform(OF_KERNEL, kernel.reshape(9, *kernel.shape[2:]))
    rows, columns = math.ceil(height / TILE), math.ceil(width / TILE)
    tiles = _transform(OF_OUTPUT.T, products).reshape(TILE, TILE, batch, rows, columns, -1)
    return stored(tiles.transpose(2, 3, 0, 4, 1, 5).reshape(batch, rows * TILE, columns * TILE, -1)[:, :height, :width])


def _windows(x: Array, *, margin: int) -> Array:
    """[pixels of a window, windows, C]: each tile with its margin."""
    _, height, width, channels = x.shape
    margins = [(margin, margin + -length % TILE) for length in (height, width)]
    padded = stored_in_training(jnp.pad(x, [(0, 0), *margins, (0, 0)]))
    numbers = jnp.arange(math.prod(padded.shape[:3])).reshape(padded.shape[:3])
    corners = numbers[:, :height:TILE, :width:TILE].reshape(1, -1)
    offsets = numbers[0, : TILE + 2 * margin, : TILE + 2 * margin].reshape(-1, 1)
    return padded.reshape(-1, channels).take(corners + offsets, axis=0, mode="clip")


def _transform(matrix: np.ndarray, stack: Array) -> Array:
    return (matrix.astype(stack.dtype) @ stack.reshape(len(stack), -1)).reshape(-1, *stack.shape[1:])


@jax.jit
def _backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    # The barrier has the windows made again, since keeping them would take 2.25 times the input's memory.
    (x, kernel), dy = lax.optimization_barrier((saved, dy))
    inputs, outputs = _transform(OF_INPUT, _windows(x, margin=1)), _transform(OF_OUTPUT, _windows(dy, margin=0))
    dkernel = _transform(OF_KERNEL.T, jnp.einsum("ptc,ptf->pcf", inputs, outputs)).reshape(kernel.shape)
    return winograd(dy, kernel[::-1, ::-1].swapaxes(2, 3)), dkernel


winograd.defvjp(lambda x, kernel: (winograd(x, kernel), (x, kernel)), _backward)
