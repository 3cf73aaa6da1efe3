"""What a run's files say of themselves, and what becomes of them when they cannot be read."""

import dataclasses
import json
import shutil

import jax
import pytest
from flax import linen as nn

from dqpfp_jax import train
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import NETWORKS
from dqpfp_jax.process import keep_compiled_programs
from dqpfp_jax.training import run
from dqpfp_jax.training.checkpoints import manager as checkpoints
from dqpfp_jax.weights import load_weights, save_weights
from tests.training import tiny
from tests.training.runs import outcome, train_until


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("error", [TimeoutError("timed out"), PermissionError(13, "Permission denied"), OSError(5, "")])
def test_a_passing_error_stops_the_run_and_deletes_nothing(config, tmp_path, monkeypatch, error):
    for step in (2, 4):
        train_until(step, config, tmp_path, monkeypatch)
    before, unpack = contents(tmp_path), checkpoints.unpack

    def failing(file, **options):
        if "4" in file.parts[-3:]:
            raise error
        return unpack(file, **options)

    with monkeypatch.context() as patch, pytest.raises(InputError, match=type(error).__name__):
        patch.setattr(checkpoints, "unpack", failing)
        train(config, tmp_path)
    assert contents(tmp_path) == before


def test_a_newer_checkpoint_is_not_taken_for_damage(config, tmp_path, monkeypatch):
    train_until(2, config, tmp_path, monkeypatch)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", 99)
        train_until(4, config, tmp_path, monkeypatch)
    with pytest.raises(InputError, match="Upgrade dqpfp-jax"):
        train(config, tmp_path)


@pytest.mark.parametrize("name", ["[2027] run", "what? *"])
def test_a_path_that_looks_like_a_pattern_resumes(config, tmp_path, monkeypatch, capsys, name):
    for step in (2, 4, 6):
        train_until(step, config, tmp_path / name, monkeypatch)
    assert "Resuming from step 4" in capsys.readouterr().out
    assert sorted(path.name for path in (tmp_path / name / "checkpoints").iterdir()) == ["4", "6"]


def test_a_renamed_parameter_is_named_and_not_scrambled(config, tmp_path, monkeypatch):
    class Tiny(tiny.Tiny):
        @nn.compact
        def __call__(self, *inputs, **options):
            return tiny.Tiny(self.activation, name="inner")(*inputs, **options)

    train_until(2, config, tmp_path, monkeypatch)
    before = contents(tmp_path)
    monkeypatch.setitem(NETWORKS, "Tiny", Tiny)
    with pytest.raises(InputError, match=r"(?s)does not fit.*missing: .*inner/.*extra: "):
        train(config, tmp_path)
    assert contents(tmp_path) == before


def test_weights_remember_every_ancestors_pictures_and_terms(config, tmp_path, write_scenes):
    for seed, name in enumerate(["NLPR", "b", "c"]):
        config.data.train = str(write_scenes(tmp_path / name, 6, seed))
        train(config, tmp_path / f"on {name}")
        config.initial_weights = str(tmp_path / f"on {name}")
    weights = load_weights(config.initial_weights)
    assert [training["datasets"][0]["name"] for training in weights.history] == ["c", "b", "NLPR"]
    assert "Peng, Li, Xiong, Hu and Ji" in " ".join(weights.credit) and "Research only" in " ".join(weights.terms)

    moved = shutil.move(tmp_path / "NLPR", tmp_path / "elsewhere")
    for role in ("RGB", "depth", "GT"):
        (moved / role / "0.png").unlink()
    config.data.test = str(moved)
    with pytest.raises(InputError, match="5 of the test pictures are pictures that the initial weights were trained"):
        train(config, tmp_path / "tested")
    config.data.allow_overlap = True
    assert train(config, tmp_path / "tested")["test"]["elsewhere"]["count"] == 5


def test_initial_weights_may_go_but_not_change(config, tmp_path, monkeypatch):
    train(config, tmp_path / "first")
    first = load_weights(tmp_path / "first")
    save_weights(start := tmp_path / "start", dataclasses.replace(first, terms=["Ask the lab."]))
    config.initial_weights = str(start)
    train_until(3, config, tmp_path / "second", monkeypatch)
    start.unlink()
    train(config, tmp_path / "second")
    second = load_weights(tmp_path / "second")
    assert second.ancestry[0]["weights"] == first.digest and "Ask the lab." in second.terms
    save_weights(start, second)
    with pytest.raises(InputError, match="a different run"):
        train(config, tmp_path / "second")


def test_a_run_writes_its_weights_again_but_never_over_others(config, tmp_path):
    train(config, tmp_path)
    before = outcome(tmp_path)
    (tmp_path / "results.json").unlink()
    train(config, tmp_path)
    assert outcome(tmp_path) == before
    (tmp_path / "results.json").unlink()
    weights = load_weights(tmp_path)
    weights.variables["params"]["logit"]["bias"] += 1
    save_weights(tmp_path / "weights.safetensors", weights)
    with pytest.raises(InputError, match="holds other weights"):
        train(config, tmp_path)


@pytest.mark.parametrize(("setting", "used"), [("default", "highest"), ("high", "high")])
def test_jaxs_own_precision_is_obeyed_unless_the_config_sets_one(config, tmp_path, monkeypatch, setting, used):
    def stop(*_):
        raise InputError(json.dumps(jax.config.jax_default_matmul_precision))

    monkeypatch.setattr(run, "run_steps", stop)
    config.precision = setting
    with jax.default_matmul_precision("highest"), pytest.raises(InputError, match=f'"{used}"'):
        train(config, tmp_path)


@pytest.mark.parametrize("is_joined", [False, True])
def test_several_hosts_get_no_compilation_cache_by_default(monkeypatch, is_joined):
    updates = {}
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: is_joined)
    monkeypatch.setattr(jax.config, "update", updates.__setitem__)
    keep_compiled_programs()
    assert ("jax_compilation_cache_dir" in updates) != is_joined
