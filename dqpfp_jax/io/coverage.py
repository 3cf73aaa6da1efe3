"""What each mask covers, and whether a set of masks can be trained on or scored against."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.io.masks import FOREGROUND_ABOVE
from dqpfp_jax.io.pixels import frame

Coverage = Literal["empty", "object", "inverted", "full"]

INVERTED_FRAME = 0.6  # of the outermost pixels, which an object seldom covers
INVERTED_SET = 0.8  # of the masks that are neither empty nor full


def coverage_of(mask: NDArray[np.uint8]) -> Coverage:
    if mask.max() <= FOREGROUND_ABOVE:
        return "empty"
    if mask.min() > FOREGROUND_ABOVE:
        return "full"
    return "inverted" if np.mean(frame(mask) > FOREGROUND_ABOVE) > INVERTED_FRAME else "object"


def masks_problem(coverages: Iterable[Coverage], location: str) -> str | None:
    """Why the masks at `location` cannot serve, if they cannot."""
    found, fix = list(coverages), "The object must be white on black."
    if set(found) == {"empty"}:
        return f"every mask of {location} is empty, or reads as empty. {fix}"
    if set(found) == {"full"}:
        return f"no mask of {location} has a background. {fix}"
    if found.count("inverted") > INVERTED_SET * (found.count("inverted") + found.count("object")):
        return f"the masks of {location} look inverted. {fix}"
    return None
