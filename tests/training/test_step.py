"""The compiled step, on one device and on two."""

import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax import recipes
from dqpfp_jax.config.building import network_of
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.training.distributed.devices import choose_devices
from dqpfp_jax.training.loop import step_options
from dqpfp_jax.training.step import Progress, TrainState, lay_out, make_step, replicate
from tests.training.gradients import BATCH, largest_gap, results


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
    start = TrainState.starting_from(random_variables(network, seed=0), network)
    batch = jax.tree.map(lambda rows: lay_out(rows, len(devices), 1), BATCH)
    state, losses = replicate(start, devices), []
    with jax.log_compiles():
        for seed, number in [(0, 0), (0, 1), (1, 0), (0, 0)]:
            old = state
            state, report = step(old, batch, Progress(np.uint32(seed), np.uint32(number), np.float32(0)))
            losses.append(float(report.loss))
            assert all(leaf.is_deleted() for leaf in jax.tree.leaves(old))
    assert losses[0] == losses[3] and len(set(losses)) == 3
    assert sum(record.message.startswith("Compiling") and "uint8" in record.message for record in caplog.records) == 1


def tpus(hosts):
    return [SimpleNamespace(device_kind="TPU v4", platform="tpu", process_index=index % hosts) for index in range(8)]


@pytest.mark.parametrize(("batch_size", "sync", "count"), [(10, True, 5), (16, True, 8), (8, False, 4), (11, True, 1)])
def test_a_batch_takes_the_devices_that_share_it(config, batch_size, sync, count):
    config.batch_size, config.sync_batch_norm = batch_size, sync
    used, line = choose_devices(tpus(hosts=1), config)
    assert len(used) == count
    assert ("To use all 8" in line) == (count < 8)


@given(micro_batch=st.integers(2, 40), accumulation=st.integers(1, 3), sync=st.booleans())
def test_hosts_use_all_their_devices_or_name_sizes_that_would(micro_batch, accumulation, sync):
    config = recipes.override(recipes.dqpfp(), {"accumulation": accumulation, "sync_batch_norm": sync})
    sizes = [micro_batch * accumulation]
    config.batch_size = sizes[0]
    try:
        choose_devices(tpus(hosts=2), config)
    except InputError as refusal:
        sizes = map(int, re.search(r"batch_size to (\d+), (\d+)", str(refusal)).groups())
    for config.batch_size in sizes:
        used, _ = choose_devices(tpus(hosts=2), config)
        assert [device.process_index for device in used] == [0] * 4 + [1] * 4
