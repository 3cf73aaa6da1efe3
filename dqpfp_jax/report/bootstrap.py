"""Paired bootstrap intervals over pictures."""

from typing import NamedTuple

import numpy as np

RESAMPLES = 2000
FEWEST_PICTURES = 10  # With fewer, a percentile interval is far too narrow.


class Difference(NamedTuple):
    """A difference with its 95 % interval, which is NaN if there are too few pictures."""

    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


def resampled_scores(records: np.ndarray, score: str) -> np.ndarray:
    """[1 + RESAMPLES] from [runs, pictures]: the runs' mean score on the set itself, then on each resample of it.

    Sets of one size are resampled alike, so the results for two methods are paired.
    """
    shares = picture_shares(records.shape[1])
    kind, _, letter = score.partition("_")
    if kind == "max":  # Each resample picks its own best threshold, as the set does.
        return np.mean([(shares @ curves).max(axis=1) for curves in records[f"{letter}_curve"]], axis=0)
    per_picture = records[f"{letter}_curve"].mean(axis=-1) if kind == "mean" else records[score]
    return shares @ per_picture.mean(axis=0)


def picture_shares(count: int) -> np.ndarray:
    """[1 + RESAMPLES, count]: each picture's weight in the set itself, then in each resample."""
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), draws]) / count


def with_interval(resampled: np.ndarray, count: int) -> Difference:
    low, high = np.quantile(resampled[1:], [0.025, 0.975]) if count >= FEWEST_PICTURES else (np.nan, np.nan)
    return Difference(float(resampled[0]), float(low), float(high))


def paired_difference(records: np.ndarray, reference: np.ndarray, score: str) -> Difference:
    """One method's score less another's, each from [runs, pictures] of the same pictures."""
    return with_interval(resampled_scores(records, score) - resampled_scores(reference, score), records.shape[1])
