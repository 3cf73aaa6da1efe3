"""The loop around the step: it feeds batches, watches the reports, and saves."""

import collections
import contextlib
import dataclasses
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.data.dataset import Batch, Dataset
from dqpfp_jax.data.stream import indices_at
from dqpfp_jax.errors import InputError
from dqpfp_jax.evaluate import dataset_logits, evaluate
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.optimiser import scheduled_rate
from dqpfp_jax.process import release_abandoned_memory
from dqpfp_jax.settings import network_of
from dqpfp_jax.training.checkpoints import Best, Snapshot, save_checkpoint
from dqpfp_jax.training.logs import Logs
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.step import Progress, Report, StepOptions, TrainState, lay_out, make_step, replicate
from dqpfp_jax.training.workdir import CHECKPOINTS

SAMPLES = 4


class Interrupted(Exception):
    """A signal stopped the run, after a checkpoint was saved."""

    def __init__(self, step: int, number: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. The same command resumes.")
        self.signal = number


class Diverged(InputError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"{what} not finite at step {step}. Nothing from then on was saved."
            " Try a lower --config.optimiser.learning_rate, or --config.dtype=float32."
        )


def step_options(config: ConfigDict) -> StepOptions:
    settings = {**config, **config.optimiser}
    return StepOptions(**{field.name: settings[field.name] for field in dataclasses.fields(StepOptions)})


def batch_at(step: int, config: ConfigDict, stream: Dataset, devices: int) -> Batch:
    """The batch after `step` updates, which depends on nothing but that and the seed."""
    positions = step * config.batch_size + np.arange(config.batch_size)
    batch = stream.take(indices_at(positions, count=len(stream), seed=config.seed))
    return jax.tree.map(lambda rows: lay_out(rows, devices, config.accumulation), batch)


def run_steps(
    config: ConfigDict, sources: Sources, devices: Sequence[jax.Device], start: Snapshot, workdir: epath.Path
) -> Snapshot:
    """Trains from `start` to the recipe's last step."""
    network, steps = network_of(config), config.epochs * sources.steps_per_epoch
    take_step = make_step(network, step_options(config), devices)
    schedule = {name: value for name, value in config.optimiser.items() if name not in ("clip", "backbone_factor")}
    state, best = replicate(start.state, devices), start.best
    unread: collections.deque[tuple[Progress, Report]] = collections.deque()
    # An accelerator never waits if reports are read late. On a CPU, each step in flight would hold its own gigabytes.
    steps_ahead = 0 if devices[0].platform == "cpu" else 2
    batch = batch_at(start.step, config, sources.stream, len(devices))
    saved_at, heap_end = time.monotonic(), 0

    logs = Logs(workdir, done=start.step, steps=steps, batch_size=config.batch_size, every=config.log_every)
    with logs, _catch_signals() as signals:
        for step in range(start.step, steps):
            rate = scheduled_rate(step, steps=steps, steps_per_epoch=sources.steps_per_epoch, **schedule)
            progress = Progress(np.uint32(config.seed), np.uint32(step), np.float32(rate))
            state, report = take_step(state, batch, progress)
            unread.append((progress, report))
            done = step + 1
            batch = batch_at(done, config, sources.stream, len(devices))  # while the devices work

            must_stop = bool(signals) and done < steps
            must_save = must_stop or done == steps or time.monotonic() - saved_at >= config.checkpoint_seconds
            must_select = best is not None and done % sources.steps_per_epoch == 0
            while len(unread) > (0 if must_save or must_select else steps_ahead):
                logs.step(_read(*unread.popleft()))
            heap_end = release_abandoned_memory(heap_end)

            if must_select and best and sources.held_out:
                variables = _fetch(state, done).variables
                mae = evaluate(network, variables, sources.held_out)["mae"]
                logs.scalars(done, held_out_mae=mae)
                best = Best(variables, mae, done) if mae < best.mae else best
            if must_save:
                logs.flush()
                snapshot = Snapshot(done, _fetch(state, done), best)
                save_checkpoint(workdir / CHECKPOINTS, snapshot)
                if must_stop:
                    raise Interrupted(done, signals[0])
                logs.samples(done, *_samples(network, snapshot.state.variables, (sources.tests or [sources.stream])[0]))
                saved_at, heap_end = time.monotonic(), release_abandoned_memory()  # saving fragments the heap
    return Snapshot(steps, _fetch(state, steps), best)


def _read(progress: Progress, report: Report) -> dict[str, float]:
    """Waits for a step, and gives its line of the log."""
    step, values = int(progress.step) + 1, {name: float(value) for name, value in report._asdict().items()}
    if not all(map(math.isfinite, values.values())):
        raise Diverged("the loss or its gradient is", step)
    return {"step": step, **values, "learning_rate": float(progress.learning_rate)}


def _samples(network: Network, variables: Variables, dataset: Dataset) -> tuple[Batch, np.ndarray]:
    indices = range(min(SAMPLES, len(dataset)))
    return dataset.take(np.array(indices)), np.stack(list(dataset_logits(network, variables, dataset, indices)))


def _fetch(state: TrainState, step: int) -> TrainState:
    """A copy on the host. On a CPU a mere view would change under us when the next step reuses its memory."""
    fetched = jax.tree.map(np.array, jax.device_get(state))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(fetched)):
        raise Diverged("the weights are", step)
    return fetched


@contextlib.contextmanager
def _catch_signals() -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C, so that the loop can save before it stops."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
