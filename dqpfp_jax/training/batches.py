"""Each step's batch, built before the devices ask for it."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator

import jax
import numpy as np
from ml_collections import ConfigDict

from dqpfp_jax.datasets.dataset import Batch, Dataset
from dqpfp_jax.datasets.stream import indices_at
from dqpfp_jax.runtime.threads import map_in_threads
from dqpfp_jax.training.step import lay_out


def batch_at(step: int, config: ConfigDict, stream: Dataset, devices: int) -> Batch:
    """This host's share of the batch after `step` updates, which depends on nothing but that and the seed.

    `devices` counts those of all hosts.
    """
    positions = lay_out(step * config.batch_size + np.arange(config.batch_size), devices, config.accumulation)
    share = np.split(positions, jax.process_count())[jax.process_index()]
    batch = stream.take(indices_at(share.ravel(), count=len(stream), seed=config.seed))
    return jax.tree.map(lambda rows: rows.reshape(*share.shape, *rows.shape[1:]), batch)


def prefetched(build: Callable[[int], Batch], steps: Iterable[int], *, ahead: int) -> Generator[Batch, None, None]:
    """The steps' batches in order. While one is in use, the next `ahead` are built, each on a thread."""
    return map_in_threads(build, steps, threads=ahead, ahead=ahead)


def timed(batches: Iterable[Batch]) -> Iterator[tuple[Batch, float]]:
    """Each batch, and the seconds that were spent waiting for it."""
    asked = time.perf_counter()
    for batch in batches:
        yield batch, time.perf_counter() - asked
        asked = time.perf_counter()
