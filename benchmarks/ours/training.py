"""The training step, and the host's part in feeding it."""

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from dqpfp_jax import recipes
from dqpfp_jax.config.building import network_of
from dqpfp_jax.config.checks import check_config
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.process import release_abandoned_memory, tune_process
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.training.batches import Feeder, batch_at, dispatches, step_numbers
from dqpfp_jax.training.distributed.devices import choose_devices
from dqpfp_jax.training.loop import step_options
from dqpfp_jax.training.sources import open_sources
from dqpfp_jax.training.step import Progress, TrainState, make_step, replicate


def recipe_fields(changes: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The whole recipe, for the peer, which cannot read it without JAX."""
    yield recipes.fields(config_of(changes))


def bare_steps(changes: Mapping[str, Any], steps: int, most_devices: int | None = None) -> Iterator[float]:
    """The step that `train.py` takes, on a batch that is ready: augmentation, loss, gradient, clipping and Adam."""
    config = config_of(changes)
    tune_process(save_memory=config.remat)
    network, (devices, _) = network_of(config), choose_devices(jax.local_devices()[:most_devices], config)
    start = TrainState.starting_from(random_variables(network, config.seed, config.image_size), network)
    scenes, most = Scenes("benchmark", config.batch_size, config.image_size, seed=0), config.steps_per_dispatch
    with Feeder(config, scenes, devices, range(most)) as feeder:
        batch = feeder.build(range(most))
    step, done, heap_end = make_step(network, step_options(config), devices), 0, 0
    with formulation(config.ops):
        state = replicate(start.packed(), devices)
        for count in itertools.chain([1], itertools.repeat(steps)):
            for dispatch in dispatches(range(done, done := done + count), most, lambda _: False):
                numbers = step_numbers(dispatch, most)
                rates = np.full(numbers.shape, config.optimiser.learning_rate, np.float32)
                state, report = step(state, batch, replicate(Progress(np.uint32(0), numbers, rates), devices))
            jax.block_until_ready(state)
            heap_end = release_abandoned_memory(heap_end)
            yield float(np.ravel(report.loss)[0])


def steps_on_devices(changes: Mapping[str, Any], steps: int, count: int, on_cpu: bool) -> Iterator[float]:
    """XLA's CPU devices share all cores, so one would be as fast as several unless the process is held to `count`."""
    if on_cpu:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])
        jax.config.update("jax_num_cpu_devices", count)
    return bare_steps(changes, steps, count)


def steps_with_flags(xla_flags: str, **arguments: Any) -> Iterator[float]:
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {xla_flags}"
    return bare_steps(**arguments)


def host_batches(changes: Mapping[str, Any], folder: Path) -> Iterator[None]:
    """Shuffled batches from the decoded cache to the device."""
    config = config_of({**changes, "data.train": str(folder)})
    tune_process()
    stream = open_sources(config).stream
    for step in itertools.count():
        jax.block_until_ready(jax.device_put(batch_at(step, config, stream, 1), may_alias=False))
        yield


def config_of(changes: Mapping[str, Any]) -> ConfigDict:
    config = recipes.override(recipes.recipe(changes["recipe"]), dict(changes))
    check_config(config)
    return config
