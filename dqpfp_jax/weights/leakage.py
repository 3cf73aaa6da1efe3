"""Which pictures of a test set some weights, or their ancestors, were trained on."""

import base64
import math
from collections.abc import Iterable

import numpy as np

from dqpfp_jax.datasets.overlap import HASH_BYTES, Hashes, find_copies, picture_hashes
from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.datasets.stream import split_places
from dqpfp_jax.errors import InputError
from dqpfp_jax.weights.file import Training


def hashes_as_text(hashes: Hashes) -> str:
    return base64.b64encode(hashes.tobytes()).decode()


def trained_on(history: Iterable[Training], tested: StoredDataset) -> set[int]:
    """The pictures' places in `tested`. A training without hashes shows only whether it had the very same set."""
    places: set[int] = set()
    hashes, fingerprint = picture_hashes([tested]), tested.describe()["fingerprint"]
    for training in history:
        if "picture_hashes" in training:
            places.update(place for place, _ in find_copies(hashes, _hashes_of(training)))
            continue
        start = 0
        for dataset in training.get("datasets", ()):
            if dataset.get("fingerprint") == fingerprint:
                places.update(set(range(len(tested))).intersection(places_trained_on(training) - start))
            start += dataset.get("count", 0)
    return places


def places_trained_on(training: Training) -> np.ndarray:
    """Among the pictures of all its datasets, those that were not held out."""
    total = sum(dataset.get("count", 0) for dataset in training["datasets"])
    return split_places(total, math.ceil(training.get("config", {}).get("data", {}).get("holdout", 0) * total))[0]


def _hashes_of(training: Training) -> Hashes:
    try:
        return np.frombuffer(base64.b64decode(training["picture_hashes"]), np.uint8).reshape(-1, HASH_BYTES)
    except ValueError as error:
        raise InputError(f"the weights' record of their training pictures is damaged: {error}") from error
