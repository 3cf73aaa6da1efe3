"""Whether near is low or high, from the fact that salient objects are mostly nearer than their background."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.io.masks import FOREGROUND_ABOVE

MIN_AGREEMENT = 0.8
MIN_CONTRAST = 0.3


class Evidence(NamedTuple):
    """What a dataset's masks say about its stored depth values."""

    leaning: str  # low or high
    agreement: float  # the share of pictures on that side
    contrast: float  # the median contrast towards that side, in deviations

    @property
    def verdict(self) -> str | None:
        return self.leaning if self.agreement >= MIN_AGREEMENT and self.contrast >= MIN_CONTRAST else None

    def __str__(self) -> str:
        if self.agreement == 0:
            return "no picture has an object, a background and depth that varies"
        return (
            f"the object has {self.leaning}er depth values than its background in {self.agreement:.0%} of pictures,"
            f" by a median of {self.contrast:.2f} standard deviations"
        )


def object_contrast(depth: NDArray[np.uint16], mask: NDArray[np.uint8], *, near: str) -> float | None:
    """(object - background) / deviation of the stored values, from depth that was read with `near`."""
    inside = mask > FOREGROUND_ABOVE
    if inside.all() or not inside.any() or not depth.any():
        return None
    contrast = float((depth[inside].mean() - depth[~inside].mean()) / depth.std())
    return contrast if near == "high" else -contrast


def weigh(contrasts: Iterable[float | None]) -> Evidence:
    votes = np.array([contrast for contrast in contrasts if contrast is not None])
    if not votes.size:
        return Evidence("high", 0.0, 0.0)
    median = float(np.median(votes))
    return Evidence("high" if median >= 0 else "low", float(np.mean(votes * median > 0)), abs(median))
