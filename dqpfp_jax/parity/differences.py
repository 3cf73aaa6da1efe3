"""How far apart two sets of named arrays are, module by module."""

import dataclasses
import math
from collections.abc import Iterable, Mapping

import numpy as np

Arrays = Mapping[str, np.ndarray]
WHOLE = "(whole)"


@dataclasses.dataclass(frozen=True)
class Check:
    name: str
    dtype: str
    tolerance: float
    errors: dict[str, float]  # by module, in the order that a fault spreads

    @property
    def worst(self) -> float:
        return max(self.errors.values(), default=0.0)

    @property
    def first_divergence(self) -> str | None:
        return next((module for module, error in self.errors.items() if error > self.tolerance), None)


def _ratio(difference: float, scale: float) -> float:
    """A NaN on either side counts as infinitely far, since it would pass every comparison."""
    if difference == 0:
        return 0.0
    return float(difference / scale) if math.isfinite(difference) and scale > 0 else math.inf


def of_range(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest difference, as a share of the twin's range, or of its value if it has only one."""
    if ours.size != theirs.size:
        return math.inf
    return _ratio(np.abs(ours.reshape(theirs.shape) - theirs).max(), np.ptp(theirs) or np.abs(theirs).max())


def of_range_in_any_layout(ours: np.ndarray, theirs: np.ndarray) -> float:
    """PyTorch's convolutions put the channels first, its attention may put the tokens first, and others do neither."""
    layouts = [theirs, np.moveaxis(theirs, 1, -1), theirs.swapaxes(0, 1)] if theirs.ndim > 2 else [theirs]
    return min(of_range(ours, each) for each in [each for each in layouts if each.shape == ours.shape] or layouts)


def by_module(arrays: Arrays, modules: Iterable[str]) -> dict[str, list[str]]:
    """The keys that each module owns, for those that own any. Owners that were never called come last."""
    keys: dict[str, list[str]] = {module: [] for module in modules}
    for key in arrays:
        keys.setdefault(key.rpartition(".")[0] or key, []).append(key)
    return {module: owned for module, owned in keys.items() if owned}


def of_whole_norm(ours: Arrays, theirs: Arrays, norm: float, modules: Iterable[str]) -> dict[str, float]:
    """Each module's distance over the norm of the whole. Its own would not do: some true gradients are zero."""
    distances = {
        module: norm_of(ours[key] - theirs[key] for key in keys) for module, keys in by_module(theirs, modules).items()
    }
    distances[WHOLE] = math.hypot(*distances.values())
    return {module: _ratio(distance, norm) for module, distance in distances.items()}


def norm_of(arrays: Iterable[np.ndarray]) -> float:
    return math.hypot(*map(np.linalg.norm, arrays))
