"""Orbax checkpoints. They hold plain host arrays, so they open on any number and kind of devices."""

import sys
import zlib
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import Variables
from dqpfp_jax.training.step import TrainState

FORMAT_VERSION = 1
KEPT = 2


class Best(NamedTuple):
    """The variables with the lowest MAE on held-out pictures so far."""

    variables: Variables
    mae: float
    step: int


class Snapshot(NamedTuple):
    """All that a run needs to go on. Its batches and noise follow from the step."""

    step: int
    state: TrainState
    best: Best | None


def save_checkpoint(folder: epath.Path, snapshot: Snapshot) -> None:
    """Orbax renames a checkpoint into place when it is whole, and only then does an old one go."""
    for unfinished in list(folder.glob("*.orbax-checkpoint-tmp*")):  # left by a kill inside an earlier save
        unfinished.rmtree()
    arrays = _arrays(snapshot)
    arrays["header"] = np.array([FORMAT_VERSION, _checksum(arrays)], np.int64)
    ocp.Checkpointer(ocp.StandardCheckpointHandler()).save((folder / str(snapshot.step)).resolve(), arrays, force=True)
    older = [step for step in _steps(folder) if step < snapshot.step]
    for step in older[KEPT - 1 :]:
        (folder / str(step)).rmtree()


def restore_checkpoint(folder: epath.Path, template: Snapshot) -> Snapshot | None:
    """The newest checkpoint that is whole, in the shapes of `template`, or None if there is none at all."""
    steps = _steps(folder)
    for step in steps:
        try:
            target = _arrays(template) | {"header": np.zeros(2, np.int64)}
            arrays = ocp.Checkpointer(ocp.StandardCheckpointHandler()).restore((folder / str(step)).resolve(), target)
            version, checksum = arrays.pop("header")
            if (version, checksum) != (FORMAT_VERSION, _checksum(arrays)):
                raise ValueError("its checksum or format version is wrong")
            return _snapshot(arrays, template)._replace(step=step)
        except Exception as error:  # damage surfaces as whatever the storage layer that met it raises
            print(f"The checkpoint of step {step} is damaged and is skipped: {str(error)[:120]}", file=sys.stderr)
    if steps:
        raise InputError(f"no checkpoint in {folder} can be read. Move that folder away to train from the start.")
    return None


def _steps(folder: epath.Path) -> list[int]:
    """Newest first."""
    return sorted((int(path.name) for path in folder.glob("*") if path.name.isdigit()), reverse=True)


def _parts(snapshot: Snapshot) -> dict[str, Any]:
    parts = snapshot.state._asdict()
    if best := snapshot.best:
        parts |= {"best_variables": best.variables, "best_score": np.array([best.mae, best.step], np.float64)}
    return parts


def _arrays(snapshot: Snapshot) -> dict[str, np.ndarray]:
    """A few long vectors, in the order of the variables' names: Orbax takes seconds over hundreds of small arrays."""
    return {name: _pack(part) for name, part in _parts(snapshot).items()}


def _pack(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf).view(np.uint8) for leaf in jax.tree.leaves(tree)])


def _unpack(packed: np.ndarray, template: Any) -> Any:
    leaves, structure = jax.tree.flatten(template)
    pieces = np.split(packed, np.cumsum([leaf.nbytes for leaf in leaves[:-1]], dtype=np.int64))
    return jax.tree.unflatten(
        structure, [piece.view(leaf.dtype).reshape(leaf.shape) for piece, leaf in zip(pieces, leaves, strict=True)]
    )


def _snapshot(arrays: dict[str, np.ndarray], template: Snapshot) -> Snapshot:
    parts = {name: _unpack(arrays[name], part) for name, part in _parts(template).items()}
    best = None
    if template.best:
        mae, step = parts.pop("best_score")
        best = Best(parts.pop("best_variables"), float(mae), int(step))
    return Snapshot(template.step, TrainState(**parts), best)


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    return zlib.crc32(np.array([zlib.crc32(arrays[name].data) for name in sorted(arrays)], np.int64).tobytes())
