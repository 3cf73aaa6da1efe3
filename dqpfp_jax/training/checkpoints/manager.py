"""Orbax checkpoints. They hold named host arrays, so they open on any number and kind of devices."""

import dataclasses
import itertools
import sys

import orbax.checkpoint as ocp
from etils import epath

from dqpfp_jax.errors import InputError
from dqpfp_jax.runtime.files import wait_for_disk
from dqpfp_jax.runtime.paths import is_in_bucket
from dqpfp_jax.training.buckets import COMMITTED, writing_to
from dqpfp_jax.training.checkpoints import version_1
from dqpfp_jax.training.checkpoints.snapshot import Snapshot, from_named_arrays, named_arrays
from dqpfp_jax.weights.archive import Damaged, pack, unpack
from dqpfp_jax.weights.matching import require_match

FORMAT_VERSION = 2
KEPT = 2
STATE_FILE = "state.safetensors"
SET_ASIDE = "damaged"
ALONE = ocp.options.MultiprocessingOptions(active_processes={0})  # The first host has the whole state.


class StateHandler(ocp.AsyncCheckpointHandler):
    """One file for the whole state: Orbax's own handlers take seconds over hundreds of small arrays."""

    def save(self, directory: epath.Path, args: "StateSave") -> None:
        (directory / STATE_FILE).write_bytes(args.content)
        wait_for_disk(directory / STATE_FILE)

    async def async_save(self, directory: epath.Path, args: "StateSave") -> list:
        """At once: on one of Orbax's threads, a full disk would be logged with a traceback."""
        self.save(directory, args)
        return []

    def restore(self, directory: epath.Path, args: object = None) -> dict:
        return unpack(directory / STATE_FILE, newest_version=FORMAT_VERSION)[0]


@ocp.args.register_with_handler(StateHandler, for_save=True, for_restore=True)
@dataclasses.dataclass
class StateSave(ocp.args.CheckpointArgs):
    content: bytes = b""


def save_checkpoint(folder: epath.Path, snapshot: Snapshot) -> None:
    """An old checkpoint goes only when the new one is whole."""
    content = pack(named_arrays(snapshot), {"format_version": FORMAT_VERSION})
    options = ocp.CheckpointManagerOptions(
        max_to_keep=KEPT,
        create=False,
        cleanup_tmp_directories=True,
        enable_async_checkpointing=False,
        save_root_metadata=False,
        multiprocessing_options=ALONE,
    )
    try:
        # Orbax reaches gs:// through clients of its own and no other bucket at all, so it writes to a disk.
        with writing_to(folder) as local:
            local.mkdir(parents=True, exist_ok=True)
            with ocp.CheckpointManager(local, options=options) as manager:
                manager.save(snapshot.step, args=StateSave(content), force=True)
    except OSError as error:
        raise InputError(
            f"cannot save step {snapshot.step} in {folder}: {error.strerror or error}."
            " Earlier checkpoints are whole, and the same command resumes."
        ) from error
    if is_in_bucket(folder):
        for old in {*_numbered(folder)} - {*_whole_checkpoints(folder)[:KEPT]}:
            old.rmtree()


def restore_checkpoint(folder: epath.Path, template: Snapshot) -> Snapshot | None:
    """The newest checkpoint that is whole, in the shapes of `template`, or None if there is none at all."""
    damaged = []
    for checkpoint in _whole_checkpoints(folder):
        try:
            snapshot = _read(checkpoint, template)
        except (Damaged, FileNotFoundError) as error:
            print(f"The checkpoint of step {checkpoint.name} is damaged and is skipped: {error}", file=sys.stderr)
            damaged.append(checkpoint)
            continue
        except OSError as error:  # It may pass, and says nothing of the checkpoint.
            raise InputError(
                f"cannot read {checkpoint}: {error!r}. Nothing was changed, and the same command tries again."
            ) from error
        for each in damaged:
            _set_aside(each)
        return snapshot._replace(step=int(checkpoint.name))
    if damaged:
        raise InputError(f"no checkpoint in {folder} can be read. Move that folder away to train from the start.")
    return None


def newest_step(folder: epath.Path) -> int:
    """0 if there is no checkpoint."""
    return next((int(checkpoint.name) for checkpoint in _whole_checkpoints(folder)), 0)


def _read(checkpoint: epath.Path, template: Snapshot) -> Snapshot:
    if (checkpoint / "_METADATA").exists():
        return version_1.restore(checkpoint, template)
    arrays = StateHandler().restore(checkpoint / "default")
    require_match(arrays, named_arrays(template), f"{checkpoint} does not fit the network as its code now builds it")
    return from_named_arrays(arrays, template)


def _set_aside(checkpoint: epath.Path) -> None:
    """Left in its place, it would later be kept instead of a good one."""
    (folder := checkpoint.parent / SET_ASIDE).mkdir(exist_ok=True)
    names = (checkpoint.name + "+" * count for count in itertools.count())
    checkpoint.rename(next(folder / name for name in names if not (folder / name).exists()))


def _numbered(folder: epath.Path) -> list[epath.Path]:
    return [path for path in folder.iterdir() if path.name.isdecimal()] if folder.exists() else []


def _whole_checkpoints(folder: epath.Path) -> list[epath.Path]:
    """Newest first. On a disk a checkpoint gets its name when it is whole, and in a bucket its mark."""
    whole = [path for path in _numbered(folder) if not is_in_bucket(path) or (path / COMMITTED).exists()]
    return sorted(whole, key=lambda path: -int(path.name))
