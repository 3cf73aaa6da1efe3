"""Validation, runs that are used or changed on the way, and the usual controls."""

import json
import shutil

import jax
import numpy as np
import optax
import pytest
from flax import linen as nn

from dqpfp_jax import Output, Predictor, recipes, train
from dqpfp_jax.cli import main
from dqpfp_jax.errors import InputError
from dqpfp_jax.losses import bce
from dqpfp_jax.scores import SCORES
from dqpfp_jax.training import loop
from dqpfp_jax.training.optimiser import adam_update, initial_moments, scheduled_rate
from dqpfp_jax.weights import load_weights
from dqpfp_jax.weights.code import code_of, edited_parts, network_code_changed
from tests.training.runs import logged, outcome, tensorboard_steps, train_until


def script_validation(monkeypatch, values):
    """S takes these values in turn, and MAE always gets better."""
    turns = enumerate(values)

    def scripted(*_):
        turn, value = next(turns)
        return dict.fromkeys(SCORES, 0.0) | {"s_measure": value, "mae": 1 / (1 + turn)}

    monkeypatch.setattr(loop, "evaluate", scripted)


def test_validation_goes_to_the_terminal_the_logs_and_the_callback(config, tmp_path, write_scenes, capsys):
    for seed, (split, count) in enumerate({"train": 8, "val": 3, "test": 2}.items()):
        write_scenes(tmp_path / "set" / split, count, seed)
    changes = {f"data.{field}": str(tmp_path / "set") for field in ("train", "validation", "test")}
    recipes.override(
        config, changes | {"validation.every_epochs": 2.5, "validation.score": "max_f", "data.holdout": 0.5}
    )
    results = train(config, run := tmp_path / "run", callback=(records := []).append)
    assert [results["data"][split][0]["count"] for split in ("train", "validation", "test")] == [8, 3, 2]
    assert records == [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert all(each["input_wait_seconds"] >= 0 and each["memory_bytes"] > 1e7 for each in records)

    by_step = {each["step"]: each["validation/max_f"] for each in records if "validation/mae" in each}
    assert all(tensorboard_steps(run)[f"validation/{key}"] == [*by_step] == [5, 10, 12] for key in SCORES)
    best = max(by_step, key=by_step.get)
    assert (results["kept_step"], results["validation"]["scores"]["max_f"]) == (best, by_step[best])
    printed = capsys.readouterr().out
    assert printed.count("Validation at step") == 3 and f"Kept step {best} of 12" in printed
    assert str(tmp_path).encode() not in (run / "weights.safetensors").read_bytes()


@pytest.mark.parametrize("other", ["train", "test"])
def test_validation_pictures_must_be_their_own(config, tmp_path, write_scenes, other):
    config.data.validation = config.data[other] = str(write_scenes(tmp_path / "set", 4))
    with pytest.raises(InputError, match=f"4 of the validation pictures are also {other}"):
        train(config, tmp_path / "run")


def test_patience_stops_a_run_until_it_is_raised(config, tmp_path, monkeypatch):
    recipes.override(config, {"data.holdout": 0.2, "validation.score": "s_measure", "validation.patience": 2})
    script_validation(monkeypatch, [0.5, 0.7, 0.6, 0.7, 0.9, 0.8])
    results = train(config, tmp_path)
    assert (results["steps"], results["kept_step"]) == (8, 4)
    (tmp_path / "results.json").unlink()  # as a kill before the end leaves it
    assert train(config, tmp_path) == results
    config.validation.patience = 3
    results = train(config, tmp_path)
    assert (results["steps"], results["kept_step"]) == (12, 10)
    assert results["schedule_changes"] == [{"step": 8, "validation.patience": [2, 3]}]


def test_a_stopped_run_predicts_and_starts_others_and_says_at_which_save(
    config, tmp_path, write_scenes, monkeypatch, capsys
):
    recipes.override(config, {"data.holdout": 0.2, "validation.score": "s_measure"})
    run, files = tmp_path / "run", write_scenes(tmp_path / "set", 1)
    with monkeypatch.context() as patch:
        script_validation(patch, [0.5, 0.7, 0.6])
        train_until(7, config, run, monkeypatch)
    assert load_weights(run / "latest.safetensors").progress == "the latest save so far, of step 7 of 12"
    assert (
        main(["predict", str(files / "RGB"), str(files / "depth"), f"--weights={run}", "--near=low", f"--out={files}"])
        == 0
    )
    assert "the best save so far, of step 4 of 12" in capsys.readouterr().err
    assert main(["export", f"--weights={run}", "--to=jax", f"--out={tmp_path / 'copy'}"]) == 0
    assert "the best save so far, of step 4 of 12" in capsys.readouterr().out

    child = recipes.override(config.copy_and_resolve_references(), {"initial_weights": str(run)})
    train_until(3, child, tmp_path / "child", monkeypatch)
    assert "the best save so far, of step 4 of 12" in capsys.readouterr().out
    with monkeypatch.context() as patch:
        script_validation(patch, [0.8, 0.9, 0.95])
        train(config, run)
    assert not Predictor(run).weights.progress
    train(child, tmp_path / "child")
    assert load_weights(tmp_path / "child").ancestry[0]["step"] == 4


def test_raising_epochs_goes_on_with_the_optimisers_state(config, tmp_path, write_scenes):
    recipes.override(config, {"data.train": str(write_scenes(tmp_path / "set", 8)), "optimiser.decay_power": 0.0})
    train(config, tmp_path / "whole")
    config.epochs = 2
    first = train(config, run := tmp_path / "run")
    config.epochs = 6
    assert train(config, run)["schedule_changes"] == [{"step": 4, "epochs": [2, 6]}]
    assert (load_weights(run).digest, logged(run)) == (
        load_weights(tmp_path / "whole").digest,
        logged(tmp_path / "whole"),
    )
    assert json.loads((run / "results-step-4.json").read_text()) == first
    assert load_weights(run / "weights-step-4.safetensors").training["step"] == 4
    config.epochs = 5
    with pytest.raises(InputError, match="epochs: 6 then, 5 now"):
        train(config, run)
    config.epochs = 7
    shutil.rmtree(run / "checkpoints")
    with pytest.raises(InputError, match="checkpoints are missing"):
        train(config, run)


def test_a_test_set_is_added_without_training_and_may_lack_depth(config, tmp_path, write_scenes, capsys):
    first = train(config, run := tmp_path / "run")
    before = outcome(run)
    shutil.rmtree(write_scenes(tmp_path / "photos", 3) / "depth")
    config.data.test = str(tmp_path / "photos")
    results = train(config, run)
    assert results["test"] == first["test"] | train(config, tmp_path / "fresh")["test"] and len(results["test"]) == 2
    assert outcome(run) == before and "photos (no depth)" in capsys.readouterr().out
    assert results == json.loads((run / "results.json").read_text()) and results["data"]["test"][1]["without_depth"]
    (tmp_path / "photos/RGB/0.png").write_bytes((tmp_path / "photos/RGB/1.png").read_bytes())
    with pytest.raises(InputError, match="test set photos, fingerprint"):
        train(config, run)


class Pixels(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, rgb, depth, *, train):
        hidden = nn.Dense(self.width, name="hidden")(nn.Dense(4, name="stem")(rgb))
        return Output(nn.Dense(1, name="head")(ACTIVATION(hidden))[..., 0], (nn.Dense(1, name="side")(depth)[..., 0],))


ACTIVATION = nn.tanh


def test_a_partial_start_takes_the_layers_that_fit_and_names_the_rest(config, tmp_path, capsys):
    train(recipes.with_network(config, Pixels), tmp_path / "first")
    recipes.with_network(config, Pixels, width=6)
    recipes.override(config, {"initial_weights": str(tmp_path / "first"), "optimiser.learning_rate": 1e-30})
    with pytest.raises(InputError, match="partial_start"):
        train(config, tmp_path / "second")
    config.partial_start = True
    train(config, tmp_path / "second")
    assert "Not taken from it: head, hidden" in capsys.readouterr().out
    first, second = (load_weights(tmp_path / name, network=Pixels).variables["params"] for name in ("first", "second"))
    np.testing.assert_array_equal(first["stem"]["kernel"], second["stem"]["kernel"])
    assert first["head"]["bias"] != pytest.approx(second["head"]["bias"])


def test_the_side_loss_is_weighted_and_logged_and_the_average_is_what_is_kept(config, tmp_path, monkeypatch):
    recipes.override(recipes.with_network(config, Pixels), {"side_weight": 0.25, "optimiser.average": 0.2, "epochs": 2})
    config.checkpoint_seconds, seen, save = 0, [], loop.save_checkpoint
    monkeypatch.setattr(
        loop, "save_checkpoint", lambda *args: (seen.append(args[1].state.params["head"]["bias"]), save(*args))
    )
    train(config, tmp_path)
    for line in logged(tmp_path):
        assert line["loss"] == pytest.approx(line["map_loss"] + 0.25 * line["side_loss"]) and line["side_loss"] > 0.1
    average = 0
    for decay, bias in zip([1 / 10, 2 / 11, 0.2, 0.2], seen, strict=True):
        average = decay * average + (1 - decay) * bias
    kept = load_weights(tmp_path, network=Pixels).variables["params"]["head"]["bias"]
    assert kept == pytest.approx(average, rel=1e-5) and kept != pytest.approx(seen[-1], rel=1e-3)


def test_weight_decay_and_cosine_decay_are_optaxs():
    schedule = loop.schedule_of(
        recipes.override(recipes.dqpfp(), {"optimiser.cosine": True, "optimiser.learning_rate": 0.1})
    )
    adamw = optax.adamw(optax.cosine_decay_schedule(0.1, 5), weight_decay=0.3, mask={"kernel": True, "bias": False})
    ours = theirs = {"kernel": np.full((2, 2), 2, np.float32), "bias": np.full(2, 2, np.float32)}
    moments, state = initial_moments(ours), adamw.init(theirs)
    for step in range(5):
        rate = scheduled_rate(step, steps=5, steps_per_epoch=1, **schedule)
        ours, moments = adam_update(ours, ours, moments, learning_rate=rate, clip=0, weight_decay=0.3)
        updates, state = adamw.update(theirs, state, theirs)
        theirs = optax.apply_updates(theirs, updates)
    jax.tree.map(lambda *arrays: np.testing.assert_allclose(*arrays, rtol=1e-5), ours, theirs)


def edit_the_network(monkeypatch):
    monkeypatch.setitem(globals(), "ACTIVATION", nn.relu)
    monkeypatch.setattr(Pixels, "__hash__", lambda _: 7)  # as in a new process, nothing traced is remembered


def test_edited_code_is_refused_for_a_finished_run_and_recorded_for_a_stopped_one(
    config, tmp_path, monkeypatch, capsys
):
    recipes.with_network(config, Pixels)
    train(config, tmp_path / "finished")
    train_until(3, config, tmp_path / "stopped", monkeypatch)
    weights = load_weights(tmp_path / "finished", network=Pixels)
    assert (
        not network_code_changed(weights)
        and "class Pixels" in (tmp_path / "finished/code/1/test_study.py.txt").read_text()
    )
    edit_the_network(monkeypatch)
    assert network_code_changed(weights)
    with pytest.raises(InputError, match="the code of its network has been edited"):
        train(config, tmp_path / "finished")
    train(config, tmp_path / "stopped")
    assert "edited since step 3" in capsys.readouterr().out
    assert len(load_weights(tmp_path / "stopped", network=Pixels).training["code"]) == 2


def test_a_losss_constant_counts_as_code_and_its_name_does_not():
    def code(loss):
        return code_of(Pixels(), [loss], 8)

    def halved(logits, masks):
        return 0.5 * bce(logits, masks)

    assert edited_parts(code(halved), code(lambda first, second: 0.5 * bce(first, second))) == []
    assert edited_parts(code(halved), code(lambda first, second: 0.6 * bce(first, second))) == ["loss"]
    assert (
        edited_parts(code(halved), {**code(lambda first, second: 0.6 * bce(first, second)), "libraries": "newer"}) == []
    )
