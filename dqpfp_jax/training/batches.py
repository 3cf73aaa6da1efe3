"""Each step's batch, built before the devices ask for it."""

import collections
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np
from ml_collections import ConfigDict

from dqpfp_jax.data.dataset import Batch, Dataset
from dqpfp_jax.data.stream import indices_at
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
    pending: collections.deque[Future[Batch]] = collections.deque()
    with ThreadPoolExecutor(ahead) as threads:
        for step in steps:
            pending.append(threads.submit(build, step))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
