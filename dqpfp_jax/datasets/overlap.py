"""Finds test pictures that are also training pictures, by a perceptual hash of what they show."""

import hashlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.datasets.dataset import Dataset
from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.errors import InputError, setting

FREQUENCIES = 16
HASH_BYTES = FREQUENCIES**2 // 8
# Of 256 bits, re-encoded and resized copies differ in up to 16, and two shots of one table or pose in 29 or more.
MOST_DIFFERENT_BITS = 22
_BLOCK = 512

Hashes = NDArray[np.uint8]  # [pictures, HASH_BYTES]


def picture_hashes(datasets: Sequence[Dataset]) -> Hashes:
    """One for each picture. Generated scenes have no files, and get none."""
    hashes = b"".join(_hash(each) for dataset in _stored(datasets) for each in dataset.decoded.arrays["thumbnail"])
    return np.frombuffer(hashes, np.uint8).reshape(-1, HASH_BYTES)


def find_copies(tested: Hashes, trained: Hashes) -> Iterator[tuple[int, int]]:
    """The place of each tested picture that is among the trained ones, and its place there."""
    ours, theirs = (np.unpackbits(hashes, axis=1) * np.float32(2) - 1 for hashes in (tested, trained))
    for start in range(0, len(ours) if len(theirs) else 0, _BLOCK):
        different_bits = (8 * HASH_BYTES - ours[start : start + _BLOCK] @ theirs.T) / 2
        for row in np.flatnonzero(different_bits.min(axis=1) <= MOST_DIFFERENT_BITS):
            yield start + int(row), int(different_bits[row].argmin())


def find_overlap(train: Sequence[Dataset], test: Sequence[Dataset]) -> Iterator[tuple[str, str]]:
    """Each test picture that is trained on, with its twin, as dataset/stem."""
    trained, tested = (
        [f"{dataset.name}/{stem}" for dataset in _stored(datasets) for stem in dataset.decoded.stems]
        for datasets in (train, test)
    )
    for index, twin in find_copies(picture_hashes(test), picture_hashes(train)):
        yield tested[index], trained[twin]


def refuse_overlap(train: Sequence[Dataset], test: Sequence[Dataset]) -> None:
    refuse_leaks([f"{tested} is {trained}" for tested, trained in find_overlap(train, test)], "also training pictures")


def refuse_leaks(pictures: Sequence[str], what_they_are: str, split: str = "test") -> None:
    if pictures:
        raise InputError(
            f"{len(pictures)} of the {split} pictures are {what_they_are}, which would inflate the scores:"
            + "".join(f"\n  {picture}" for picture in pictures[:5])
            + f"\nUse other pictures, or set {setting('config.data.allow_overlap', True)}"
            + " to score them anyway."
        )


def _stored(datasets: Sequence[Dataset]) -> list[StoredDataset]:
    return [dataset for dataset in datasets if isinstance(dataset, StoredDataset)]


def _hash(thumbnail: NDArray[np.float32]) -> bytes:
    """The signs of the lowest frequencies. Weights files store it, so it must never change."""
    cosines = cv2.dct(thumbnail)[:FREQUENCIES, :FREQUENCIES].ravel()
    if np.median(np.abs(cosines)) < 0.01:  # The signs of a blank picture are rounding, so it matches its copy alone.
        return hashlib.sha256(np.rint(thumbnail).astype(np.uint8).tobytes()).digest()
    return np.packbits(cosines > 0).tobytes()
