"""Every score of one map."""

import math
from dataclasses import dataclass

import numpy as np

from dqpfp_jax.errors import InputError
from dqpfp_jax.scores.comparison import Comparison
from dqpfp_jax.scores.structure import s_measure
from dqpfp_jax.scores.thresholds import Selections
from dqpfp_jax.scores.weighted import weighted_f


@dataclass(frozen=True, eq=False)
class PictureScores:
    """One map's scores. Entry t of a curve, from 0 to 255, selects the pixels that reach t after the stretch."""

    mae: float
    s_measure: float
    adaptive_f: float
    adaptive_e: float
    weighted_f: float
    f_curve: np.ndarray
    e_curve: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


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
    (background, foreground), values = comparison.counts, comparison.values
    selections = Selections.of(comparison)
    f_measure, e_measure = selections.f_measure(), selections.e_measure()
    return PictureScores(
        mae=float(background @ values + foreground @ (1 - values)) / mask.size,
        s_measure=s_measure(comparison),
        adaptive_f=float(f_measure[-1]),
        adaptive_e=float(e_measure[-1]),
        weighted_f=weighted_f(comparison) if weighted else math.nan,
        f_curve=f_measure[:-1],
        e_curve=e_measure[:-1],
        precision=selections.precision()[:-1],
        recall=selections.recall()[:-1],
    )
