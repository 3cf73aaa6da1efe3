"""Runs on two real processes."""

import functools
import json
import re
import signal

import filelock
import pytest

from dqpfp_jax import train
from dqpfp_jax.evaluate import evaluate
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.training import loop
from dqpfp_jax.weights import load_weights
from tests.training.faults import fill_disk, signal_at
from tests.training.runs import logged, outcome, steps_logged


def stop_an_accelerator_at(step):
    loop.lookahead = lambda _: (2, 4)
    signal_at(step, signal.SIGTERM)


def print_training_scenes():
    take = Scenes.take

    def printing(scenes, indices):
        if scenes.name == "generated training":
            print(f"took {indices.tolist()}", flush=True)
        return take(scenes, indices)

    Scenes.take = printing


def test_two_hosts_share_the_work_of_one_and_the_first_alone_writes(processes, config, tmp_path):
    run, unused = tmp_path / "run", tmp_path / "second host"
    hosts = processes.train_on_two_hosts(
        run, "--config.data.holdout=0.2", second_flags=[f"--workdir={unused}"], prepare=[print_training_scenes] * 2
    )
    first, second = (host.finish() for host in hosts)
    assert "2 x cpu (cpu) on 2 hosts" in first and "Devices" not in second and not unused.exists()
    shares = [[json.loads(each) for each in re.findall(r"took (\[.*?])", output)] for output in (first, second)]
    assert {len(indices) for share in shares for indices in share} == {2}
    assert sorted(index for share in shares for indices in share for index in indices) == list(range(48))

    config.data.holdout = 0.2
    train(config, tmp_path / "one host")
    assert logged(run) == [pytest.approx(line, rel=1e-3) for line in logged(tmp_path / "one host")]
    weights = load_weights(run)
    scores = evaluate(weights.network, weights.variables, Scenes("generated scenes", 11, 32, seed=0))
    assert json.loads((run / "results.json").read_text())["test"]["generated scenes"] == pytest.approx(scores, abs=1e-5)


@pytest.mark.slow
def test_a_signal_to_one_host_stops_both_and_so_does_its_death_and_the_run_resumes(processes, tmp_path):
    run, flags = tmp_path / "run", ["--config.checkpoint_seconds=1000"]
    for host in processes.train_on_two_hosts(tmp_path / "whole", *flags):
        host.finish()

    prepare = [functools.partial(stop_an_accelerator_at, step) for step in (None, 2)]
    for host in processes.train_on_two_hosts(run, *flags, prepare=prepare):
        assert host.status() == 128 + signal.SIGTERM and "saved at step 4" in host.output

    first, second = processes.train_on_two_hosts(
        run, *flags, prepare=[None, functools.partial(signal_at, 11, signal.SIGKILL)]
    )
    assert second.status() == -signal.SIGKILL and first.status() != 0
    assert steps_logged(run) == 10

    first, second = (host.finish() for host in processes.train_on_two_hosts(run, *flags))
    assert "Resuming from step 4" in first
    assert outcome(run) == outcome(tmp_path / "whole")


@pytest.mark.slow
def test_the_death_of_the_first_host_ends_the_second(processes, tmp_path):
    prepare = [functools.partial(signal_at, 7, signal.SIGKILL), None]
    first, second = processes.train_on_two_hosts(tmp_path, "--config.checkpoint_seconds=0", prepare=prepare)
    assert first.status() == -signal.SIGKILL and second.status() != 0
    assert "Resuming from step 6" in processes.train(tmp_path).finish()


@pytest.mark.slow
def test_a_host_that_fails_between_saves_ends_the_other(processes, tmp_path):
    prepare = [functools.partial(fill_disk, "dqpfp_jax.training.logs.writer.Logs.step"), None]
    first, second = processes.train_on_two_hosts(tmp_path, "--config.log_every=1", prepare=prepare)
    assert first.status() != 0 and second.status() != 0
    assert "File too large" in first.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("differences", "message"),
    [
        ({"second_flags": ["--config.seed=3"]}, "config.seed: 0 on host 0, 3 on host 1"),
        ({"second_flags": ["--config.data.train=/no/such/folder"]}, "/no/such/folder"),
        ({"devices": (1, 2)}, "the same number of devices"),
        (
            {"prepare": (functools.partial(fill_disk, "dqpfp_jax.training.loop.save_checkpoint"), None)},
            "File too large",
        ),
    ],
)
def test_what_stops_one_host_is_told_by_both(processes, tmp_path, differences, message):
    for host in processes.train_on_two_hosts(tmp_path, **differences):
        assert host.status() == 1 and message in host.output and "Traceback" not in host.output, host.output


def test_a_directory_in_use_is_refused_by_both_hosts(processes, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"):
        for host in processes.train_on_two_hosts(tmp_path):
            assert host.status() == 1 and "another process" in host.output
