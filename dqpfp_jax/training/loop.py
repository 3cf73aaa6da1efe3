"""The loop around the step: it feeds batches, watches the reports, and saves."""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.data.dataset import Batch, Dataset
from dqpfp_jax.errors import InputError
from dqpfp_jax.evaluate import dataset_logits, evaluate
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.optimiser import scheduled_rate
from dqpfp_jax.process import release_abandoned_memory
from dqpfp_jax.settings import network_of
from dqpfp_jax.training.batches import batch_at, prefetched
from dqpfp_jax.training.checkpoints import Best, Snapshot, save_checkpoint
from dqpfp_jax.training.hosts import is_first_host, together
from dqpfp_jax.training.logs import Logs
from dqpfp_jax.training.pauses import GO_ON, SAVE, Interrupted, Pauses
from dqpfp_jax.training.profiling import Profiler, profiled_steps
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.step import Progress, Report, StepOptions, TrainState, make_step, replicate
from dqpfp_jax.training.workdir import CHECKPOINTS, TENSORBOARD

SAMPLES = 4


class Diverged(InputError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"{what} not finite at step {step}. Nothing from then on was saved."
            " Try a lower --config.optimiser.learning_rate, or --config.dtype=float32."
        )


def step_options(config: ConfigDict) -> StepOptions:
    settings = {**config, **config.optimiser}
    return StepOptions(**{field.name: settings[field.name] for field in dataclasses.fields(StepOptions)})


def schedule_of(config: ConfigDict) -> dict[str, Any]:
    """The settings of `scheduled_rate`."""
    return {name: value for name, value in config.optimiser.items() if name not in ("clip", "backbone_factor")}


def lookahead(device: jax.Device) -> tuple[int, int]:
    """How many steps are sent before a report is read, and how many batches are built early.

    An accelerator then never waits for the host. On a CPU, each step in flight would hold its own gigabytes.
    """
    return (0, 1) if device.platform == "cpu" else (2, 4)


def run_steps(
    config: ConfigDict, sources: Sources, devices: Sequence[jax.Device], start: Snapshot, workdir: epath.Path
) -> Snapshot:
    """Trains from `start` to the recipe's last step."""
    network, steps = network_of(config), config.epochs * sources.steps_per_epoch
    take_step = make_step(network, step_options(config), devices)
    schedule = schedule_of(config)
    steps_ahead, batches_ahead = lookahead(devices[0])
    build_batch = functools.partial(batch_at, config=config, stream=sources.stream, devices=len(devices))
    batches = prefetched(build_batch, range(start.step, steps), ahead=batches_ahead)
    saved, state, best = start, replicate(start.state, devices), start.best
    unread: collections.deque[tuple[Progress, Report]] = collections.deque()
    heap_end = 0

    with together():
        logs = _open_logs(config, workdir, start.step, steps)
    with (
        logs or contextlib.nullcontext(),
        contextlib.closing(batches),
        Profiler(workdir / TENSORBOARD, profiled_steps(config.profile_steps if logs else "")) as profiler,
        Pauses(seconds_between_saves=config.checkpoint_seconds, steps_ahead=steps_ahead) as pauses,
    ):
        for step, batch in enumerate(batches, start.step):
            done = step + 1
            rate = scheduled_rate(step, steps=steps, steps_per_epoch=sources.steps_per_epoch, **schedule)
            progress = Progress(np.uint32(config.seed), np.uint32(step), np.float32(rate))
            with profiler.around(done, state):
                state, report = take_step(state, batch, progress)
                unread.append((progress, report))
                _read_reports(unread, logs, leaving=steps_ahead)
            heap_end = release_abandoned_memory(heap_end)

            request = SAVE if done == steps else pauses.decide()
            must_select = best is not None and done % sources.steps_per_epoch == 0
            if request == GO_ON and not must_select:
                continue
            _read_reports(unread, logs, leaving=0)
            fetched = _fetch(state, done)
            if must_select and best and sources.held_out:
                mae = evaluate(network, fetched.variables, sources.held_out)["mae"]
                best = Best(fetched.variables, mae, done) if mae < best.mae else best
                if logs:
                    logs.scalars(done, held_out_mae=mae)
            if request == SAVE:  # A stop has no time for them.
                samples = _samples(network, fetched.variables, (sources.tests or [sources.stream])[0])
                if logs:
                    logs.samples(done, *samples)
            if request != GO_ON:
                _save(saved := Snapshot(done, fetched, best), workdir, logs)
                if request != SAVE:
                    raise Interrupted(done, request)
                pauses.note_save()
                heap_end = release_abandoned_memory()  # saving fragments the heap
    return saved


def _open_logs(config: ConfigDict, workdir: epath.Path, done: int, steps: int) -> Logs | None:
    if not is_first_host():
        return None
    return Logs(workdir, done=done, steps=steps, batch_size=config.batch_size, every=config.log_every)


def _read_reports(unread: collections.deque[tuple[Progress, Report]], logs: Logs | None, *, leaving: int) -> None:
    """Waits for the oldest steps. Every host checks them, so that all stop at the same one."""
    while len(unread) > leaving:
        progress, report = unread.popleft()
        step, values = int(progress.step) + 1, {name: float(value) for name, value in report._asdict().items()}
        if not all(map(math.isfinite, values.values())):
            raise Diverged("the loss or its gradient is", step)
        if logs:
            logs.step({"step": step, **values, "learning_rate": float(progress.learning_rate)})


def _save(snapshot: Snapshot, workdir: epath.Path, logs: Logs | None) -> None:
    with together():
        if logs:
            logs.commit()
            save_checkpoint(workdir / CHECKPOINTS, snapshot)


def _samples(network: Network, variables: Variables, dataset: Dataset) -> tuple[Batch, np.ndarray]:
    indices = range(min(SAMPLES, len(dataset)))
    return dataset.take(np.array(indices)), np.stack(list(dataset_logits(network, variables, dataset, indices)))


def _fetch(state: TrainState, step: int) -> TrainState:
    """A copy on the host. On a CPU a mere view would change under us when the next step reuses its memory."""
    fetched = jax.tree.map(np.array, jax.device_get(state))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(fetched)):
        raise Diverged("the weights are", step)
    return fetched
