"""Whether two methods differ by more than seeds and the choice of pictures would explain."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from dqpfp_jax.report.analysis.bootstrap import FEWEST_PICTURES, Difference, resampled_runs, with_interval


class MethodDifference(NamedTuple):
    difference: Difference
    covers_seeds: bool  # Otherwise the interval is over pictures alone, and another training run may well leave it.

    @property
    def is_clear(self) -> bool:
        return self.covers_seeds and self.difference.is_clear


def method_difference(records: np.ndarray, reference: np.ndarray, score: str) -> MethodDifference:
    """One method's score less another's, each from [runs, pictures] of the same pictures."""
    sides, count = [resampled_runs(each, score) for each in (records, reference)], records.shape[1]
    resampled = sides[0].mean(axis=0) - sides[1].mean(axis=0)
    covers_seeds = min(map(len, sides)) > 1
    if not covers_seeds or count < FEWEST_PICTURES:
        return MethodDifference(with_interval(resampled, count), covers_seeds)
    value, margin = float(resampled[0]), _margin(sides, resampled, count)
    return MethodDifference(Difference(value, value - margin, value + margin), covers_seeds)


def _margin(sides: list[np.ndarray], resampled: np.ndarray, count: int) -> float:
    """Half of the 95 % interval, for scores that are a sum of effects of seed, of picture, and of both together."""

    def over_pictures(scores: np.ndarray) -> np.ndarray:
        return scores[..., 1:].var(axis=-1) * count / (count - 1)

    # Each is a variance of the difference, with its degrees of freedom.
    seeds = [(side[:, 0].var(ddof=1) / len(side), len(side) - 1) for side in sides]
    pictures = (over_pictures(resampled), count - 1)
    # How a seed fares on a single picture is in both of those, and must count once.
    both = [
        (-over_pictures(side - side.mean(axis=0)).mean() / (len(side) - 1), (len(side) - 1) * (count - 1))
        for side in sides
    ]
    terms = [*seeds, pictures, *both] if pictures[0] + sum(each for each, _ in both) > 0 else seeds
    variances, freedoms = np.array(terms).T
    if (variance := variances.sum()) == 0:
        return 0.0
    freedom = 1 / np.sum((variances / variance) ** 2 / freedoms)  # Satterthwaite
    return float(stdtrit(max(freedom, 1), 0.975) * np.sqrt(variance))
