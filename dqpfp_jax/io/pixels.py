"""What pictures, depth and masks have in common: 8-bit values, greyness and resizing."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.errors import InputError

SENSOR_BITS = (10, 12, 14)

Window = tuple[slice, slice]  # rows and columns


def to_8_bits(pixels: np.ndarray, label: str, *, least_peak: float = 0) -> NDArray[np.uint8]:
    """Takes 8 bits, 10 to 16 bits held in 16, floats in 0..1, or 0..255 in any wider type.

    Fewer than 16 bits are assumed only if the brightest value then reaches `least_peak` of white.
    """
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if pixels.dtype == np.uint16:
        return (pixels >> (_bits_in_use(pixels, int(high), least_peak) - 8)).astype(np.uint8)
    # Interpolation overshoots a little, so 0..1 is taken loosely.
    if not (low > -0.25 and high < 255.5):
        raise InputError(f"{label} has values from {low:g} to {high:g}. Give 0 to 255, or 0 to 1, not normalised.")
    return np.rint(pixels * 255 if high < 1.25 else pixels).clip(0, 255).astype(np.uint8)


def _bits_in_use(pixels: np.ndarray, peak: int, least_peak: float) -> int:
    if peak <= 255:
        return 8
    bits = next((bits for bits in SENSOR_BITS if least_peak * 2**bits <= peak < 2**bits), 16)
    some = np.append(sample(pixels), pixels.dtype.type(peak))
    is_widened = not (some % 257).any() or not (some % 256).any()  # from 8 bits to all 16, however dark it is
    return 16 if is_widened else bits


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else np.ascontiguousarray(pixels)


def is_coloured(pixels: np.ndarray) -> bool:
    """Whether the channels differ by more than lossy compression makes a grey picture's differ."""
    if pixels.ndim == 2:
        return False
    red, green, blue = np.moveaxis(sample(pixels), 2, 0)
    if pixels.dtype != np.uint8:
        return not (np.array_equal(red, green, equal_nan=True) and np.array_equal(red, blue, equal_nan=True))
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return bool(spread.mean() > 2 or spread.max() > 48)


def sample(pixels: np.ndarray) -> np.ndarray:
    """An even grid of some 20,000 pixels, enough for statistics."""
    step = max(1, math.isqrt(pixels.shape[0] * pixels.shape[1] // 16_384))
    return pixels[::step, ::step]


def frame(pixels: np.ndarray) -> np.ndarray:
    """The outermost pixels."""
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def resize(pixels: np.ndarray, size: int) -> np.ndarray:
    """To size x size: averaged over areas along an axis that shrinks, bilinear along one that grows."""
    # In one call OpenCV stops averaging along both axes as soon as either grows.
    height, width = pixels.shape[:2]
    pixels = cv2.resize(pixels, (min(width, size), min(height, size)), interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (size, size), interpolation=cv2.INTER_LINEAR)


def shrunk(pixels: np.ndarray, most_pixels: float, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
    """In its own proportions, and as it is if it is small enough."""
    scale = math.sqrt(most_pixels / (pixels.shape[0] * pixels.shape[1]))
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return pixels if scale >= 1 else cv2.resize(pixels, size, interpolation=interpolation)


def small_grey(pixels: np.ndarray, size: int) -> NDArray[np.float32]:
    """Brightness at size x size."""
    small = resize(pixels, size).astype(np.float32)
    return small.mean(axis=2) if small.ndim == 3 else small
