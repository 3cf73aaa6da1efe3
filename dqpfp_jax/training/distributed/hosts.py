"""What the hosts of a run tell each other. Every host must take part in every exchange, in the same order."""

import collections
import contextlib
import json
from collections.abc import Iterator
from typing import Any, SupportsInt

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dqpfp_jax.errors import InputError


def is_first_host() -> bool:
    """The only one that reads and writes the work directory."""
    return jax.process_index() == 0


def say(line: str) -> None:
    if is_first_host():
        print(line, flush=True)  # in order with the progress bar, also in a log file


def require_equal_hosts() -> None:
    counts = collections.Counter(device.process_index for device in jax.devices())
    if len(set(counts.values())) > 1:
        raise InputError(f"every host needs the same number of devices, but they have {list(counts.values())}")


def from_each_host(value: Any) -> list[Any]:
    """Every host's value, which travels as JSON."""
    text = json.dumps(value)
    longest = int(process_allgather(np.int32(len(text))).max())
    padded = text.ljust(1 << longest.bit_length())  # Each length is compiled.
    return [json.loads(row.tobytes()) for row in process_allgather(np.frombuffer(padded.encode(), np.uint8))]


def from_first_host(tree: Any) -> Any:
    """The first host's arrays. The others give arrays of the same shapes."""
    return tree if jax.process_count() == 1 else from_bytes(broadcast_one_to_all(as_bytes(tree)), tree)


def as_bytes(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf).view(np.uint8) for leaf in jax.tree.leaves(tree)])


def from_bytes(vector: np.ndarray, template: Any) -> Any:
    leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, template))
    pieces = np.split(vector, np.cumsum([leaf.nbytes for leaf in leaves[:-1]], dtype=np.int64))
    return jax.tree.unflatten(
        structure, [piece.view(leaf.dtype).reshape(leaf.shape) for piece, leaf in zip(pieces, leaves, strict=True)]
    )


def highest_of_hosts(value: int) -> SupportsInt:
    """It queues behind the devices' work, and nothing waits for it until it is read."""
    if jax.process_count() == 1:
        return value
    sharding = NamedSharding(Mesh(np.array(jax.devices()), "devices"), PartitionSpec("devices"))
    return jax.make_array_from_process_local_data(sharding, np.full(jax.local_device_count(), value, np.int32)).max()


@contextlib.contextmanager
def host_barrier() -> Iterator[None]:
    """Around work that each host does by itself: all wait for it, and if one is refused, all stop and say why."""
    try:
        yield
    except (InputError, OSError) as error:
        from_each_host(str(error))
        raise
    for host, refusal in enumerate(from_each_host(None)):
        if refusal is not None:
            raise InputError(f"on host {host}: {refusal}")
