"""The loop around the step: it feeds batches, watches the reports, and saves."""

import collections
import contextlib
import dataclasses
import math
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.data.dataset import Batch
from dqpfp_jax.data.stream import indices_at
from dqpfp_jax.errors import InputError
from dqpfp_jax.evaluate import dataset_logits, evaluate
from dqpfp_jax.optimiser import scheduled_rate
from dqpfp_jax.settings import network_of
from dqpfp_jax.training.checkpoints import Best, Snapshot, save_checkpoint
from dqpfp_jax.training.logs import Logs
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.step import Progress, Report, StepOptions, TrainState, lay_out, make_step, replicate
from dqpfp_jax.training.workdir import CHECKPOINTS

STEPS_AHEAD = 2  # The host reads a step's report this much later, so the devices never wait for it.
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


def batch_at(step: int, config: ConfigDict, sources: Sources, devices: Sequence[jax.Device]) -> Batch:
    """This host's share of a step's batch, as [local devices, accumulation, pictures, ...]."""
    is_local = [device.process_index == jax.process_index() for device in devices]
    positions = (
        step * config.batch_size + lay_out(np.arange(config.batch_size), len(devices), config.accumulation)[is_local]
    )
    batch = sources.stream.take(indices_at(positions.ravel(), count=len(sources.stream), seed=config.seed))
    return jax.tree.map(lambda array: array.reshape(*positions.shape, *array.shape[1:]), batch)


def run_steps(
    config: ConfigDict, sources: Sources, devices: Sequence[jax.Device], start: Snapshot, workdir: epath.Path
) -> Snapshot:
    """Trains from `start` to the recipe's last step."""
    network, steps = network_of(config), config.epochs * sources.steps_per_epoch
    take_step = make_step(network, step_options(config), devices)
    schedule = {name: value for name, value in config.optimiser.items() if name != "clip"}
    done, state, best = start.step, replicate(start.state, devices), start.best
    unread: collections.deque[tuple[int, float, Report]] = collections.deque()
    last_step, saved_at = steps, time.monotonic()

    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(_catch_signals())
        profiler = stack.enter_context(contextlib.ExitStack())
        logs = None
        if jax.process_index() == 0:
            logs = stack.enter_context(
                Logs(workdir, done=done, steps=steps, batch_size=config.batch_size, every=config.log_every)
            )
        first_profiled, last_profiled = map(int, (config.profile_steps or "0-0").split("-"))

        while done < last_step:
            if done + 1 == first_profiled:
                profiler.enter_context(jax.profiler.trace(os.fspath(workdir / "tensorboard")))
            rate = scheduled_rate(done, steps=steps, steps_per_epoch=sources.steps_per_epoch, **schedule)
            batch = batch_at(done, config, sources, devices)
            progress = Progress(np.uint32(config.seed), np.uint32(done), np.float32(rate))
            state, report = take_step(
                state, batch, progress, np.full(len(batch.rgb), max(signals, default=0), np.int32)
            )
            done += 1
            unread.append((done, rate, report))

            must_select = best is not None and done % sources.steps_per_epoch == 0
            must_save = logs is not None and time.monotonic() - saved_at >= config.checkpoint_seconds
            must_wait = must_select or must_save or done in (last_step, last_profiled)
            while len(unread) > (0 if must_wait else STEPS_AHEAD):
                step, rate, report = unread.popleft()
                loss, gradient_norm, stop = jax.device_get(report)
                if not (math.isfinite(loss) and math.isfinite(gradient_norm)):
                    raise Diverged("the loss or its gradient is", step)
                if stop:  # Every host has read this by then, so all of them end on the same step.
                    signals.append(int(stop))
                    last_step = min(last_step, step + (STEPS_AHEAD if jax.process_count() > 1 else done - step))
                    must_wait |= done == last_step
                if logs:
                    logs.step(
                        {
                            "step": step,
                            "loss": float(loss),
                            "gradient_norm": float(gradient_norm),
                            "learning_rate": rate,
                        }
                    )
            if done == last_profiled:
                profiler.close()

            if must_select and best and sources.held_out:
                variables = _fetch(state, done).variables
                mae = evaluate(network, variables, sources.held_out)["mae"]
                best = Best(variables, mae, done) if mae < best.mae else best
                if logs:
                    logs.scalars(done, held_out_mae=mae)
            if logs and (must_save or done == last_step):
                logs.flush()
                fetched = _fetch(state, done)
                save_checkpoint(workdir / CHECKPOINTS, Snapshot(done, fetched, best))
                if not signals:
                    shown = sources.tests[0] if sources.tests else sources.stream
                    indices = range(min(SAMPLES, len(shown)))
                    logits = np.stack(list(dataset_logits(network, fetched.variables, shown, indices)))
                    logs.samples(done, shown.take(np.array(indices)), logits)
                saved_at = time.monotonic()

    if done < steps:
        raise Interrupted(done, signals[0])
    return Snapshot(done, _fetch(state, done), best)


def _fetch(state: TrainState, step: int) -> TrainState:
    """A copy on the host. On a CPU a mere view would change under us when the next step reuses its memory."""
    fetched = jax.tree.map(np.array, jax.device_get(state))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(fetched)):
        raise Diverged("the weights are", step)
    return fetched


@contextlib.contextmanager
def _catch_signals() -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C, instead of dying of them."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
