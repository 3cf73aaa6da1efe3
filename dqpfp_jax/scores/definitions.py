"""The one table of scores. Summaries, the terminal's table and all of the report follow it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dqpfp_jax.scores.absolute_error import mae
from dqpfp_jax.scores.comparison import Comparison
from dqpfp_jax.scores.structure import s_measure
from dqpfp_jax.scores.thresholds import adaptive_e, adaptive_f, e_curve, f_curve, precision, recall
from dqpfp_jax.scores.weighted import weighted_f

THRESHOLDS = 256


@dataclass(frozen=True)
class Score:
    """`compute` gives one picture's number or, if `curve` names it, a number for each threshold."""

    key: str
    heading: str
    compute: Callable[[Comparison], float | np.ndarray]
    lower_is_better: bool = False
    curve: str = ""
    over_thresholds: Literal["mean", "max"] = "mean"

    @property
    def attribute(self) -> str:
        """Where `PictureScores` keeps what `compute` gives."""
        return self.curve or self.key

    def of_set(self, mean: np.ndarray) -> float:
        """From the mean over pictures, so that a max is at one threshold for the whole set."""
        if not self.curve:
            return float(mean)
        return float(mean.max() if self.over_thresholds == "max" else mean.mean())

    def is_better(self, value: float, than: float) -> bool:
        return value < than if self.lower_is_better else value > than


SCORES = {
    score.key: score
    for score in (
        Score("mae", "MAE", mae, lower_is_better=True),
        Score("s_measure", "S", s_measure),
        Score("max_f", "max F", f_curve, curve="f_curve", over_thresholds="max"),
        Score("mean_f", "mean F", f_curve, curve="f_curve"),
        Score("adaptive_f", "adp F", adaptive_f),
        Score("max_e", "max E", e_curve, curve="e_curve", over_thresholds="max"),
        Score("mean_e", "mean E", e_curve, curve="e_curve"),
        Score("adaptive_e", "adp E", adaptive_e),
        Score("weighted_f", "wtd F", weighted_f),
    )
}

# All that is kept of a picture: what the scores need, and two curves to plot.
NUMBERS = {score.key: score.compute for score in SCORES.values() if not score.curve}
CURVES = {score.curve: score.compute for score in SCORES.values() if score.curve}
CURVES |= {"precision": precision, "recall": recall}
