"""Training from pictures without depth, as the starter recipe does."""

import shutil
import signal

import numpy as np
import pytest

from dqpfp_jax import recipes, train
from dqpfp_jax.training.optimiser import adam_update, initial_moments
from dqpfp_jax.training.sources import open_sources
from dqpfp_jax.weights import load_weights
from tests.training.runs import outcome, train_until


@pytest.fixture
def photos(write_scenes, tmp_path):
    folder = write_scenes(tmp_path / "photos", 8)
    shutil.rmtree(folder / "depth")
    return str(folder)


def test_it_resumes_to_the_same_bits_and_its_weights_take_either_polarity(config, photos, tmp_path, monkeypatch):
    starter = recipes.starter()
    config.remix, config.degrade = starter.remix, starter.degrade
    config.data.train, config.data.simulate_depth = photos, True
    assert train(config, tmp_path / "whole")["test"] == {}
    train_until(5, config, tmp_path / "stopped", monkeypatch, signal.SIGTERM)
    train(config, tmp_path / "stopped")
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "whole")
    assert load_weights(tmp_path / "whole").takes_either_polarity


def test_nothing_is_scored_on_simulated_depth(config, photos):
    config.data.train, config.data.simulate_depth = photos, True
    sources = open_sources(
        recipes.override(config, {"data.test": photos, "data.holdout": 0.25, "data.allow_overlap": True})
    )
    assert sources.stream.take(np.arange(2)).depth.any()
    assert not any(scored.take(np.arange(2)).depth.any() for scored in (sources.validation, *sources.tests))


def test_the_papers_recipes_use_none_of_it():
    for config in (recipes.dqpfp(), recipes.cfd()):
        assert not any([*config.remix.values(), *config.degrade.values(), config.data.simulate_depth])
        assert config.optimiser.backbone_factor == 1


def test_a_factor_slows_only_the_module_that_it_names():
    params = {name: {"kernel": np.ones(3, np.float32)} for name in ("backbone", "head")}
    moved, _ = adam_update(
        params, params, initial_moments(params), learning_rate=0.1, clip=0, factors={"backbone": 0.25}
    )
    assert [moved[name]["kernel"][0] for name in params] == pytest.approx([0.975, 0.9], abs=1e-5)
