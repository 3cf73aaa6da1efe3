"""The one path from a picture and its depth, as files or arrays, to the network's input."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.alignment import find_turn
from dqpfp_jax.io.decoding import Raster, Source, decode, turn
from dqpfp_jax.io.depth import clean_depth, scale_depth
from dqpfp_jax.io.holes import send_background_far
from dqpfp_jax.io.pixels import is_coloured, resize, small_grey, to_8_bits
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
    """The network's input from decoded pixels, and the share of the depth that was holes.

    Without `far_background` every hole takes the nearest value, which does not depend on `near`.
    """
    _refuse_mistaken_depth(picture, depth)
    if options.near not in ("low", "high"):
        raise InputError(
            f"say whether near is low or high in this depth: {setting('near', 'low')} or {setting('near', 'high')}. "
            + HOW_TO_CHOOSE_NEAR
        )
    clean = clean_depth(depth, near=options.near, zero=options.zero)
    rgb = resize(to_8_bits(picture.pixels, picture.label), size)
    orientation = find_turn(picture, depth, clean.values, aspect=options.aspect)
    values, holes, too_far = (turn(plane, orientation) for plane in clean)
    if far_background:
        send_background_far(values, holes, too_far, near=options.near)
    if rgb.ndim == 2:
        rgb = np.dstack([rgb] * 3)
    return Inputs(rgb, scale_depth(values, size=size, near=options.near), picture.shape), np.count_nonzero(
        holes
    ) / holes.size


def _refuse_mistaken_depth(picture: Raster, depth: Raster) -> None:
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
