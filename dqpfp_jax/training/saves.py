"""The weights files of a run: its latest and its best at each checkpoint, and its result at the end."""

import dataclasses
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.config.building import as_record, network_of
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.contract import Variables
from dqpfp_jax.models.networks import classes_in
from dqpfp_jax.training.checkpoints.snapshot import Snapshot
from dqpfp_jax.training.origin import Origin
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.workdir import LOCATIONS
from dqpfp_jax.weights import WEIGHTS_FILE, Weights, load_weights, save_weights
from dqpfp_jax.weights.file import BEST_FILE, LATEST_FILE
from dqpfp_jax.weights.leakage import hashes_as_text


class Saves:
    def __init__(self, config: ConfigDict, sources: Sources, origin: Origin, workdir: epath.Path) -> None:
        training = {
            "datasets": sources.record["train"],
            "rooms": sources.record.get("rooms", []),
            "validation": sources.record.get("validation", []),
            "config": _without_paths(config),
            "steps": config.epochs * sources.steps_per_epoch,
            **{key: origin[key] for key in ("pretrained", "code", "schedule_changes")},
            "picture_hashes": hashes_as_text(sources.hashes),
        }
        # An ancestor that saw the very same pictures adds nothing by listing them again.
        ancestry = [
            each | {"picture_hashes": ""} if each.get("picture_hashes") == training["picture_hashes"] else each
            for each in origin["ancestry"]
        ]
        inherited = ancestry, origin["terms"], origin["credit"]
        self._blank = Weights(network_of(config), {}, config.image_size, training, *inherited)
        self._workdir, self._best_step = workdir, 0

    def write_progress(self, snapshot: Snapshot) -> None:
        save_weights(self._workdir / LATEST_FILE, self._weights(snapshot.state.for_use, "latest", snapshot.step))
        if (best := snapshot.best) and best.step != self._best_step:
            save_weights(self._workdir / BEST_FILE, self._weights(best.variables, "best", best.step))
            self._best_step = best.step

    def write_result(self, variables: Variables, step: int) -> None:
        """A run that was killed while it scored its test sets has written them already."""
        file, weights = self._workdir / WEIGHTS_FILE, self._weights(variables, "final", step)
        own_classes = classes_in(weights.network)
        if file.exists() and load_weights(file, network=own_classes, check_fit=False).digest != weights.digest:
            raise InputError(f"{file} holds other weights than this run's. Move it away, and repeat the command.")
        save_weights(file, weights)

    def _weights(self, variables: Variables, kept: str, step: int) -> Weights:
        training = {**self._blank.training, "kept": kept, "step": step}
        return dataclasses.replace(self._blank, variables=variables, training=training)


def _without_paths(config: ConfigDict) -> dict[str, Any]:
    """Weights get shared, and should not tell how their author's disk is laid out."""
    public = as_record(config)
    for name in ("pretrained", "initial_weights"):
        public[name] = epath.Path(public[name]).name
    public["data"] = {name: value for name, value in public["data"].items() if f"data.{name}" not in LOCATIONS}
    return public
