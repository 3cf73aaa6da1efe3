"""Trained weights as a source of maps, with what is known of their training."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from dqpfp_jax.errors import InputError
from dqpfp_jax.evaluate import dataset_logits
from dqpfp_jax.models.contract import output_shapes, variable_shapes
from dqpfp_jax.models.networks import OwnClasses, classes_in, network_name, own_classes, recorded_fields
from dqpfp_jax.predict import predict_logits, to_grey_levels, to_probabilities
from dqpfp_jax.recipes import INCIDENTAL
from dqpfp_jax.report.analysis.score_cache import file_digest
from dqpfp_jax.report.inputs.sets import FullSet, PictureSet
from dqpfp_jax.runtime.files import digest_of, read_json
from dqpfp_jax.scores.summary import PairLoader
from dqpfp_jax.weights import WEIGHTS_FILE, Weights, load_weights
from dqpfp_jax.weights.code import is_same_code, network_code_changed
from dqpfp_jax.weights.file import weights_file

# Each training set's fingerprint covers its polarity.
_NOT_LEARNT = {*INCIDENTAL, "data.allow_overlap", "data.near"}


class Run:
    """A run's directory or a weights file."""

    def __init__(self, path: Path, network: OwnClasses = None) -> None:
        self._classes: tuple[type, ...] = tuple(own_classes(network).values())
        self._file = Path(weights_file(path))
        self.path = self._file.parent if self._file.name == WEIGHTS_FILE else path
        self._digest = file_digest(self._file) if self._file.exists() else ""
        weights = _load(self._file, self._digest, self._classes)
        self.file_bytes = self._file.stat().st_size
        self.progress = weights.progress
        # A running run replaces its save, even between these lines, so that cannot be read a second time.
        self._held = weights if self.progress else None
        if self.progress:
            self._digest = digest_of([weights.digest, repr(weights.network), weights.image_size])
        self.training = weights.training
        self.saw_flat_depth = weights.takes_no_depth
        self.network, self.image_size = weights.network, weights.image_size
        self.on_generated_scenes = weights.on_generated_scenes
        self.trained_on: list[dict[str, Any]] = list(weights.training.get("datasets", []))
        self.config: dict[str, Any] = flatten_dict(dict(weights.training.get("config", {})), sep=".")
        self.seed: int | None = self.config.get("seed")

    @property
    def weights(self) -> Weights:
        return self._held or _load(self._file, self._digest, self._classes)

    @functools.cached_property
    def key(self) -> str:
        """All that its maps depend on, beyond this package's code."""
        program = ""
        if classes_in(self.network):  # A user's code may have changed since its scores were cached.
            square = (1, self.image_size, self.image_size)
            inputs = np.zeros((*square, 3), np.uint8), np.zeros(square, np.uint16)
            shapes = variable_shapes(self.network, self.image_size)
            program = predict_logits.lower(self.network, shapes, *map(jax.numpy.asarray, inputs)).as_text()
        return f"{self._digest} {digest_of(program)} {jax.__version__} {jax.default_backend()}"

    @functools.cached_property
    def gates(self) -> Mapping[str, Any]:
        """Their shapes."""
        return output_shapes(self.network, self.image_size).gates

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """All that decides what it learnt, but for the seed."""
        settings = {name: value for name, value in self.config.items() if name not in {"seed", *_NOT_LEARNT}}
        if settings.get("initial_weights"):  # The config keeps only that file's name, which every run shares.
            path = self.record("config.json").get("initial_weights", str(self.path))
            settings["initial_weights"] = next(iter(self.weights.ancestry), {}).get("weights") or digest_of(path)
        data = (
            f"{each.get('name')} ({each.get('count')}, {each.get('fingerprint', 'generated')})"
            for each in (*self.trained_on, *self.training.get("rooms", ()))
        )
        model = {f"model.{name}": value for name, value in recorded_fields(self.network).items()}
        return {**settings, **model, "network": network_name(type(self.network)), "data.train": ", ".join(data)}

    def differs_in_seed_only(self, other: "Run") -> bool:
        """As far as their configs and training data go."""
        return None not in (self.seed, other.seed) and self.seed != other.seed and self.settings == other.settings

    def why_unlike(self, other: "Run") -> str:
        """What keeps two runs of one config from being seeds of one another, if anything does."""
        ours, theirs = self.training, other.training
        if not is_same_code(ours.get("code"), theirs.get("code")):
            is_known = ours.get("code") and theirs.get("code")
            return "they were trained with different code" if is_known else "only one records its code"
        if ours.get("schedule_changes", []) != theirs.get("schedule_changes", []):
            return "their schedules were not changed alike during training"
        if self.progress != other.progress:
            first, second = (run.progress or "its end" for run in (self, other))
            return f"one is at {first}, and the other at {second}"
        return ""

    def has_code_changed(self) -> bool:
        return bool(self.training.get("code")) and network_code_changed(self.weights)

    def record(self, name: str) -> dict[str, Any]:
        """One of the JSON files in the run's directory; empty if there is none."""
        return read_json(self.path / name) if self.path.is_dir() else {}

    def curve(self, key: str) -> np.ndarray:
        """[steps, 2]: step and value, wherever the log has this key. Empty for weights without their run."""
        file = self.path / "metrics.jsonl"
        try:
            # A running run may be half way through its last line.
            lines = map(json.loads, file.read_bytes().split(b"\n")[:-1] if file.is_file() else [])
            return np.array([(line["step"], line[key]) for line in lines if key in line], float).reshape(-1, 2)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{file} is damaged: {error}") from error

    def gap(self, test_set: PictureSet) -> str:
        """Why it cannot be scored on this set, if it cannot."""
        return "" if isinstance(test_set, FullSet) else "a network needs pictures, and that set has only masks"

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
def _load(file: Path, digest: str, classes: tuple[type, ...]) -> Weights:
    return load_weights(file, network=classes)
