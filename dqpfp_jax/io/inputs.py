"""The one path from a picture and its depth, as files or arrays, to the network's input."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.alignment import find_turn
from dqpfp_jax.io.decoding import Raster, Source, decode, turn
from dqpfp_jax.io.depth import clean_depth, depth_channel, scale_depth
from dqpfp_jax.io.holes import Region, send_background_far
from dqpfp_jax.io.pixels import Window, as_rgb, is_coloured, resize, small_grey, to_8_bits
from dqpfp_jax.io.scrambling import refuse_scrambled

CHOICES = {"near": ("auto", "low", "high"), "zero": ("auto", "hole", "value"), "aspect": ("match", "stretch")}
HOW_TO_CHOOSE_NEAR = (
    "Choose low if near things have small values and look dark (a sensor's millimetres or metres), and high if they"
    " have large values and look bright (disparity, inverse depth)."
)


@dataclass(frozen=True)
class DepthOptions:
    """What a depth file cannot say about itself."""

    near: str = "auto"  # for datasets also by name: "SSD=low,NJU2K=high"; an item without a name is for the others
    zero: str = "auto"  # auto: a hole in 16-bit or float distances, and elsewhere if it stands apart from the values
    aspect: str = "match"  # stretch: accept depth and masks of another aspect ratio than the picture's

    def __post_init__(self) -> None:
        given = {"near": self.near_by_dataset.values(), "zero": [self.zero], "aspect": [self.aspect]}
        for option, choices in CHOICES.items():
            for value in given[option]:
                if value not in choices:
                    raise InputError(f"{option} must be {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}")

    @property
    def near_by_dataset(self) -> dict[str, str]:
        """Polarity by dataset name, with "" for every dataset that is not named."""
        items = [item.rpartition("=") for item in str(self.near).split(",")]
        by_name = {name.strip(): near.strip() for name, _, near in items}
        if len(by_name) < len(items):
            raise InputError(f"near is given twice in {self.near!r}. Give one value, or NAME=low,OTHER=high.")
        return by_name

    def near_of(self, dataset: str) -> str:
        return self.near_by_dataset.get(dataset, self.near_by_dataset.get("", "auto"))


class UprightDepth(NamedTuple):
    """Clean depth that lies over its picture, at its own resolution."""

    values: NDArray[np.float32]  # in the file's unit, with holes filled and wild values tamed
    stored: np.ndarray  # as the file has it, since a small object before a flat wall is wild too
    holes: Region
    near: str


class Inputs(NamedTuple):
    rgb: NDArray[np.uint8]  # [size, size, 3]
    depth: NDArray[np.uint16]  # [size, size], scaled to the whole range, near high
    shape: tuple[int, int]  # height and width of the upright picture


def read_inputs(rgb: Source, depth: Source, *, size: int, options: DepthOptions) -> Inputs:
    """The network's input for one picture and its depth."""
    return prepare_inputs(decode(rgb, "picture"), decode(depth, "depth"), size=size, options=options)[0]


def prepare_inputs(
    picture: Raster, depth: Raster, *, size: int, options: DepthOptions, far_background: bool = True
) -> tuple[Inputs, float]:
    """The network's input from decoded pixels, and the share of the depth that was holes."""
    upright = upright_depth(picture, depth, options, far_background=far_background)
    return scaled_inputs(picture, upright, size=size), np.count_nonzero(upright.holes) / upright.holes.size


def upright_depth(
    picture: Raster, depth: Raster, options: DepthOptions, *, far_background: bool = True
) -> UprightDepth:
    """Without `far_background` every hole takes the nearest value, which does not depend on `near`."""
    refuse_mistaken_depth(picture, depth)
    if options.near not in ("low", "high"):
        raise InputError(
            f"say whether near is low or high in this depth: {setting('near', 'low')} or {setting('near', 'high')}. "
            + HOW_TO_CHOOSE_NEAR
        )
    clean = clean_depth(depth, near=options.near, zero=options.zero)
    orientation = find_turn(picture, depth, clean.values, aspect=options.aspect)
    values, holes, too_far = (turn(plane, orientation) for plane in clean)
    if far_background:
        send_background_far(values, holes, too_far, near=options.near)
    return UprightDepth(values, turn(depth_channel(depth), orientation), holes, options.near)


def scaled_inputs(picture: Raster, depth: UprightDepth | None, *, size: int, window: Window | None = None) -> Inputs:
    """For the whole picture, or for a window of it. No depth is flat depth, as in training."""
    pixels = to_8_bits(picture.pixels, picture.label)[window or ...]
    rgb = as_rgb(resize(pixels, size))
    if depth is None:
        return Inputs(rgb, np.zeros((size, size), np.uint16), pixels.shape[:2])
    values = _within(depth.values, window, picture.shape) if window else depth.values
    return Inputs(rgb, scale_depth(values, size=size, near=depth.near), pixels.shape[:2])


def _within(values: NDArray[np.float32], window: Window, shape: tuple[int, int]) -> NDArray[np.float32]:
    """The part of the depth under a window of the picture, whose sides may fall between the depth's pixels."""
    places = []
    for part, own, pictures in zip(window, values.shape, shape, strict=True):
        count = math.ceil((part.stop - part.start) * own / pictures)
        centres = part.start + (np.arange(count) + 0.5) * (part.stop - part.start) / count
        places.append((centres * own / pictures).astype(np.intp))
    return values[np.ix_(*places)]


def refuse_mistaken_depth(picture: Raster, depth: Raster) -> None:
    swapped = f"the picture and the depth look swapped: {picture.label} is grey, and {depth.label}"
    if is_coloured(depth.pixels):
        if not is_coloured(picture.pixels):
            raise InputError(f"{swapped} is in colour. Give the picture first; depth must be grey, not colourised.")
        raise InputError(
            f"{depth.label} is in colour, so it is a photograph, a colourised view of depth, or depth with its bytes"
            " packed into channels. Its brightness does not follow distance. Export the raw depth in one channel, as a"
            " 16-bit PNG or a .npy file."
        )
    may_be_swapped = picture.pixels.ndim == 2 and depth.pixels.dtype == np.uint8
    if may_be_swapped and 0 < 3 * _texture(picture.pixels) < _texture(depth.pixels):
        raise InputError(
            f"{swapped} has the texture of a photograph. Give the picture first; if you did, save it as RGB."
        )
    refuse_scrambled(depth)


def _texture(pixels: np.ndarray) -> float:
    """Typical curvature of brightness against its spread. Depth is smooth nearly everywhere; a photograph is not."""
    grey = small_grey(np.nan_to_num(pixels, posinf=0, neginf=0), 128).astype(np.float64)
    return float(np.quantile(np.abs(np.diff(grey, 2)), 0.75) / max(grey.std(), 1e-30))
