"""One, two and four devices, and two hosts, give the same loss, gradients and statistics."""

import jax
import numpy as np
import pytest

from dqpfp_jax import recipes
from dqpfp_jax.config.building import network_of
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.training.batches import batch_at
from dqpfp_jax.training.distributed.hosts import from_each_host
from dqpfp_jax.training.joining import join_hosts
from tests.training.gradients import SCENES, largest_gap, results_of
from tests.training.processes import free_address


def save_results(folder, config, variables, dtypes, devices, *hosts):
    if hosts:
        join_hosts(*hosts)
        from_each_host("connected before the compiler makes one of them late")
    for dtype in dtypes:
        parts = results_of(config, variables, batch_at(0, config, SCENES, devices), dtype)
        np.savez(folder / f"{dtype}, {devices} devices, host {jax.process_index()} of {jax.process_count()}", *parts)


def results_everywhere(processes, folder, config, dtypes):
    """For each dtype, the results on one device and a list of the others."""
    config.batch_size = len(SCENES)
    task, address = (save_results, folder, config, random_variables(network_of(config), seed=0), dtypes), free_address()
    for devices in (1, 2, 4):  # One process would outlast its watchdog in compiling them all.
        processes.start(*task, devices, devices=4).finish()
    for host in [processes.start(*task, 4, address, 2, rank, devices=2) for rank in (0, 1)]:
        host.finish()
    for dtype in dtypes:
        found = []
        for file in sorted(folder.glob(f"{dtype}*")):
            with np.load(file) as parts:
                found.append(list(parts.values()))
        assert len(found) == 5
        yield found[0], found[1:]


def test_the_tiny_network(processes, tmp_path, config):
    config.accumulation = 2
    (double, doubles), (single, singles) = results_everywhere(processes, tmp_path, config, ["float64", "float32"])
    assert max(largest_gap(other, double) for other in doubles) < 1e-6
    assert max(largest_gap(other, single) for other in singles) < 100 * np.finfo(np.float32).eps


@pytest.mark.slow
def test_dqpfpnet(processes, tmp_path):
    (double, doubles), (single, singles) = results_everywhere(
        processes, tmp_path, recipes.dqpfp(), ["float64", "float32"]
    )
    # A deep network magnifies rounding, so it is measured: how far float32 is from float64 on one device.
    rounding = largest_gap(single, double)
    gaps = [[largest_gap(other, one) for other in others] for one, others in [(double, doubles), (single, singles)]]
    print(f"float64: {gaps[0]}, float32: {gaps[1]}, rounding: {rounding}")
    assert max(gaps[0]) < 1e-6
    assert max(gaps[1]) < 3 * rounding < 0.3
