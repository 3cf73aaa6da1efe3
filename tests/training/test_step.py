"""The compiled step, on one device and on two."""

import dataclasses
import functools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from dqpfp_jax import recipes
from dqpfp_jax.data.scenes import Scenes
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.settings import network_of
from dqpfp_jax.training.devices import choose_devices
from dqpfp_jax.training.loop import step_options
from dqpfp_jax.training.step import AXIS, Progress, TrainState, gradients, lay_out, make_step, replicate

BATCH = Scenes("step", 8, 32, seed=0).take(np.arange(8))


def results(config, devices, batch=BATCH, **changes):
    """The loss, gradient and running statistics, each as one float64 vector."""
    network, options = network_of(config), dataclasses.replace(step_options(config), dtype="float64", **changes)
    variables = jax.tree.map(np.float64, random_variables(network, seed=0))
    batch = jax.tree.map(lambda rows: lay_out(rows, devices, options.accumulation), batch)
    with jax.enable_x64():
        function = jax.pmap(
            functools.partial(gradients, network, options), AXIS, in_axes=(None, 0, None), out_axes=None
        )
        return [
            np.asarray(ravel_pytree(jax.device_get(part))[0]) for part in function(variables, batch, jax.random.key(1))
        ]


def largest_gap(ours, reference):
    return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(ours, reference, strict=True))


@pytest.mark.parametrize("accumulation", [1, 2])
def test_two_devices_give_the_gradients_of_one(config, accumulation):
    assert largest_gap(*(results(config, devices, accumulation=accumulation) for devices in (2, 1))) < 1e-6


@pytest.mark.slow
def test_two_devices_give_dqpfpnet_the_gradients_of_one():
    assert largest_gap(*(results(recipes.dqpfp(), devices) for devices in (2, 1))) < 1e-6


def test_rematerialisation_changes_nothing(config):
    assert largest_gap(results(config, 2, remat=True), results(config, 2)) < 1e-9


def test_accumulation_and_unsynchronised_devices_both_average_two_halves(config):
    config.model.activation, config.augment = "elu", False
    halves = [
        results(config, 1, jax.tree.map(lambda rows, start=start: rows[start : start + 4], BATCH)) for start in (0, 4)
    ]
    mean = [(first + second) / 2 for first, second in zip(*halves, strict=True)]
    assert largest_gap(results(config, 2, sync_batch_norm=False), mean) < 1e-9
    assert largest_gap(results(config, 1, accumulation=2)[:2], mean[:2]) < 1e-9


def test_the_step_donates_its_state_compiles_once_and_takes_its_noise_from_seed_and_step(config, caplog):
    network, devices = network_of(config), jax.devices()
    step = make_step(network, step_options(config), devices)
    start = TrainState.starting_from(random_variables(network, seed=0))
    batch = jax.tree.map(lambda rows: lay_out(rows, 2, 1), BATCH)
    state, losses = replicate(start, devices), []
    with jax.log_compiles():
        for seed, number in [(0, 0), (0, 1), (1, 0), (0, 0)]:
            old = state
            state, report = step(old, batch, Progress(np.uint32(seed), np.uint32(number), np.float32(0)))
            losses.append(float(report.loss))
            assert all(leaf.is_deleted() for leaf in jax.tree.leaves(old))
    assert losses[0] == losses[3] and len(set(losses)) == 3
    assert sum(record.message.startswith("Compiling") and "uint8" in record.message for record in caplog.records) == 1


@pytest.mark.parametrize(("batch_size", "sync", "count"), [(10, True, 5), (16, True, 8), (8, False, 4), (11, True, 1)])
def test_a_batch_takes_the_devices_that_share_it(config, batch_size, sync, count):
    config.batch_size, config.sync_batch_norm = batch_size, sync
    used, line = choose_devices([SimpleNamespace(device_kind="TPU v4", platform="tpu")] * 8, config)
    assert len(used) == count
    assert ("To use all 8" in line) == (count < 8)
