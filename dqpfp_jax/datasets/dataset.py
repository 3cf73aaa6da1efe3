"""What training and evaluation need from a dataset, wherever its pictures come from."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Batch(NamedTuple):
    """Pictures at the network's size, as integers, which are cheap to keep and to send to a device."""

    rgb: NDArray[np.uint8]  # [N, size, size, 3]
    depth: NDArray[np.uint16]  # [N, size, size], each picture scaled to the whole range, near high
    mask: NDArray[np.uint8]  # [N, size, size], 255 on the object and soft at its edge


class GradedBatch(NamedTuple):
    """A `Batch` for training, which knows how much its depth was degraded."""

    rgb: NDArray[np.uint8]
    depth: NDArray[np.uint16]
    mask: NDArray[np.uint8]
    depth_quality: NDArray[np.float32]  # [N], from 1 for untouched depth to 0 for none, or another scene's


class Dataset(Protocol):
    """Numbered triples of picture, depth and mask."""

    @property
    def name(self) -> str:
        """What tables call it."""

    def __len__(self) -> int: ...

    def take(self, indices: NDArray[np.int64]) -> Batch | GradedBatch:
        """The network's inputs and targets for these triples, in this order."""

    def mask(self, index: int) -> NDArray[np.uint8]:
        """One mask at its own size, 0 to 255, for scoring."""

    def describe(self) -> dict[str, Any]:
        """What a run records about it, as JSON: at least `name` and `count`."""
