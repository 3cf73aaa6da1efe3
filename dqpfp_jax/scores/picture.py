"""Every score of one map."""

import math
from types import SimpleNamespace

import numpy as np

from dqpfp_jax.errors import InputError
from dqpfp_jax.scores.comparison import Comparison
from dqpfp_jax.scores.definitions import CURVES, NUMBERS


class PictureScores(SimpleNamespace):
    """One map's `NUMBERS` and `CURVES`, as attributes.

    Entry t of a curve, from 0 to 255, selects the pixels that reach t after the stretch.
    """


def score_map(saliency: np.ndarray, mask: np.ndarray, *, weighted: bool = True) -> PictureScores:
    """Scores a uint8 [H, W] map against a uint8 [H, W] mask. Safe to call from several threads.

    Weighted F takes most of the time; `weighted=False` leaves it NaN.
    """
    for name, plane in (("map", saliency), ("mask", mask)):
        if plane.dtype != np.uint8 or plane.ndim != 2 or not plane.size:
            raise InputError(f"A {name} must be a non-empty uint8 [H, W] array, not {plane.dtype} {list(plane.shape)}.")
    if saliency.shape != mask.shape:
        raise InputError(f"The map is {list(saliency.shape)} but its mask is {list(mask.shape)}.")
    if mask.max() == 1:  # 0/1 would otherwise score as an empty mask
        mask = mask * np.uint8(255)
    comparison = Comparison.of(saliency, mask)
    computes = NUMBERS | CURVES
    if not weighted:
        computes["weighted_f"] = lambda _: math.nan
    return PictureScores(**{name: compute(comparison) for name, compute in computes.items()})
