"""Scores of a map once a threshold has made it binary: precision, recall, F and E."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dqpfp_jax.scores.comparison import EPSILON, Comparison

BETA_SQUARED = 0.3


@dataclass(frozen=True)
class Selections:
    """The pixels selected at each of the thresholds 0 to 255 and, last, at the adaptive one."""

    hits: np.ndarray  # [257], selected in the foreground
    false_alarms: np.ndarray  # [257], selected in the background
    foreground: float
    background: float

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        values = comparison.values
        # The stretch keeps the order of levels, so a threshold selects every level from some darkest one up.
        darkest = np.append(
            np.searchsorted((values * 255).astype(np.uint8), np.arange(256)),
            np.searchsorted(values, _adaptive_threshold(comparison)),
        )
        from_level_up = np.zeros((2, 257))
        from_level_up[:, :256] = comparison.counts[:, ::-1].cumsum(axis=1)[:, ::-1]
        (false_alarms, hits), (background, foreground) = from_level_up[:, darkest], from_level_up[:, 0]
        return cls(hits, false_alarms, foreground, background)

    @property
    def selected(self) -> np.ndarray:
        return self.hits + self.false_alarms

    def precision(self) -> np.ndarray:
        return self.hits / np.maximum(self.selected, 1)

    def recall(self) -> np.ndarray:
        return self.hits / max(self.foreground, 1)

    def f_measure(self) -> np.ndarray:
        """(1 + beta^2) P R / (beta^2 P + R), written in counts."""
        return (1 + BETA_SQUARED) * self.hits / (BETA_SQUARED * self.foreground + self.selected + EPSILON)

    def e_measure(self) -> np.ndarray:
        """Enhanced alignment (Fan and others, 2018): (1 + 2 x y / (x^2 + y^2))^2 / 4, with x and y less their means."""
        area = self.foreground + self.background
        misses, rejections = self.foreground - self.hits, self.background - self.false_alarms
        if self.foreground and self.background:
            # Map and mask are both binary, so there are only four kinds of pixel.
            counts = np.array([[rejections, self.false_alarms], [misses, self.hits]])
            map_offsets = np.arange(2).reshape(2, 1) - self.selected / area
            mask_offsets = np.arange(2).reshape(2, 1, 1) - self.foreground / area
            alignment = 2 * map_offsets * mask_offsets / (map_offsets**2 + mask_offsets**2 + EPSILON)
            total = (counts * (1 + alignment) ** 2).sum(axis=(0, 1)) / 4
        else:
            total = self.hits + rejections
        return total / max(area - 1, 1)  # The published scores divide by one pixel too few.


def precision(comparison: Comparison) -> np.ndarray:
    return comparison.shared(Selections.of).precision()[:-1]


def recall(comparison: Comparison) -> np.ndarray:
    return comparison.shared(Selections.of).recall()[:-1]


def f_curve(comparison: Comparison) -> np.ndarray:
    return comparison.shared(_f_measure)[:-1]


def e_curve(comparison: Comparison) -> np.ndarray:
    return comparison.shared(_e_measure)[:-1]


def adaptive_f(comparison: Comparison) -> float:
    return float(comparison.shared(_f_measure)[-1])


def adaptive_e(comparison: Comparison) -> float:
    return float(comparison.shared(_e_measure)[-1])


def _f_measure(comparison: Comparison) -> np.ndarray:
    return comparison.shared(Selections.of).f_measure()


def _e_measure(comparison: Comparison) -> np.ndarray:
    return comparison.shared(Selections.of).e_measure()


def _adaptive_threshold(comparison: Comparison) -> float:
    """Twice the map's mean, and at most 1."""
    counts, values = comparison.counts.sum(axis=0), comparison.values
    mean = counts @ values / comparison.saliency.size
    if mean and counts[np.abs(values - 2 * mean) < 1e-12].any():  # Rounding decides whether that level is selected.
        mean = comparison.pixel_mean()
    return min(2 * mean, 1)
