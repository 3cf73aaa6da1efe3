"""A map and its mask, reduced to the joint histograms from which MAE, S, F and E follow exactly."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import cv2
import numpy as np

from dqpfp_jax.io.masks import FOREGROUND_ABOVE

EPSILON = float(np.finfo(np.float64).eps)

Window = tuple[slice, slice]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Comparison:
    """How often each grey level of a map falls on the mask's background (0) and foreground (1)."""

    saliency: np.ndarray  # uint8 [H, W]
    foreground: np.ndarray  # uint8 [H, W], 0 or 1
    blocks: list[Window]  # the S-measure's four
    block_counts: np.ndarray  # [4, 2, 256]
    counts: np.ndarray  # [2, 256], over the whole picture
    values: np.ndarray  # [256], each grey level after the stretch to 0..1
    _shared: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, saliency: np.ndarray, mask: np.ndarray) -> Self:
        foreground = (mask > FOREGROUND_ABOVE).view(np.uint8)
        blocks = _split_at_centroid(foreground)
        block_counts = np.array([_joint_histogram(foreground[block], saliency[block]) for block in blocks], np.float64)
        counts = block_counts.sum(axis=0)
        return cls(saliency, foreground, blocks, block_counts, counts, _stretch(counts.any(axis=0)))

    def shared(self, compute: Callable[["Comparison"], Result]) -> Result:
        """`compute(self)`, done once for all the scores that need it."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        return self._shared[compute]

    def pixel_mean(self, window: Window = np.s_[:, :]) -> float:
        """The stretched map's mean, summed pixel by pixel and so rounded as in PySODMetrics.

        The histograms give the same to 1e-15, far faster. This is for the two ties that the last bit decides.
        """
        return float(self.values[self.saliency][window].mean())


def _split_at_centroid(foreground: np.ndarray) -> list[Window]:
    """Four blocks, of which the first ends with the centroid's row and column. The others may be empty."""
    cuts = []
    for summed_axis in (1, 0):
        # cv2.reduce would wake OpenCV's threads, which can take longer than all of these scores.
        profile = foreground.sum(summed_axis, np.min_scalar_type(foreground.shape[summed_axis]))
        centroid = int(profile @ np.arange(profile.size)) / max(int(profile.sum()), 1)
        cuts.append(round(centroid) + 1)
    row, column = cuts
    return [np.s_[:row, :column], np.s_[:row, column:], np.s_[row:, :column], np.s_[row:, column:]]


def _joint_histogram(foreground: np.ndarray, saliency: np.ndarray) -> np.ndarray:
    if not saliency.size:
        return np.zeros((2, 256))
    return cv2.calcHist([foreground, saliency], [0, 1], None, [2, 256], [0, 2, 0, 256])


def _stretch(occurs: np.ndarray) -> np.ndarray:
    """Maps the darkest level that occurs to 0 and the brightest to 1, unless they are the same."""
    # Dividing by 255 first is not redundant: its rounding decides the threshold that some levels reach.
    values = np.arange(256) / 255
    darkest, brightest = values[occurs][[0, -1]]
    return values if darkest == brightest else ((values - darkest) / (brightest - darkest)).clip(0, 1)
