"""Paired bootstrap intervals over pictures."""

import functools
from typing import NamedTuple

import numpy as np

from dqpfp_jax.scores import SCORES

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


def resampled_runs(records: np.ndarray, score: str) -> np.ndarray:
    """[runs, 1 + RESAMPLES] from [runs, pictures]: each run's score on the set itself, then on each resample of it.

    Sets of one size are resampled alike, so the results for two methods are paired.
    """
    shares = picture_shares(records.shape[1])
    definition = SCORES[score]
    values = records[definition.attribute]
    if definition.over_thresholds == "max":  # Each resample picks its own best threshold, as the set does.
        return np.array([(shares @ np.ascontiguousarray(curves)).max(axis=1) for curves in values])
    return np.ascontiguousarray(values.mean(axis=-1) if definition.curve else values) @ shares.T


@functools.lru_cache(maxsize=1)
def picture_shares(count: int) -> np.ndarray:
    """[1 + RESAMPLES, count]: each picture's weight in the set itself, then in each resample."""
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), draws]) / count


def with_interval(resampled: np.ndarray, count: int) -> Difference:
    low, high = np.quantile(resampled[1:], [0.025, 0.975]) if count >= FEWEST_PICTURES else (np.nan, np.nan)
    return Difference(float(resampled[0]), float(low), float(high))
