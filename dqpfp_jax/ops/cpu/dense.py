"""Dense convolution, 1 x 1 too, as products in tiles of registers.

A strip of pixels stays in the cache while it meets each block of features. A table points to the input under each tap
of each pixel, so nothing is padded or unfolded (Dukhan's indirect convolution, 2019).
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jax import Array, ShapeDtypeStruct
from numpy.typing import DTypeLike

from dqpfp_jax.ops.cpu import partial_sums
from dqpfp_jax.ops.cpu.native.calling import call, lanes_of, task_count
from dqpfp_jax.ops.cpu.native.ffi import Buffer, Task
from dqpfp_jax.ops.cpu.native.language import (
    Lanes,
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    minimum,
    multiply_add,
    scratch,
    when,
    where,
)
from dqpfp_jax.ops.cpu.rectifiers import Rectifier
from dqpfp_jax.ops.cpu.windows import Window, pixel_count

STRIP = 96  # pixels
LEAST_PRODUCTS = 2**19  # in a task


class Tile(NamedTuple):
    """`rows` times `vectors` sums, which with their operands fill the 16 registers of AVX2."""

    rows: int
    vectors: int
    lanes: int
    is_ragged: bool

    @classmethod
    def of(cls, features: int, dtype: DTypeLike) -> "Tile":
        needed = math.ceil(features / (lanes := lanes_of(dtype)))
        rows, vectors = (8, 1) if needed == 1 else (4, 3) if needed % 3 == 0 and needed % 2 else (6, 2)
        return cls(rows, vectors, lanes, features % (vectors * lanes) > 0)

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def block(self, first: Value, features: Value) -> list[Lanes]:
        return [
            Lanes.at(first + each * self.lanes, self.lanes, features, self.is_ragged) for each in range(self.vectors)
        ]

    def pack(self, matrix: Pointer, rows: Value, features: Value, block: Sequence[Lanes], panel: Pointer) -> None:
        """Copies a block of the matrix's columns to where they lie one after another."""
        for row in loop(0, rows):
            for vector, lanes in enumerate(block):
                panel[self._in_panel(row, vector)] = (matrix + row * features)[lanes]

    def zeros(self, dtype: DTypeLike) -> list[list[Variable]]:
        return [[Variable(constant(0, dtype, self.lanes)) for _ in range(self.vectors)] for _ in range(self.rows)]

    def accumulate(
        self, sums: list[list[Variable]], left: Sequence[tuple[Pointer, Value]], panel: Pointer, row: Value
    ) -> None:
        """Adds the outer product of the numbers at `left` and a row of the panel."""
        right = [panel[self._in_panel(row, vector)] for vector in range(self.vectors)]
        for totals, (array, place) in zip(sums, left, strict=True):
            factor = array[place].spread(self.lanes)
            for total, vector in zip(totals, right, strict=True):
                total.set(multiply_add(factor, vector, total.get()))

    def _in_panel(self, row: Value, vector: int) -> Lanes:
        return Lanes(row * self.width + vector * self.lanes, self.lanes)


def forward(x: Array, kernel: Array, window: Window, affine: Array | None, rectifier: Rectifier) -> Array:
    """[N, H, W, C] with [k, k, C, F]. `affine` is [2, F]: a gain and a shift."""
    arguments = [x, kernel] if affine is None else [x, kernel, affine]
    return _products(arguments, window.output_shape(x.shape, kernel.shape[3]), window, rectifier)


def backward(x: Array, kernel: Array, dy: Array, window: Window) -> tuple[Array, Array]:
    transposed = window._replace(transposed=window.size * window.stride > 1)  # or else it is the forward kernel
    dx = _products([dy, kernel.swapaxes(2, 3)], x.shape, transposed, Rectifier())
    tile, tasks = Tile.of(dy.shape[3], x.dtype), task_count(dy.size * math.prod(kernel.shape[:3]), 4 * LEAST_PRODUCTS)
    # Each group of pixels has a sum of its own, and together those should be small beside the maps.
    strips = math.ceil(math.prod(dy.shape[:3]) / STRIP)
    groups = min(tasks, strips, task_count(x.size + dy.size, 8 * kernel.size))
    grid = groups, math.ceil(min(tasks, 12) / groups)
    parts = ShapeDtypeStruct((groups, *kernel.shape), x.dtype)
    return dx, partial_sums.total(*call(_dense_kernel_gradient, [x, dy], [parts], grid, window=window, tile=tile))


def _products(arguments: list[Array], shape: tuple[int, ...], window: Window, rectifier: Rectifier) -> Array:
    kernel, pixels = arguments[1], math.prod(shape[:3])
    tile, tasks = Tile.of(shape[3], kernel.dtype), task_count(pixels * kernel.size, LEAST_PRODUCTS)
    groups = min(tasks, math.ceil(pixels / STRIP))
    grid = groups, min(tasks // groups, math.ceil(shape[3] / tile.width))
    y = ShapeDtypeStruct(shape, kernel.dtype)
    return call(_dense, arguments, [y], grid, window=window, tile=tile, rectifier=rectifier)[0]


def _strips(task: Task, x: Buffer, y: Buffer, window: Window, unit: int) -> Iterator[tuple[Value, Value, Pointer]]:
    """Each strip's first pixel and length, and its [taps, STRIP] table of addresses in `x`."""
    start, stop = task.share(pixel_count(y), unit)
    with scratch(window.size**2 * STRIP, np.int64) as table, scratch(x.shape[3], x.dtype, zeroed=True) as zeros:
        for first in loop(start, stop, STRIP):
            length = minimum(stop - first, STRIP)
            for pixel, taps in window.slide(x, y, zeros, first, first + length):
                for tap in range(window.size**2):
                    table[pixel - first + tap * STRIP] = taps.get(tap, zeros).address()
            yield first, length, table


def _dense(
    tasks: tuple[Task, Task], x: Buffer, kernel: Buffer, *rest: Buffer, window: Window, tile: Tile, rectifier: Rectifier
) -> None:
    *affine, y = rest
    taps, channels, features = window.size**2, x.shape[3], y.shape[3]
    own_features = tasks[1].share(features, tile.width)
    with scratch(taps * channels * tile.width, x.dtype) as panel:
        for first, length, table in _strips(tasks[0], x, y, window, tile.rows):
            for feature in loop(*own_features, tile.width):
                block = tile.block(feature, features)
                tile.pack(kernel, taps * channels, features, block, panel)
                for start in loop(0, length, tile.rows):
                    pixels = [minimum(start + row, length - 1) for row in range(tile.rows)]  # The last may repeat.
                    sums = tile.zeros(x.dtype)
                    for tap in loop(0, taps):
                        inputs = [Pointer.to(table[tap * STRIP + pixel], x.dtype) for pixel in pixels]
                        weights = panel + tap * channels * tile.width
                        for channel in loop(0, channels):
                            tile.accumulate(sums, [(each, channel) for each in inputs], weights, channel)
                    for pixel, totals in zip(pixels, sums, strict=True):
                        for lanes, total in zip(block, totals, strict=True):
                            z = total.get()
                            for gain in affine:
                                z = multiply_add(z, gain[lanes], (gain + features)[lanes])
                            (y + (first + pixel) * features)[lanes] = rectifier(z)


def _dense_kernel_gradient(
    tasks: tuple[Task, Task], x: Buffer, dy: Buffer, parts: Buffer, *, window: Window, tile: Tile
) -> None:
    """dkernel[tap, channel, feature] = the sum over pixels of x[under the tap, channel] dy[pixel, feature]."""
    taps, channels, features = window.size**2, x.shape[3], dy.shape[3]
    dkernel = parts + tasks[0].number * taps * channels * features
    # Tasks divide the wider of the two maps, so that only the narrower one is read by them all.
    by_channel, by_feature = tasks[1].only_if(channels > features), tasks[1].only_if(channels < features + 1)
    own_channels, own_features = by_channel.share(channels, tile.rows), by_feature.share(features, tile.width)
    with scratch(STRIP * (features + tile.width), x.dtype) as panels:
        for first, length, table in _strips(tasks[0], x, dy, window, 1):
            is_first = first.equals(tasks[0].share(pixel_count(dy))[0])
            for feature in loop(*own_features, tile.width):
                tile.pack(
                    dy + first * features, length, features, tile.block(feature, features), panels + feature * STRIP
                )
            for tap in loop(0, taps):
                for start in loop(*own_channels, tile.rows):
                    rows = [minimum(start + row, channels - 1) for row in range(tile.rows)]
                    for feature in loop(*own_features, tile.width):
                        sums = tile.zeros(x.dtype)
                        for pixel in loop(0, length):
                            inputs = Pointer.to(table[tap * STRIP + pixel], x.dtype)
                            tile.accumulate(sums, [(inputs, each) for each in rows], panels + feature * STRIP, pixel)
                        block = tile.block(feature, features)
                        for row, totals in enumerate(sums):
                            with when(start + row < channels):
                                target = dkernel + (tap * channels + start + row) * features
                                for lanes, total in zip(block, totals, strict=True):
                                    target[lanes] = total.get() + where(is_first, 0, target[lanes])
