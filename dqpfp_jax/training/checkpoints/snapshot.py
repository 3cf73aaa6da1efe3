"""All that a run needs to go on, and its named arrays."""

from typing import NamedTuple

import jax
import numpy as np

from dqpfp_jax.models.networks import Variables
from dqpfp_jax.training.step import TrainState


class Best(NamedTuple):
    """The variables with the best validation score so far."""

    variables: Variables
    score: float
    step: int


class Snapshot(NamedTuple):
    """Its batches and noise follow from the step."""

    step: int
    state: TrainState
    best: Best | None

    @property
    def kept(self) -> tuple[Variables, int]:
        """The run's result if it ended here, and the step that it is from."""
        return (self.best.variables, self.best.step) if self.best else (self.state.for_use, self.step)


def named_arrays(snapshot: Snapshot) -> dict[str, np.ndarray]:
    """Under names such as `state/params/decoder/logit/kernel`."""
    leaves = jax.tree.leaves_with_path(snapshot)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): np.asarray(leaf) for path, leaf in leaves}


def from_named_arrays(arrays: dict[str, np.ndarray], template: Snapshot) -> Snapshot:
    return with_plain_numbers(jax.tree.unflatten(jax.tree.structure(template), map(arrays.get, named_arrays(template))))


def with_plain_numbers(snapshot: Snapshot) -> Snapshot:
    best = snapshot.best and Best(snapshot.best.variables, float(snapshot.best.score), int(snapshot.best.step))
    return Snapshot(int(snapshot.step), snapshot.state, best)
