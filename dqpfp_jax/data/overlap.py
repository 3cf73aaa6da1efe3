"""Finds test pictures that are also training pictures, by what they show."""

import zlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.data.dataset import Dataset
from dqpfp_jax.data.stored import StoredDataset
from dqpfp_jax.errors import InputError

# Correlation of two thumbnails' detail. Re-encoded and resized copies reach 0.98, two shots of one pose 0.93.
SAME_PICTURE = 0.97
_BLOCK = 512


def refuse_overlap(train: Sequence[Dataset], test: Sequence[Dataset]) -> None:
    """Raises if a test picture is also trained on. Generated scenes have no files, and are not compared."""
    shared = list(find_overlap(train, test))
    if shared:
        examples = "".join(f"\n  {tested} is {trained}" for tested, trained in shared[:5])
        raise InputError(
            f"{len(shared)} of the test pictures are also training pictures, which would flatter the scores:{examples}"
            "\nTest on other pictures, or set --config.data.allow_overlap to score these all the same."
        )


def find_overlap(train: Sequence[Dataset], test: Sequence[Dataset]) -> Iterator[tuple[str, str]]:
    """Each test picture that is trained on, with its twin, as dataset/stem."""
    (trained, trained_names), (tested, tested_names) = _signatures(train), _signatures(test)
    for start in range(0, len(tested) if len(trained) else 0, _BLOCK):
        correlation = tested[start : start + _BLOCK] @ trained.T
        for row in np.flatnonzero(correlation.max(axis=1) >= SAME_PICTURE):
            yield tested_names[start + row], trained_names[correlation[row].argmax()]


def _signatures(datasets: Sequence[Dataset]) -> tuple[NDArray[np.float32], list[str]]:
    stored = [dataset for dataset in datasets if isinstance(dataset, StoredDataset)]
    signatures = [_signature(thumbnail) for dataset in stored for thumbnail in dataset.decoded.arrays["thumbnail"]]
    return np.array(signatures), [f"{dataset.name}/{stem}" for dataset in stored for stem in dataset.decoded.stems]


def _signature(thumbnail: NDArray[np.float32]) -> NDArray[np.float32]:
    """Detail without the broad shading that unrelated pictures share, of unit length."""
    detail = (thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), 2)).ravel()
    if np.linalg.norm(detail) < 1:  # a blank picture matches only its exact copy
        detail = np.random.default_rng(zlib.crc32(thumbnail.tobytes())).standard_normal(detail.size, np.float32)
    return detail / np.linalg.norm(detail)
