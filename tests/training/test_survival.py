"""Kills at any moment, and a full disk."""

import functools
import random
import re
import signal
import time

import pytest

from dqpfp_jax import train
from tests.training.faults import fill_disk
from tests.training.runs import logged, outcome, steps_logged, tensorboard_steps

STEPS_BETWEEN_KILLS = 12


def is_saving(workdir):
    return any((workdir / "checkpoints").glob("*.orbax-checkpoint-tmp*"))


def kill_at_a_random_moment(child, workdir, rng, *, after_step, moment):
    if moment == "starting":
        child.wait_until(lambda: "Work directory" in child.output)
    else:
        child.wait_until(lambda: "Compiling" in child.output and steps_logged(workdir) >= after_step)
    if moment == "saving":
        child.wait_until(lambda: not is_saving(workdir))  # which the last kill may have left
        child.wait_until(lambda: is_saving(workdir))
    time.sleep(rng.uniform(0, {"starting": 0.5, "saving": 0.01, "training": 0.1}[moment]))
    child.kill()
    assert child.status() == -signal.SIGKILL, child.output


@pytest.mark.parametrize("kills", [4, pytest.param(20, marks=pytest.mark.slow)])
def test_a_run_killed_at_random_moments_ends_with_the_same_bits(processes, tmp_path, kills):
    rng, run, steps = random.Random(kills), tmp_path / "killed", kills * STEPS_BETWEEN_KILLS + 100
    flags = [f"--config.epochs={steps // 4}", "--config.data.scenes_per_epoch=16", "--config.data.holdout=0.2"]
    flags += ["--config.log_every=2", "--config.checkpoint_seconds=0.05"]
    processes.train(tmp_path / "whole", *flags).finish()

    inside_saves = 0
    for kill in range(kills):
        moment = ("saving", "training", "saving", "starting")[kill % 4]
        child = processes.train(run, *flags)
        kill_at_a_random_moment(child, run, rng, after_step=kill * STEPS_BETWEEN_KILLS, moment=moment)
        inside_saves += moment == "saving" and is_saving(run)
    last = processes.train(run, *flags).finish()

    print(f"{inside_saves} of {kills} kills left half a checkpoint")
    assert inside_saves and "Resuming" in last and "damaged" not in last
    assert outcome(run) == outcome(tmp_path / "whole")
    shown = tensorboard_steps(run)
    assert shown["validation/mae"] == list(range(4, steps + 1, 4))
    assert shown["loss"] == sorted({*shown["loss"], *range(2, steps + 1, 2)})


@pytest.mark.parametrize(
    "during", ["dqpfp_jax.training.loop.save_checkpoint", "dqpfp_jax.training.logs.writer.Logs.commit"]
)
def test_a_full_disk_is_named_and_leaves_the_last_checkpoint_whole(processes, config, tmp_path, capsys, during):
    run = tmp_path / "run"
    full = processes.train(run, "--config.checkpoint_seconds=0", prepare=functools.partial(fill_disk, during, after=3))
    assert full.status() == 1 and "Traceback" not in full.output, full.output
    (message,) = re.findall(r"^error: .*", full.output, re.MULTILINE)
    assert "File too large" in message and str(run) in message and len(message.replace(str(run), "")) < 150

    train(config, run)
    assert "Resuming from step 3" in capsys.readouterr().out
    assert [line["step"] for line in logged(run)] == list(range(1, 13))
    assert tensorboard_steps(run)["loss"] == [1, 2, 3, 5, 10, 12]
