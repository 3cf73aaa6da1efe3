"""What pictures, depth and masks have in common: 8-bit values, greyness and resizing."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.errors import InputError


def to_8_bits(pixels: np.ndarray, label: str) -> NDArray[np.uint8]:
    """Takes 8 bits, 16 bits, floats in 0..1, or 0..255 in any wider type."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if pixels.dtype == np.uint16:
        return (pixels >> 8 if high > 255 else pixels).astype(np.uint8)
    # Interpolation overshoots a little, so 0..1 is taken loosely.
    if not (low > -0.25 and high < 255.5):
        raise InputError(f"{label} has values from {low:g} to {high:g}. Give 0 to 255, or 0 to 1, not normalised.")
    return np.rint(pixels * 255 if high < 1.25 else pixels).clip(0, 255).astype(np.uint8)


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


def resize(pixels: np.ndarray, size: int) -> np.ndarray:
    """To size x size: averaged over areas along an axis that shrinks, bilinear along one that grows."""
    # In one call OpenCV stops averaging along both axes as soon as either grows.
    height, width = pixels.shape[:2]
    pixels = cv2.resize(pixels, (min(width, size), min(height, size)), interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (size, size), interpolation=cv2.INTER_LINEAR)


def small_grey(pixels: np.ndarray, size: int) -> NDArray[np.float32]:
    """Brightness at size x size."""
    small = resize(pixels, size).astype(np.float32)
    return small.mean(axis=2) if small.ndim == 3 else small
