"""The papers' networks through whole runs, at the smallest size."""

import functools
import os
import re
import signal

import pytest

from dqpfp_jax import CFDNet, recipes, train
from dqpfp_jax.evaluate import evaluate
from dqpfp_jax.training.sources import open_sources
from dqpfp_jax.weights import load_weights
from tests.training.faults import signal_at
from tests.training.runs import logged, outcome, tensorboard_steps

pytestmark = pytest.mark.slow
SMALLEST = {"pretrained": "none", "image_size": 32, "batch_size": 2}


def compile_quickly():
    """Optimising the machine code would take far longer than these few steps."""
    os.environ["XLA_FLAGS"] += " --xla_backend_optimization_level=0"


def kill_at(step):
    compile_quickly()
    signal_at(step, signal.SIGKILL)


def train_and_score_again(config, workdir):
    compile_quickly()
    held_out = train(config, workdir)["held_out"]
    weights = load_weights(workdir)
    assert weights.network == CFDNet() and 1 <= held_out["step"] <= config.epochs and 0 < held_out["mae"] < 1
    assert evaluate(weights.network, weights.variables, open_sources(config).validation)["mae"] == held_out["mae"]


def test_cfdnet_learns_with_remat_and_keeps_the_weights_that_its_hold_out_picks(processes, write_scenes, tmp_path):
    folder = write_scenes(tmp_path / "set", 3)  # one batch, and one picture to hold out
    changes = {"remat": True, "epochs": 3, "data.train": str(folder), "data.near": "low", "data.holdout": 0.3}
    config = recipes.override(recipes.cfd(), SMALLEST | changes | {"checkpoint_seconds": 1e6})
    processes.start(train_and_score_again, config, tmp_path / "run").finish()  # whose gigabytes end with it

    first, second, third = (line["loss"] for line in logged(tmp_path / "run"))
    assert first > second > third
    assert tensorboard_steps(tmp_path / "run")["validation/mae"] == [1, 2, 3]


def test_dqpfpnet_killed_and_resumed_ends_with_the_same_bits(processes, tmp_path):
    settings = SMALLEST | {"epochs": 2, "data.scenes_per_epoch": 4, "data.test_scenes": 4, "checkpoint_seconds": 0}
    flags = ["--config=dqpfp", *(f"--config.{name}={value}" for name, value in settings.items())]
    processes.train(tmp_path / "whole", *flags, prepare=compile_quickly).finish()

    killed = processes.train(tmp_path / "killed", *flags, prepare=functools.partial(kill_at, 4))
    assert killed.status() == -signal.SIGKILL, killed.output
    resumed = processes.train(tmp_path / "killed", *flags, prepare=compile_quickly).finish()

    assert re.search(r"Resuming from step [1-3]\b", resumed), resumed
    assert [line["step"] for line in logged(tmp_path / "killed")] == list(range(1, 5))
    assert outcome(tmp_path / "killed") == outcome(tmp_path / "whole")
