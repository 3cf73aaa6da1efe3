"""Training's order of pictures: shuffled epochs, end to end, cut into full batches."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.datasets.dataset import Batch, Dataset, GradedBatch


class Selection:
    """Some of the triples of several datasets, as one dataset."""

    def __init__(self, name: str, datasets: Sequence[Dataset], chosen: NDArray[np.int64] | None = None) -> None:
        self.name = name
        self._datasets = datasets
        self._starts = np.cumsum([0, *map(len, datasets)])
        self._chosen = np.arange(self._starts[-1]) if chosen is None else chosen

    def __len__(self) -> int:
        return len(self._chosen)

    def take(self, indices: NDArray[np.int64]) -> Batch | GradedBatch:
        owners, places = self._locate(indices)
        parts = [self._datasets[owner].take(places[owners == owner]) for owner in np.unique(owners)]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.argsort(owners, kind="stable"))
        return Batch(*(np.concatenate(arrays)[order] for arrays in zip(*parts, strict=True)))

    def mask(self, index: int) -> NDArray[np.uint8]:
        (owner,), (place,) = self._locate(np.array([index]))
        return self._datasets[owner].mask(place)

    def spread(self, values: Sequence[Any]) -> np.ndarray:
        """One value for each dataset, as one for each chosen triple."""
        return np.array(values)[self._locate(np.arange(len(self)))[0]]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "count": len(self)}

    def _locate(self, indices: NDArray[np.int64]) -> tuple[np.ndarray, np.ndarray]:
        chosen = self._chosen[indices]
        owners = np.searchsorted(self._starts, chosen, side="right") - 1
        return owners, chosen - self._starts[owners]


def hold_out(datasets: Sequence[Dataset], count: int) -> tuple[Selection, Selection]:
    """The triples to train on, and `count` others."""
    kept, held = split_places(sum(map(len, datasets)), count)
    return Selection("training", datasets, kept), Selection("held out", datasets, held)


def split_places(total: int, held_out: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The places that are kept, and those that are held out. They ignore the run's seed, so that runs compare."""
    order = np.random.default_rng(0).permutation(total)
    return np.sort(order[held_out:]), order[:held_out]


def indices_at(positions: NDArray[np.int64], *, count: int, seed: int) -> NDArray[np.int64]:
    """Which of `count` triples stand at these positions of the stream. It has no state, so a resume needs none."""
    epochs, places = np.divmod(positions, count)
    return np.array([_shuffle(count, seed, int(epoch))[place] for epoch, place in zip(epochs, places, strict=True)])


@functools.lru_cache(maxsize=4)
def _shuffle(count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(count)
