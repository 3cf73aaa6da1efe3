"""Opens checkpoints of format version 1: a byte vector for each part of the state, in the order of its names."""

import ast
import re
import zlib

import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from flax.traverse_util import flatten_dict

from dqpfp_jax.training.buckets import local_copy
from dqpfp_jax.training.checkpoints.snapshot import Best, Snapshot, with_plain_numbers
from dqpfp_jax.training.distributed.hosts import as_bytes, from_bytes
from dqpfp_jax.training.step import TrainState
from dqpfp_jax.training.workdir import PARAMETERS
from dqpfp_jax.weights.archive import Damaged
from dqpfp_jax.weights.matching import require_match


def restore(checkpoint: epath.Path, template: Snapshot) -> Snapshot:
    _require_same_names(checkpoint.parent.parent / PARAMETERS, template)
    state = template.state
    parts = {"params": state.params, "batch_stats": state.collections, "moments": state.moments}
    if template.best:
        parts |= {"best_variables": template.best.variables, "best_score": np.zeros(2, np.float64)}
    target = {name: as_bytes(part) for name, part in parts.items()} | {"header": np.zeros(2, np.int64)}
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    with local_copy(checkpoint) as local:  # A failure to read shows here, and not inside Orbax as if it were damage.
        try:
            vectors = ocp.Checkpointer(handler, multiprocessing_options=alone).restore(local, target)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # whatever the storage layer that met the damage raises
            raise Damaged(str(error)[:120]) from error
    sums = np.array([zlib.crc32(vectors[name].data) for name in sorted(parts)], np.int64)
    if list(vectors["header"]) != [1, zlib.crc32(sums.tobytes())]:
        raise Damaged("its checksum is wrong")
    parts = {name: from_bytes(vectors[name], part) for name, part in parts.items()}
    best = Best(parts.pop("best_variables"), *parts.pop("best_score")) if template.best else None
    return with_plain_numbers(
        Snapshot(template.step, TrainState(parts["params"], parts["batch_stats"], {}, parts["moments"]), best)
    )


def _require_same_names(table: epath.Path, template: Snapshot) -> None:
    """The vectors have no names, but the run's table of parameters has."""
    if table.exists():
        rows = re.findall(r"^\| (\S+) +\| (\([\d, ]*\))", table.read_text(), re.MULTILINE)
        stored = {name: np.broadcast_to(0, ast.literal_eval(shape)) for name, shape in rows}
        problem = f"the checkpoints beside {table} do not fit the network as its code now builds it"
        require_match(stored, flatten_dict(template.state.params, sep="/"), problem)
