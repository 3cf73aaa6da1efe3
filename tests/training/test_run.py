"""Whole runs of the tiny network: what they write, how they resume, and what they refuse."""

import json
import re
import shutil
import signal
from types import SimpleNamespace

import filelock
import jax
import pytest

from dqpfp_jax import train
from dqpfp_jax.cli import main
from dqpfp_jax.errors import InputError
from dqpfp_jax.scores import SCORES
from dqpfp_jax.training import loop
from dqpfp_jax.training.loop import lookahead
from dqpfp_jax.weights import load_weights
from tests.training.runs import logged, outcome, tensorboard_steps, train_until


def test_a_run_learns_says_that_its_scenes_are_generated_and_keeps_its_records(config, tmp_path, capsys):
    results = train(config, tmp_path)
    printed = capsys.readouterr()
    assert (
        "generated scenes" in printed.out.splitlines()[0]
        and f"Devices: {jax.device_count()} x {jax.devices()[0].device_kind}" in printed.out
    )
    assert "loss" in printed.err and "pictures/s" in printed.err and "left" in printed.err
    assert results == json.loads((tmp_path / "results.json").read_text())
    assert results["generated_scenes"] and results["test"]["generated scenes"]["count"] == 11
    assert load_weights(tmp_path).on_generated_scenes
    assert json.loads((tmp_path / "config.json").read_text()) == config.to_dict()
    assert "stem/conv/kernel" in (tmp_path / "parameters.txt").read_text()
    assert tensorboard_steps(tmp_path).keys() >= {"loss", "learning_rate", "pictures_per_second", "samples"}
    lines = logged(tmp_path)
    assert [line["step"] for line in lines] == list(range(1, 13))
    assert lines[-1]["loss"] < 0.85 * lines[0]["loss"]

    assert train(config, tmp_path) == results
    again = capsys.readouterr()
    assert "has finished" in again.out and "Pictures" in again.out and not again.err


@pytest.mark.parametrize(("number", "holdout"), [(signal.SIGTERM, 0.0), (signal.SIGINT, 0.2)])
def test_a_stopped_run_resumes_to_the_same_bits(config, tmp_path, monkeypatch, capsys, number, holdout):
    config.data.holdout = holdout
    train(config, tmp_path / "whole")
    train_until(7, config, tmp_path / "stopped", monkeypatch, number)
    train(config, tmp_path / "stopped")
    assert "Resuming from step 7" in capsys.readouterr().out
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "whole")


def test_a_damaged_checkpoint_gives_way_to_the_one_before(config, tmp_path, monkeypatch, capsys):
    train(config, tmp_path / "whole")
    checkpoints = tmp_path / "run" / "checkpoints"
    for step in (2, 3, 8):
        train_until(step, config, tmp_path / "run", monkeypatch)
        if step == 3:
            (checkpoints / "5.orbax-checkpoint-tmp").mkdir()
    assert sorted(path.name for path in checkpoints.iterdir()) == ["3", "8"]
    largest = max(
        (path for path in (checkpoints / "8").rglob("*") if path.is_file()), key=lambda path: path.stat().st_size
    )
    largest.write_bytes(bytes(largest.stat().st_size))
    train(config, tmp_path / "run")
    assert "step 8 is damaged" in capsys.readouterr().err
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")
    assert sorted(path.name for path in checkpoints.iterdir()) == ["12", "3", "damaged"]
    assert not any((checkpoints / "damaged" / largest.relative_to(checkpoints)).read_bytes())
    assert tensorboard_steps(tmp_path / "run")["loss"] == [2, 3, 5, 10, 12]


def test_a_checkpoint_resumes_on_another_number_of_devices(config, tmp_path, monkeypatch):
    train(config, tmp_path / "two")
    train_until(6, config, tmp_path / "mixed", monkeypatch)
    monkeypatch.setattr(jax, "devices", lambda: jax.local_devices()[:1])
    train(config, tmp_path / "mixed")
    two, mixed = ([line["loss"] for line in logged(tmp_path / name)] for name in ("two", "mixed"))
    assert mixed == pytest.approx(two, rel=1e-3)


def test_the_weights_kept_are_those_of_the_best_epoch(config, tmp_path, monkeypatch):
    config.data.holdout, seen = 0.2, []

    def scripted(network, variables, dataset):
        seen.append(variables["params"]["logit"]["bias"].item())
        return dict.fromkeys(SCORES, abs(len(seen) - 3) + 0.5)

    monkeypatch.setattr(loop, "evaluate", scripted)
    assert train(config, tmp_path)["held_out"]["step"] == 6
    assert load_weights(tmp_path).variables["params"]["logit"]["bias"].item() == seen[2] != seen[-1]


def test_a_run_that_diverges_saves_nothing(config, tmp_path):
    config.optimiser.learning_rate = 1e38
    with pytest.raises(InputError, match="not finite at step"):
        train(config, tmp_path)
    assert not (tmp_path / "weights.safetensors").exists() and not (tmp_path / "checkpoints").exists()


def test_fine_tuning_starts_from_the_given_weights_in_bfloat16_too(config, tmp_path):
    train(config, tmp_path / "first")
    config.initial_weights, config.dtype = str(tmp_path / "first"), "bfloat16"
    train(config, tmp_path / "second")
    assert logged(tmp_path / "second")[0]["loss"] < 0.85 * logged(tmp_path / "first")[0]["loss"]
    assert str(tmp_path).encode() not in (tmp_path / "second" / "weights.safetensors").read_bytes()
    config.model.activation = "relu"
    with pytest.raises(InputError, match="but the config builds"):
        train(config, tmp_path / "third")


def test_a_directory_holds_one_run_whose_data_may_move_but_not_change(config, tmp_path, write_scenes, capsys):
    config.data.train = str(write_scenes(tmp_path / "desk", 6))
    results = train(config, tmp_path / "run")
    assert "desk, 6 pictures, near is low (from its masks)" in capsys.readouterr().out
    assert results["data"]["train"][0]["near"] == "low" and not results["generated_scenes"]
    before = outcome(tmp_path / "run")

    config.data.train = str(shutil.copytree(tmp_path / "desk", tmp_path / "moved" / "desk"))
    assert train(config, tmp_path / "run") == results
    write_scenes(tmp_path / "moved" / "desk", 6, seed=1)
    config.seed = 5
    with pytest.raises(InputError, match=r"(?s)config.seed: 0 then, 5 now.*fingerprint"):
        train(config, tmp_path / "run")
    assert outcome(tmp_path / "run") == before


def test_testing_on_training_pictures_must_be_asked_for(config, tmp_path, write_scenes):
    config.data.train = str(write_scenes(tmp_path / "desk", 6))
    config.data.test = str(write_scenes(tmp_path / "shelf", 3))
    with pytest.raises(InputError, match="allow_overlap"):
        train(config, tmp_path / "run")
    config.data.allow_overlap = True
    assert train(config, tmp_path / "run")["test"]["shelf"]["count"] == 3


def test_a_tfds_copy_trains_to_the_same_losses(config, tmp_path, write_scenes, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    assert main(["tfds", str(write_scenes(tmp_path / "desk", 6)), "desk"]) == 0
    for name, source in {"folder": str(tmp_path / "desk"), "copy": "tfds:desk"}.items():
        config.data.train = source
        train(config, tmp_path / name)
    assert logged(tmp_path / "folder") == logged(tmp_path / "copy")


def test_a_directory_in_use_or_with_foreign_weights_is_refused(config, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="another process"):
        train(config, tmp_path)
    (tmp_path / "weights.safetensors").write_text("precious")
    with pytest.raises(InputError, match="from another program"):
        train(config, tmp_path)
    assert (tmp_path / "weights.safetensors").read_text() == "precious"


def test_a_run_from_before_a_field_existed_resumes_and_prints_its_results(config, tmp_path, monkeypatch, capsys):
    def forget_new_fields():
        stored = json.loads((tmp_path / "config.json").read_text())
        del stored["optimiser"]["backbone_factor"], stored["data"]["simulate_depth"]
        del stored["profile_steps"], stored["degrade"], stored["remix"]
        (tmp_path / "config.json").write_text(json.dumps(stored))

    train_until(4, config, tmp_path, monkeypatch)
    forget_new_fields()
    results = train(config, tmp_path)
    forget_new_fields()
    assert train(config, tmp_path) == results
    assert re.search(r"(?s)Resuming from step 4.*has finished", capsys.readouterr().out)
    config.optimiser.backbone_factor = 0.5
    with pytest.raises(InputError, match=r"backbone_factor: 1\.0 then, 0\.5 now"):
        train(config, tmp_path)


def test_someone_elses_config_is_not_taken_for_an_old_one(config, tmp_path):
    (tmp_path / "config.json").write_text('{"seed": 0}')
    with pytest.raises(InputError, match="a different run"):
        train(config, tmp_path)
    assert (tmp_path / "config.json").read_text() == '{"seed": 0}'


def test_an_accelerators_lookahead_changes_nothing(config, tmp_path, monkeypatch):
    config.data.holdout, config.data.scenes_per_epoch, config.epochs = 0.2, 24, 2
    train(config, tmp_path / "in step")
    ahead = lookahead(SimpleNamespace(platform="gpu"))
    monkeypatch.setattr(loop, "lookahead", lambda _: ahead)
    train_until(5, config, tmp_path / "ahead", monkeypatch, lag=ahead[0])
    train(config, tmp_path / "ahead")
    assert outcome(tmp_path / "ahead") == outcome(tmp_path / "in step")


# On Python 3.12, jaxlib's reader of profiles warns as it makes a type, and aborts if that warning is an error.
@pytest.mark.filterwarnings("ignore:builtin type .* has no __module__ attribute:DeprecationWarning")
def test_the_profile_holds_the_chosen_steps_and_may_be_asked_for_on_a_resume(config, tmp_path, monkeypatch):
    train_until(3, config, tmp_path, monkeypatch)
    config.profile_steps = "5-7"
    train(config, tmp_path)
    (trace,) = (tmp_path / "tensorboard").glob("plugins/profile/*/*.xplane.pb")
    lines = [line for plane in jax.profiler.ProfileData.from_file(str(trace)).planes for line in plane.lines]
    steps = [dict(event.stats)["step_num"] for line in lines for event in line.events if event.name == "train"]
    assert sorted(steps) == [5, 6, 7]


@pytest.mark.parametrize("steps", ["0-2", "7-5", "1,2", "-3", "12-13"])
def test_steps_that_cannot_be_profiled_are_refused_at_once(config, tmp_path, steps):
    config.profile_steps = steps
    with pytest.raises(InputError, match="profile_steps"):
        train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()
