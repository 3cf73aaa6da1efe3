"""The loop around the step: it feeds batches, watches the reports, and saves."""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.config.building import loss_of, network_of
from dqpfp_jax.datasets.dataset import Batch, Dataset
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.evaluate import dataset_logits, evaluate
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.process import release_abandoned_memory
from dqpfp_jax.recipes import LOSS_FIELDS
from dqpfp_jax.scores import SCORES
from dqpfp_jax.training.batches import batch_at, prefetched, timed
from dqpfp_jax.training.checkpoints.manager import save_checkpoint
from dqpfp_jax.training.checkpoints.snapshot import Snapshot
from dqpfp_jax.training.distributed.hosts import host_barrier, is_first_host
from dqpfp_jax.training.distributed.interrupts import GO_ON, SAVE, Interrupted, Interrupts
from dqpfp_jax.training.logs.memory import memory_in_use
from dqpfp_jax.training.logs.profiling import Profiler, profiled_steps
from dqpfp_jax.training.logs.writer import Callback, Logs
from dqpfp_jax.training.optimiser import scheduled_rate
from dqpfp_jax.training.saves import Saves
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.step import Progress, Report, StepOptions, TrainState, make_step, replicate
from dqpfp_jax.training.validation import Validation
from dqpfp_jax.training.workdir import CHECKPOINTS, TENSORBOARD

SAMPLES = 4


class Sent(NamedTuple):
    """A step whose report has not been read."""

    progress: Progress
    report: Report
    extras: dict[str, float]  # for its record


class Diverged(InputError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"{what} not finite at step {step}. Nothing from then on was saved."
            f" Try a lower {setting('config.optimiser.learning_rate')}, or {setting('config.dtype', 'float32')}."
        )


def step_options(config: ConfigDict) -> StepOptions:
    settings = {**config, **config.optimiser, **{field: loss_of(config[field]) for field in LOSS_FIELDS}}
    return StepOptions(**{field.name: settings[field.name] for field in dataclasses.fields(StepOptions)})


def schedule_of(config: ConfigDict) -> dict[str, Any]:
    """The settings of `scheduled_rate`."""
    of_step = {field.name for field in dataclasses.fields(StepOptions)}
    return {name: value for name, value in config.optimiser.items() if name not in of_step}


def lookahead(device: jax.Device) -> tuple[int, int]:
    """How many steps are sent before a report is read, and how many batches are built early.

    An accelerator then never waits for the host. On a CPU, each step in flight would hold its own gigabytes.
    """
    return (0, 1) if device.platform == "cpu" else (2, 4)


def run_steps(
    config: ConfigDict,
    sources: Sources,
    devices: Sequence[jax.Device],
    start: Snapshot,
    workdir: epath.Path,
    saves: Saves,
    callback: Callback | None = None,
) -> Snapshot:
    """Trains from `start` to the recipe's last step, or until validation has stopped improving."""
    network, validation = network_of(config), Validation.of(config, sources)
    steps, schedule = config.epochs * sources.steps_per_epoch, schedule_of(config)
    if validation and start.best and validation.is_exhausted(start.best, start.step):
        return start
    take_step = make_step(network, step_options(config), devices)
    steps_ahead, batches_ahead = lookahead(devices[0])
    build_batch = functools.partial(batch_at, config=config, stream=sources.stream, devices=len(devices))
    batches = prefetched(build_batch, range(start.step, steps), ahead=batches_ahead)
    saved, state, best = start, replicate(start.state, devices), start.best
    unread: collections.deque[Sent] = collections.deque()
    heap_end = 0

    with host_barrier():
        settings = {"batch_size": config.batch_size, "every": config.log_every, "callback": callback}
        logs = Logs(workdir, done=start.step, steps=steps, **settings) if is_first_host() else None
    with (
        logs or contextlib.nullcontext(),
        contextlib.closing(batches),
        Profiler(workdir / TENSORBOARD, profiled_steps(config.profile_steps if logs else "")) as profiler,
        Interrupts(seconds_between_saves=config.checkpoint_seconds, steps_ahead=steps_ahead) as interrupts,
    ):
        for step, (batch, waited) in enumerate(timed(batches), start.step):
            done = step + 1
            rate = scheduled_rate(step, steps=steps, steps_per_epoch=sources.steps_per_epoch, **schedule)
            progress = Progress(np.uint32(config.seed), np.uint32(step), np.float32(rate))
            must_validate = validation is not None and validation.is_due(done)
            with profiler.around(done, state):
                state, report = take_step(state, batch, progress)
                unread.append(Sent(progress, report, {"input_wait_seconds": waited}))
                _read_reports(unread, logs, leaving=max(steps_ahead, must_validate))
            heap_end = release_abandoned_memory(heap_end)

            request = SAVE if done == steps else interrupts.decide()
            if request == GO_ON and not must_validate:
                continue
            _read_reports(unread, logs, leaving=int(must_validate))
            fetched, is_exhausted = _fetch(state, done), False
            if must_validate and validation and best:
                scores = evaluate(network, fetched.for_use, validation.dataset)
                best = validation.better(best, fetched.for_use, scores, done)
                unread[0].extras.update({f"validation/{key}": scores[key] for key in SCORES})
                _read_reports(unread, logs, leaving=0)
                is_exhausted = validation.is_exhausted(best, done) and done < steps
                if logs:
                    logs.say(validation.describe(done, scores, best) + " Stopping early." * is_exhausted)
                request = max(request, SAVE) if is_exhausted else request
            if request == SAVE:  # A stop has no time for them.
                samples = _samples(network, fetched.for_use, (sources.tests or [sources.stream])[0])
                if logs:
                    logs.samples(done, *samples)
            if request != GO_ON:
                _save(saved := Snapshot(done, fetched, best), workdir, logs, saves)
                if request != SAVE:
                    raise Interrupted(done, request)
                if is_exhausted:
                    break
                interrupts.note_save()
                heap_end = release_abandoned_memory()  # saving fragments the heap
    return saved


def _read_reports(unread: collections.deque[Sent], logs: Logs | None, *, leaving: int) -> None:
    """Waits for the oldest steps. Every host checks them, so that all stop at the same one."""
    while len(unread) > leaving:
        progress, report, extras = unread.popleft()
        step, values = int(progress.step) + 1, {name: float(value) for name, value in report._asdict().items()}
        if not all(map(math.isfinite, values.values())):
            raise Diverged("the loss or its gradient is", step)
        if logs:
            values |= {
                "learning_rate": float(progress.learning_rate),
                "memory_bytes": memory_in_use(jax.local_devices()[0]),
            }
            logs.step({"step": step, **values, **extras})


def _save(snapshot: Snapshot, workdir: epath.Path, logs: Logs | None, saves: Saves) -> None:
    with host_barrier():
        if logs:
            logs.commit()
            saves.write_progress(snapshot)  # first, so that a kill after the last checkpoint leaves none behind
            save_checkpoint(workdir / CHECKPOINTS, snapshot)


def _samples(network: Network, variables: Variables, dataset: Dataset) -> tuple[Batch, np.ndarray]:
    indices = range(min(SAMPLES, len(dataset)))
    return Batch(*dataset.take(np.array(indices))[:3]), np.stack(
        list(dataset_logits(network, variables, dataset, indices))
    )


def _fetch(state: TrainState, step: int) -> TrainState:
    """A copy on the host. On a CPU a mere view would change under us when the next step reuses its memory."""
    fetched = jax.tree.map(np.array, jax.device_get(state))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(fetched)):
        raise Diverged("the weights are", step)
    return fetched
