"""Orbax checkpoints. They hold plain host arrays, so they open on any number and kind of devices."""

import os
import re
import sys
import tempfile
import zlib
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from jax.experimental.multihost_utils import broadcast_one_to_all

from dqpfp_jax.errors import InputError
from dqpfp_jax.files import is_in_bucket
from dqpfp_jax.models.networks import Variables
from dqpfp_jax.training.buckets import COMMITTED, reading_from, writing_to
from dqpfp_jax.training.step import TrainState

FORMAT_VERSION = 1
KEPT = 2
OVERHEAD_BYTES = 2**17  # Orbax's own files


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
    """An old checkpoint goes only when the new one is whole."""
    arrays = _arrays(snapshot)
    arrays["header"] = np.array([FORMAT_VERSION, _checksum(arrays)], np.int64)
    _remove_unfinished(folder)
    try:
        with writing_to(folder / str(snapshot.step)) as local:
            _require_room(local.parent, sum(array.nbytes for array in arrays.values()) + OVERHEAD_BYTES)
            _checkpointer().save(local, arrays, force=True)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot save step {snapshot.step} in {folder}: {_cause(error)}."
            " Earlier checkpoints are whole, and the same command resumes."
        ) from error
    for step in _steps(folder)[KEPT:]:
        (folder / str(step)).rmtree()


def restore_checkpoint(folder: epath.Path, template: Snapshot) -> Snapshot | None:
    """The newest checkpoint that is whole, in the shapes of `template`, or None if there is none at all."""
    steps = _steps(folder)
    for number, step in enumerate(steps):
        try:
            with reading_from(folder / str(step)) as local:
                arrays = _checkpointer().restore(local, _arrays(template) | {"header": np.zeros(2, np.int64)})
            version, checksum = arrays.pop("header")
            if (version, checksum) != (FORMAT_VERSION, _checksum(arrays)):
                raise ValueError("its checksum or format version is wrong")
        except Exception as error:  # damage surfaces as whatever the storage layer that met it raises
            print(f"The checkpoint of step {step} is damaged and is skipped: {str(error)[:120]}", file=sys.stderr)
            continue
        for damaged in steps[:number]:  # or it would be kept later, in the place of a good one
            (folder / str(damaged)).rmtree()
        return _snapshot(arrays, template)._replace(step=step)
    if steps:
        raise InputError(f"no checkpoint in {folder} can be read. Move that folder away to train from the start.")
    return None


def share_snapshot(snapshot: Snapshot) -> Snapshot:
    """The first host's. The others give one of the same shapes."""
    if jax.process_count() == 1:
        return snapshot
    step, arrays = broadcast_one_to_all((np.int32(snapshot.step), _arrays(snapshot)))
    return _snapshot(arrays, snapshot)._replace(step=int(step))


def _require_room(folder: epath.Path, size: int) -> None:
    """Orbax's threads answer a full disk with pages of tracebacks. Only writing finds a quota too."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as trial:
        trial.write(bytes(size))


def _cause(error: Exception) -> str:
    code = re.search(r"\[(?:Errno |os_error_code=')(\d+)", str(error))  # as Python and TensorStore write it
    return os.strerror(int(code[1])) if code else str(error)[:200]


def _checkpointer() -> ocp.Checkpointer:
    """The first host has the whole state, and acts alone."""
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    return ocp.Checkpointer(ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _steps(folder: epath.Path) -> list[int]:
    """Newest first."""
    whole = [path for path in folder.glob("*") if path.name.isdigit() and not _is_unfinished(path)]
    return sorted((int(path.name) for path in whole), reverse=True)


def _is_unfinished(path: epath.Path) -> bool:
    """Left by a kill inside a save. On a disk a checkpoint is renamed when it is whole. In a bucket it is marked."""
    if is_in_bucket(path):
        return path.name.isdigit() and not (path / COMMITTED).exists()
    return ".orbax-checkpoint-tmp" in path.name


def _remove_unfinished(folder: epath.Path) -> None:
    for path in list(filter(_is_unfinished, folder.glob("*"))):
        path.rmtree()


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
