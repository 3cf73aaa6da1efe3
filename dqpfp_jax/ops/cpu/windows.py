"""Which pixels a convolution's kernel meets. Its padding is one pixel of zeros that any tap can point to."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from dqpfp_jax.ops.cpu.native.ffi import Buffer
from dqpfp_jax.ops.cpu.native.language import Pointer, Value, constant, loop, when, where


class Window(NamedTuple):
    size: int
    stride: int
    dilation: int
    transposed: bool = False  # from the output's gradient back to the input's

    def output_shape(self, shape: tuple[int, ...], features: int) -> tuple[int, ...]:
        return shape[0], *((length - 1) // self.stride + 1 for length in shape[1:3]), features

    def slide(
        self, source: Buffer, target: Buffer, zeros: Pointer, start: Value, stop: Value
    ) -> Iterator[tuple[Value, dict[int, Pointer]]]:
        """For each of the target's pixels from `start` to `stop`, the source's pixel under each tap.

        A transposed window with a stride meets the source with only some taps, which depend on the pixel's phase.
        """
        _, height, width, channels = source.shape
        period = self.stride if self.transposed else 1
        for pixel, picture, row, column in _pixels(target, start, stop):
            for row_phase, column_phase in itertools.product(range(period), repeat=2):
                with when((row % period).equals(row_phase) & (column % period).equals(column_phase)):
                    taps = {}
                    for (i, y), (j, x) in itertools.product(self._met(row, row_phase), self._met(column, column_phase)):
                        inside = source + ((picture * height + y) * width + x) * channels
                        is_inside = y.indexes(height) & x.indexes(width) if self.size > 1 else constant(1) > 0
                        taps[i * self.size + j] = Pointer(where(is_inside, inside, zeros), source.dtype)
                    yield pixel, taps

    def _met(self, place: Value, phase: int) -> list[tuple[int, Value]]:
        """Along one axis: the taps that count, each with its place in the source."""
        reaches = [(tap, self.dilation * (tap - self.size // 2)) for tap in range(self.size)]
        if not self.transposed:
            return [(tap, place * self.stride + reach) for tap, reach in reaches]
        shifts = [(tap, *divmod(phase - reach, self.stride)) for tap, reach in reaches]
        return [(tap, place // self.stride + shift) for tap, shift, remainder in shifts if remainder == 0]


def pixel_count(array: Buffer) -> Value:
    return array.shape[0] * array.shape[1] * array.shape[2]


def _pixels(array: Buffer, start: Value, stop: Value) -> Iterator[tuple[Value, Value, Value, Value]]:
    """Each pixel's number, picture, row and column. Only a new row takes divisions."""
    _, height, width, _ = array.shape
    for line in loop(start // width, (stop + width - 1) // width):
        picture, row, first = line // height, line % height, line * width
        for pixel in loop(where(start > first, start, first), where(stop < first + width, stop, first + width)):
            yield pixel, picture, row, pixel - first
