"""Recipes, config files and flags."""

import argparse
from pathlib import Path

import numpy as np
import optax
import pytest

from dqpfp_jax import recipes
from dqpfp_jax.cli import main
from dqpfp_jax.config.flags import parse_config
from dqpfp_jax.training.loop import schedule_of
from dqpfp_jax.training.optimiser import scheduled_rate
from dqpfp_jax.training.workdir import default_workdir

CONFIGS = Path(__file__).parents[1] / "configs"


def parse(*flags):
    return parse_config(argparse.ArgumentParser(), flags)[0]


@pytest.mark.parametrize(
    ("file", "name"), [("dqpfp.py", "dqpfp"), ("cfd.py", "cfd"), ("ablations.py:no_cac", "no_cac")]
)
def test_a_config_file_is_its_recipe(file, name):
    assert parse(f"--config={CONFIGS / file}") == parse("--config", name) == recipes.recipe(name)


def test_overrides_take_their_fields_types():
    config = parse(
        "--config.epochs", "3", "--config.optimiser.clip=1", "--config.data.allow_overlap", "--config.augment=False"
    )
    assert (config.epochs, config.optimiser.clip, config.data.allow_overlap, config.augment) == (3, 1.0, True, False)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.epoch=3", "Close ones: epochs"),
        ("--config.data.trian=x", "data.train"),
        ("--config.learning_rate=1", "optimiser.learning_rate"),
        (f"--config={CONFIGS}/ablations.py:no_dqwp", "no_dqpw"),
        (f"--config={CONFIGS}/ablations.py", "single_stage"),
        ("--config=missing.py", "missing.py does not exist"),
        ("--config.batch_size=1", "BatchNorm"),
        ("--config.accumulation=10", "two pictures or more"),
        ("--config.image_size=100", "multiple of 16"),
        ("--config.network=CFDNet", "CFDNet has no field activation"),
        ("--workdir=ftp://host/run", "neither on a disk nor in a bucket"),
        ("--config.loss=dice", "one of ppai"),
        ("--config.optimiser.learning_rate=nan", "above 0"),
        ("--config.data.train=nowhere", "nowhere"),
        ("--config.data.test=nowhere", "nowhere"),
    ],
)
def test_bad_settings_are_named_and_leave_nothing(flag, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["train", flag]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def get_config(:", "SyntaxError"),
        ("x = 1\nimport absent_module", "line 2): ModuleNotFoundError"),
        ("def get_config(): pass", "returns a config"),
        ("import ml_collections\nget_config = ml_collections.ConfigDict", "the config lacks accumulation"),
    ],
)
def test_a_faulty_config_file_gets_a_short_error(text, message, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(text)
    assert main(["train", f"--config={tmp_path / 'mine.py'}"]) == 1
    assert message in capsys.readouterr().err


def test_each_experiment_has_a_directory_of_its_own():
    assert default_workdir(parse("--config.log_every=1")) == "runs/dqpfp"
    assert default_workdir(parse("--config=no_ddm", "--config.seed=2")) == "runs/no_ddm-seed=2"
    first, second = (Path(default_workdir(parse(f"--config.data.train={path}"))) for path in ("../a/SSD", "/b/SSD"))
    assert first != second and first.parent == second.parent == Path("runs")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dqpfp", optax.polynomial_schedule(1e-4, 0, power=0.9, transition_steps=100)),
        ("cfd", optax.exponential_decay(1e-4, transition_steps=2 * 7, decay_rate=0.9, staircase=True)),
    ],
)
def test_the_papers_schedules(name, expected):
    schedule = schedule_of(recipes.recipe(name))
    rates = [scheduled_rate(step, steps=100, steps_per_epoch=7, **schedule) for step in range(100)]
    np.testing.assert_allclose(rates, expected(np.arange(100)), rtol=1e-4)
    warmed = [scheduled_rate(step, steps=100, steps_per_epoch=7, **schedule | {"warmup_steps": 4}) for step in range(6)]
    np.testing.assert_allclose(np.divide(warmed, rates[:6]), [0.25, 0.5, 0.75, 1, 1, 1])
