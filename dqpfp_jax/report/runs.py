"""Trained weights as a source of maps, with what is known of their training."""

import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from dqpfp_jax.errors import InputError
from dqpfp_jax.evaluate import dataset_logits
from dqpfp_jax.models.networks import architecture
from dqpfp_jax.predict import to_grey_levels, to_probabilities
from dqpfp_jax.recipes import INCIDENTAL
from dqpfp_jax.report.saved import file_digest
from dqpfp_jax.report.sets import FullSet, PictureSet
from dqpfp_jax.scores.summary import PairLoader
from dqpfp_jax.weights import STARTER, WEIGHTS_FILE, Weights, load_weights

# Each training set's fingerprint covers its polarity.
_NOT_LEARNT = {*INCIDENTAL, "data.allow_overlap", "data.near"}


class Run:
    """A run's directory or a weights file; by default, the starter weights."""

    def __init__(self, path: Path = STARTER) -> None:
        self._file = path / WEIGHTS_FILE if path.is_dir() else path
        self.path = self._file.parent if self._file.name == WEIGHTS_FILE else path
        self._digest = file_digest(self._file) if self._file.exists() else ""
        weights = self.weights
        self.network, self.image_size = weights.network, weights.image_size
        self.on_generated_scenes = weights.on_generated_scenes
        self.trained_on: list[dict[str, Any]] = list(weights.training.get("datasets", []))
        self.config: dict[str, Any] = flatten_dict(dict(weights.training.get("config", {})), sep=".")
        self.seed: int | None = self.config.get("seed")

    @property
    def weights(self) -> Weights:
        return _load(self._file, self._digest)

    @property
    def key(self) -> str:
        return f"{self._digest} {jax.__version__} {jax.default_backend()}"

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """All that decides what it learnt, but for the seed."""
        settings = {name: value for name, value in self.config.items() if name not in {"seed", *_NOT_LEARNT}}
        if settings.get("initial_weights"):  # The weights file keeps only that file's name, which every run shares.
            settings["initial_weights"] = self.record("config.json").get("initial_weights", f"unknown ({self.path})")
        data = (
            f"{each.get('name')} ({each.get('count')}, {each.get('fingerprint', 'generated')})"
            for each in self.trained_on
        )
        model = {f"model.{name}": value for name, value in architecture(self.network).items()}
        return {**settings, **model, "network": type(self.network).__name__, "data.train": ", ".join(data)}

    def record(self, name: str) -> dict[str, Any]:
        """One of the JSON files in the run's directory; empty if there is none."""
        if not (file := self.path / name).is_file():
            return {}
        try:
            return dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error}") from error

    def losses(self) -> np.ndarray:
        """[steps, 2]: step and loss. Empty for weights without their run."""
        file = self.path / "metrics.jsonl"
        try:
            lines = map(json.loads, file.read_bytes().splitlines() if file.is_file() else [])
            return np.array([(line["step"], line["loss"]) for line in lines], float).reshape(-1, 2)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{file} is damaged: {error}") from error

    def gap(self, test_set: PictureSet) -> str:
        """Why it cannot be scored on this set, if it cannot."""
        return (
            "" if isinstance(test_set, FullSet) else "a network needs pictures and depth, and that set has only masks"
        )

    def keys(self, test_set: PictureSet) -> list[str]:
        """All that each picture's scores depend on."""
        assert isinstance(test_set, FullSet)
        decoded = test_set.dataset(self.image_size).decoded
        return [f"{self.key} {facts.digest} {decoded.near} {test_set.options.zero}" for facts in decoded.facts]

    def pairs(self, test_set: PictureSet, indices: Sequence[int]) -> Iterator[PairLoader]:
        assert isinstance(test_set, FullSet)
        all_logits = dataset_logits(self.network, self.weights.variables, test_set.dataset(self.image_size), indices)
        for index, logits in zip(indices, all_logits, strict=True):
            yield functools.partial(map_and_mask, logits, test_set, index)


def map_and_mask(logits: np.ndarray, test_set: PictureSet, index: int) -> tuple[np.ndarray, np.ndarray]:
    mask = test_set.mask(index)
    return to_grey_levels(to_probabilities(logits, mask.shape)), mask


@functools.lru_cache(maxsize=6)  # A whole ablation of CFDNet would not fit in memory.
def _load(file: Path, digest: str) -> Weights:
    return load_weights(file)
