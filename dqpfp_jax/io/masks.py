"""Ground-truth masks in any encoding, and methods' saliency maps, as 8-bit grey."""

import cv2
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import Raster, Source, decode
from dqpfp_jax.io.heif import is_heif
from dqpfp_jax.io.pixels import frame, is_coloured, sample, to_8_bits

FOREGROUND_ABOVE = 128
MAX_LABELS = 16
LEAST_PEAK = 0.9  # masks and maps reach white, so one that falls short of 10, 12 or 14 bits is a faint one of 16
_FIX = "Save it with the object white (255) on black (0)."


def read_mask(source: Source) -> NDArray[np.uint8]:
    """A mask at its own size, 255 on the object. A grey mask keeps its values."""
    return interpret_mask(decode(source, "mask"))[0]


def read_map(source: Source) -> NDArray[np.uint8]:
    """A method's saliency map at its own size. Its values are never taken for labels."""
    raster = decode(source, "map")
    if is_coloured(raster.pixels):
        raise InputError(f"{raster.label} is in colour, and a saliency map is grey. Save it without a colour map.")
    grey = _grey(raster)
    if raster.alpha is not None and np.ptp(grey) == 0 and np.ptp(raster.alpha) > 0:
        return np.array(to_8_bits(raster.alpha, raster.label, least_peak=LEAST_PEAK))
    return grey


def interpret_mask(raster: Raster) -> tuple[NDArray[np.uint8], str]:
    """The mask, and the name of the encoding that it was found in."""
    if raster.alpha is not None and _alpha_is_the_mask(raster, raster.alpha):
        return _from_grey(np.array(to_8_bits(raster.alpha, raster.label)), raster.label)[0], "alpha"
    if is_coloured(raster.pixels):
        return _from_colours(to_8_bits(raster.pixels, raster.label), raster.label), "colours"
    if raster.pixels.dtype == np.uint16 and _are_deep_labels(raster.pixels):
        return np.where(np.atleast_3d(raster.pixels).any(axis=2), np.uint8(255), np.uint8(0)), "labels"
    if raster.pixels.ndim == 3 and raster.pixels.max() == 1:  # a 1 in one channel would round to black
        return _from_grey(to_8_bits(raster.pixels.max(axis=2), raster.label), raster.label)
    return _from_grey(_grey(raster), raster.label)


def _are_deep_labels(pixels: np.ndarray) -> bool:
    """Labels such as 1 and 300, of which 8 bits would keep only some."""
    return pixels.min() == 0 and 255 < pixels.max() < 2**15 and len(np.unique(sample(pixels))) <= MAX_LABELS


def _grey(raster: Raster) -> NDArray[np.uint8]:
    pixels = to_8_bits(raster.pixels, raster.label, least_peak=LEAST_PEAK)
    if pixels.ndim == 2:
        return np.array(pixels, order="C")
    grey: np.ndarray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    is_plain_file = raster.content and raster.orientation == 1 and raster.pixels.dtype == np.uint8
    if (
        is_plain_file
        and not is_heif(raster.content)
        and not np.array_equal(pixels, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))
    ):
        # Published scores come from OpenCV's grey decoders, which round unequal channels in ways of their own.
        return np.asarray(cv2.imdecode(np.frombuffer(raster.content, np.uint8), cv2.IMREAD_GRAYSCALE))
    return grey


def _alpha_is_the_mask(raster: Raster, alpha: np.ndarray) -> bool:
    """It is, unless it hides nothing, or what it shows is itself a black and white mask."""
    visible = alpha > alpha.max() / 2
    if visible.all():
        return False
    shown = to_8_bits(raster.pixels[visible] if visible.any() else raster.pixels, raster.label)
    black, white = np.mean(shown == 0), np.mean(shown == 255)
    return is_coloured(raster.pixels) or not (min(black, white) > 0 and black + white > 0.9)


def _from_grey(grey: NDArray[np.uint8], label: str) -> tuple[NDArray[np.uint8], str]:
    counts = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel()
    levels = np.flatnonzero(counts).tolist()
    if levels == [0, 1, 255] and counts[1] > counts[255]:
        raise InputError(f"{label} holds 0, 1 and 255, so either 1 or 255 could be the object. {_FIX}")
    if set(levels) <= {0, 255}:
        return grey, "0/255"
    if levels[-1] > FOREGROUND_ABOVE:
        return grey, "soft"
    if levels == [1] or (levels[0] == 0 and len(levels) <= MAX_LABELS):
        return (grey > 0) * np.uint8(255), "0/1" if levels[-1] == 1 else "labels"
    raise InputError(f"{label} has values from {levels[0]} to {levels[-1]} only, and would read as empty. {_FIX}")


def _from_colours(pixels: NDArray[np.uint8], label: str) -> NDArray[np.uint8]:
    """Annotation tools paint each object in a flat colour, on black or on white."""
    if np.mean(frame(pixels).min(axis=1) >= 255 - 8) > 0.5:
        pixels = ~pixels
    brightness = np.maximum.reduce(list(np.moveaxis(pixels, 2, 0)))
    flat_share = np.mean(np.abs(np.diff(brightness.astype(np.int16))) <= 1)
    black_share = np.mean(sample(brightness) <= 8)
    if flat_share < 0.75 or (black_share < 0.01 and np.ptp(pixels, axis=(0, 1)).any()):
        raise InputError(
            f"{label} is in colour, but not flat colours on black or white, so the object is unclear. {_FIX}"
        )
    # Half of the dimmest colour in wide use keeps every object, and drops a JPEG's ringing.
    counts = np.bincount(brightness.ravel(), minlength=256)[33:]
    dimmest = 33 + np.argmax(counts >= 0.05 * counts.max())
    return (brightness > min(dimmest // 2, 63)) * np.uint8(255)


def grey_share(pixels: np.ndarray) -> float:
    """In a mask, even a resized or JPEG one, only the outline is grey."""
    some = sample(pixels)
    return float(np.mean((some > 15) & (some < 240)))
