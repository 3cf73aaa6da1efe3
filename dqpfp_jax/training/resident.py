"""A dataset kept in the devices' memory, so that a step is sent only the numbers of its pictures."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dqpfp_jax.datasets.dataset import Batch, Dataset
from dqpfp_jax.runtime.threads import map_in_threads
from dqpfp_jax.training.logs.memory import memory_in_use, memory_limit

CHUNK_BYTES = 2**26
MOST_OF_MEMORY = 0.9


def picture_bytes(dataset: Dataset) -> int:
    return sum(rows.nbytes for rows in jax.tree.leaves(dataset.take(np.arange(1))))


def has_room(dataset: Dataset, device: jax.Device) -> bool:
    """Beside the most that the device has held so far. A CPU has no memory of its own to keep a dataset in."""
    limit = memory_limit(device)
    return limit is not None and memory_in_use(device) + len(dataset) * picture_bytes(dataset) <= MOST_OF_MEMORY * limit


def upload(dataset: Dataset, mesh: Mesh) -> Batch:
    """Every picture on every device. It goes in chunks, so that neither side holds a second copy."""
    everywhere, count = NamedSharding(mesh, PartitionSpec()), len(dataset)
    length = min(count, max(1, CHUNK_BYTES // picture_bytes(dataset)))

    def chunk_from(start: int) -> tuple[Batch, Array]:
        start = min(start, count - length)  # The last overlaps, so that one shape is compiled.
        return jax.device_put((dataset.take(start + np.arange(length)), np.int32(start)), everywhere)

    pictures = None
    for chunk, start in map_in_threads(chunk_from, range(0, count, length)):
        pictures = jax.block_until_ready(_insert(pictures or _blank(chunk, count, everywhere), chunk, start))
    assert pictures
    return pictures


def _blank(chunk: Batch, count: int, sharding: NamedSharding) -> Batch:
    def zeros() -> Batch:
        return jax.tree.map(lambda rows: jnp.zeros((count, *rows.shape[1:]), rows.dtype), chunk)

    return jax.jit(zeros, out_shardings=sharding)()


@functools.partial(jax.jit, donate_argnums=0)
def _insert(pictures: Batch, chunk: Batch, start: Array) -> Batch:
    return jax.tree.map(lambda rows, new: lax.dynamic_update_slice_in_dim(rows, new, start, 0), pictures, chunk)


@jax.jit
def gather(pictures: Batch, indices: Array) -> Batch:
    """Shared among the devices as `indices` is. Apart from the step, which then is the same for every dataset."""
    return jax.tree.map(lambda rows: rows.at[indices].get(mode="promise_in_bounds"), pictures)
