"""Each step's batch, built before the devices ask for it."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from dqpfp_jax.datasets.dataset import Batch, Dataset
from dqpfp_jax.datasets.stream import indices_at
from dqpfp_jax.runtime.threads import map_in_threads
from dqpfp_jax.training.distributed.hosts import say
from dqpfp_jax.training.resident import gather, has_room, picture_bytes, upload
from dqpfp_jax.training.step import AXIS, lay_out, local_mesh

T = TypeVar("T")


def dispatches(steps: range, most: int, must_pause: Callable[[int], bool]) -> Iterator[range]:
    """The steps in runs of `most`. A run ends early if the loop `must_pause` once that many steps are done."""
    first = steps.start
    for done in range(steps.start + 1, steps.stop + 1):
        if done - first == most or done == steps.stop or must_pause(done):
            yield range(first, done)
            first = done


def step_numbers(dispatch: range, most: int) -> np.ndarray:
    """As `Progress` holds them: a scalar if `most` is 1, and else `most` numbers, with the last one repeated."""
    numbers = np.minimum(dispatch.start + np.arange(most), dispatch[-1]).astype(np.uint32)
    return numbers.reshape(()) if most == 1 else numbers


def batch_at(step: int | np.ndarray, config: ConfigDict, stream: Dataset, devices: int) -> Batch:
    """This host's share of the batch after `step` updates, which depends on nothing but that and the seed.

    `devices` counts those of all hosts. Several steps give [devices, steps, accumulation, pictures].
    """
    indices = batch_indices(step, config, len(stream), devices)
    return jax.tree.map(lambda rows: rows.reshape(*indices.shape, *rows.shape[1:]), stream.take(indices.ravel()))


def batch_indices(step: int | np.ndarray, config: ConfigDict, count: int, devices: int) -> np.ndarray:
    """Which of `count` pictures `batch_at` takes, in its shape."""
    places = lay_out(np.arange(config.batch_size), devices, config.accumulation)
    share = np.split(places, jax.process_count())[jax.process_index()]
    positions = np.stack([np.add.outer(np.asarray(step, np.int64) * config.batch_size, own) for own in share])
    return indices_at(positions.ravel(), count=count, seed=config.seed).reshape(positions.shape)


class Feeder(contextlib.AbstractContextManager):
    """Puts each dispatch's batches on the devices. They are the same whether the dataset is kept there or not."""

    def __init__(self, config: ConfigDict, stream: Dataset, devices: Sequence[jax.Device], steps: range) -> None:
        self._config, self._stream, self._devices, self._steps = config, stream, devices, steps
        self._mesh = local_mesh(devices)
        self._uploader = ThreadPoolExecutor(1)
        self._pictures: Future[Batch] | None = None
        if config.data.keep_on == "device":
            self._start_upload()

    def after_first_step(self, state: object) -> None:
        """Only now is it known how much memory the step leaves."""
        is_reused = len(self._steps) * self._config.batch_size >= 2 * len(self._stream)
        if self._config.data.keep_on == "auto" and is_reused:
            jax.block_until_ready(state)
            if has_room(self._stream, self._mesh.devices.flat[0]):
                self._start_upload()

    def build(self, dispatch: range) -> Batch:
        """The first does not wait for an upload, which so runs while the step compiles."""
        config, shared = self._config, NamedSharding(self._mesh, PartitionSpec(AXIS))
        steps = step_numbers(dispatch, config.steps_per_dispatch)
        if not self._pictures or dispatch.start == self._steps.start:
            return jax.device_put(batch_at(steps, config, self._stream, len(self._devices)), shared)
        indices = batch_indices(steps, config, len(self._stream), len(self._devices)).astype(np.int32)
        return jax.device_put(gather(self._pictures.result(), jax.device_put(indices, shared)), shared)

    def _start_upload(self) -> None:
        gigabytes = len(self._stream) * picture_bytes(self._stream) / 1e9
        say(f"The training pictures stay on the device, in {gigabytes:.2f} GB.")
        self._pictures = self._uploader.submit(upload, self._stream, self._mesh)

    def __exit__(self, *_: object) -> None:
        self._uploader.shutdown()
        self._pictures = None


def prefetched(build: Callable[[T], Batch], steps: Iterable[T], *, ahead: int) -> Generator[Batch, None, None]:
    """The steps' batches in order. While one is in use, the next `ahead` are built, each on a thread."""
    return map_in_threads(build, steps, threads=ahead, ahead=ahead)


def timed(batches: Iterable[Batch]) -> Iterator[tuple[Batch, float]]:
    """Each batch, and the seconds that were spent waiting for it."""
    asked = time.perf_counter()
    for batch in batches:
        yield batch, time.perf_counter() - asked
        asked = time.perf_counter()
