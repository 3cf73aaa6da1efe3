"""The loop around the step: it feeds batches, watches the reports, and saves."""

import collections
import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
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
from dqpfp_jax.training.batches import Feeder, dispatches, prefetched, step_numbers, timed
from dqpfp_jax.training.checkpoints.manager import save_checkpoint
from dqpfp_jax.training.checkpoints.snapshot import Snapshot
from dqpfp_jax.training.distributed.hosts import host_barrier, is_first_host
from dqpfp_jax.training.distributed.interrupts import GO_ON, SAVE, Interrupted, Interrupts
from dqpfp_jax.training.logs.memory import memory_advice, memory_in_use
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
    """A dispatch whose report has not been read."""

    report: Report
    records: list[dict[str, float]]  # what the host knows of each of its steps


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


def matmul_precision(config: ConfigDict) -> contextlib.AbstractContextManager:
    return contextlib.nullcontext() if config.precision == "default" else jax.default_matmul_precision(config.precision)


def lookahead(device: jax.Device) -> tuple[int, int]:
    """How many dispatches are sent before a report is read, and how many have their batches built early.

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
    steps = config.epochs * sources.steps_per_epoch
    schedule: dict[str, Any] = schedule_of(config) | {"steps": steps, "steps_per_epoch": sources.steps_per_epoch}
    if validation and start.best and validation.is_exhausted(start.best, start.step):
        return start
    take_step = make_step(network, step_options(config), devices)
    steps_ahead, batches_ahead = lookahead(devices[0])
    profiled = profiled_steps(config.profile_steps)

    def must_pause(done: int) -> bool:
        return bool(validation and validation.is_due(done)) or (done in profiled) != (done + 1 in profiled)

    to_build, to_send = itertools.tee(dispatches(range(start.step, steps), config.steps_per_dispatch, must_pause))
    saved, state, best = start, replicate(start.state.packed(), devices), start.best
    unread: collections.deque[Sent] = collections.deque()
    heap_end = 0

    with host_barrier():
        settings = {"batch_size": config.batch_size, "every": config.log_every, "callback": callback}
        logs = Logs(workdir, done=start.step, steps=steps, **settings) if is_first_host() else None
    with (
        logs or contextlib.nullcontext(),
        _lack_of_memory_explained(config),
        Feeder(config, sources.stream, devices, range(start.step, steps)) as feeder,
        contextlib.closing(prefetched(feeder.build, to_build, ahead=batches_ahead)) as batches,
        Profiler(workdir / TENSORBOARD, profiled if logs else range(0)) as profiler,
        Interrupts(seconds_between_saves=config.checkpoint_seconds, steps_ahead=steps_ahead) as interrupts,
    ):
        for dispatch, (batch, waited) in zip(to_send, timed(batches), strict=True):
            done, numbers = dispatch.stop, step_numbers(dispatch, config.steps_per_dispatch)
            rates = np.array([scheduled_rate(step, **schedule) for step in dispatch], np.float32)
            progress = Progress(np.uint32(config.seed), numbers, rates[numbers - dispatch.start])
            records = [
                {"step": step + 1, "learning_rate": float(rate), "input_wait_seconds": waited / len(dispatch)}
                for step, rate in zip(dispatch, rates, strict=True)
            ]
            must_validate = validation is not None and validation.is_due(done)
            with profiler.around(done, state):
                state, report = take_step(state, batch, replicate(progress, devices))
                unread.append(Sent(jax.copy_to_host_async(report), records))
                _read_reports(unread, logs, leaving=max(steps_ahead, must_validate))
            if dispatch.start == start.step:
                feeder.after_first_step(state)
            heap_end = release_abandoned_memory(heap_end)

            request = SAVE if done == steps else interrupts.decide()
            if request == GO_ON and not must_validate:
                continue
            _read_reports(unread, logs, leaving=int(must_validate))
            fetched, is_exhausted = _fetch(state, done, with_moments=request != GO_ON), False
            if must_validate and validation and best:
                scores = evaluate(network, fetched.for_use, validation.dataset)
                best = validation.better(best, fetched.for_use, scores, done)
                records[-1].update({f"validation/{key}": scores[key] for key in SCORES})
                _read_reports(unread, logs, leaving=0)
                is_exhausted = validation.is_exhausted(best, done) and done < steps
                if logs:
                    logs.say(validation.describe(done, scores, best) + " Stopping early." * is_exhausted)
                if is_exhausted and request == GO_ON:
                    request, fetched = SAVE, _fetch(state, done, with_moments=True)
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


@contextlib.contextmanager
def _lack_of_memory_explained(config: ConfigDict) -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise InputError(f"the device ran out of memory. {memory_advice(config)}") from error


def _read_reports(unread: collections.deque[Sent], logs: Logs | None, *, leaving: int) -> None:
    """Waits for the oldest steps. Every host checks them, so that all stop at the same one."""
    while len(unread) > leaving:
        report, records = unread.popleft()
        memory = memory_in_use(jax.local_devices()[0])
        for record, values in zip(records, np.column_stack(jax.device_get(report)).tolist(), strict=False):
            if not all(map(math.isfinite, values)):
                raise Diverged("the loss or its gradient is", int(record["step"]))
            if logs:
                measured = dict(zip(Report._fields, values, strict=True), memory_bytes=memory)
                logs.step({"step": record["step"], **measured, **record})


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


def _fetch(state: TrainState, step: int, *, with_moments: bool) -> TrainState:
    """A copy on the host. On a CPU a mere view would change under us when the next step reuses its memory."""
    fetched = jax.tree.map(np.array, jax.device_get(state if with_moments else state._replace(moments=())))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(fetched)):
        raise Diverged("the weights are", step)
    return fetched.unpacked()
