"""Networks and losses that are defined outside the package."""

import copy
import csv
import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from dqpfp_jax import DQPFPNet, Output, Predictor, recipes, train
from dqpfp_jax.cli import main
from dqpfp_jax.config.building import network_of
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.weights import Weights, load_weights, save_weights
from tests import own_code
from tests.own_code import SmallViT, StockLayers
from tests.training.gradients import largest_gap, results
from tests.training.runs import logged, outcome, train_until

SMALL = {"image_size": 30, "batch_size": 4, "epochs": 8, "optimiser.learning_rate": 0.01, "data.test_scenes": 2}
VIT = "tests.own_code:SmallViT"


def config_of(network, **changes):
    config = recipes.override(recipes.dqpfp(), SMALL | changes)
    config.network = network
    return config


@pytest.mark.slow
def test_a_vit_and_a_loss_train_resume_predict_and_report(tmp_path, write_scenes, monkeypatch, capsys):
    monkeypatch.setattr("dqpfp_jax.process.tune_process", lambda: None)
    seen, unseen = write_scenes(tmp_path / "seen", 24), write_scenes(tmp_path / "unseen", 4, seed=1)
    data = {"data.train": str(seen), "data.test": str(unseen)}
    flags = [f"--config.{name}={value}" for name, value in (SMALL | data).items()]
    own = [f"--config.network={VIT}", "--config.loss=tests.own_code:focal", "--config.model.hidden=12,20"]
    assert main(["train", *flags, *own, f"--workdir={tmp_path / 'typed'}"]) == 0

    config = recipes.with_network(config_of(SmallViT, loss=own_code.focal, **data), SmallViT, hidden=[12, 20])
    train_until(20, config, run := tmp_path / "python", monkeypatch)
    scores = train(config, run)["test"]["unseen"]
    assert "Resuming from step 20" in capsys.readouterr().out
    assert outcome(run) == outcome(tmp_path / "typed") and scores["s_measure"] > 0.7

    pair = [str(unseen / "RGB"), str(unseen / "depth")]
    predict = ["predict", *pair, f"--weights={run}", "--near=low", f"--out={tmp_path / 'maps'}"]
    assert main(predict) == 1 and "--network" in capsys.readouterr().err
    assert main([*predict, "--network", VIT]) == 0
    assert Predictor(run, network=SmallViT).weights.network == SmallViT(hidden=(12, 20))
    report = ["report", str(run), str(tmp_path / "maps"), f"--test={unseen}", "--study=2", f"--out={tmp_path / 'out'}"]
    assert main([*report, "--network", VIT]) == 0
    rows = list(csv.DictReader((tmp_path / "out/scores.csv").read_text().splitlines()))
    assert [float(row["s_measure"]) for row in rows] == pytest.approx([scores["s_measure"]] * 2, abs=1e-4)


def test_flaxs_batch_norm_gives_the_same_gradients_on_two_devices_as_on_one():
    config = config_of(StockLayers, augment=False)
    assert largest_gap(results(config, 2), results(config, 1)) < 1e-6
    assert largest_gap(results(config, 2, sync_batch_norm=False), results(config, 1)) > 1e-3


def test_other_collections_and_streams_are_carried_through_a_run(tmp_path):
    config = config_of(StockLayers, epochs=2, accumulation=2, batch_size=8, dtype="bfloat16", remat=True)
    config.model = {"noise": 0.1}
    train(config, tmp_path)
    predictor = Predictor(tmp_path, network=StockLayers)
    assert predictor.weights.variables["counters"]["passes"] == 2 * len(logged(tmp_path))
    assert predictor(np.zeros((9, 9, 3), np.uint8), np.zeros((9, 9)), "low").shape == (9, 9)


def test_a_weights_file_never_causes_an_import(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("SmallViT", "DQPFPNet"):
        kind = type(name, (SmallViT,), {"__module__": "planted"})
        save_weights("weights", Weights(kind(), random_variables(kind(), 0, 10), 10))
        with pytest.raises(InputError, match=f"needs the class 'planted:{name}'"):
            load_weights("weights")
        assert type(load_weights("weights", network=kind).network) is kind
    assert "planted" not in sys.modules


def test_a_network_without_its_weights_is_not_taken_for_the_starter():
    with pytest.raises(InputError, match="DQPFPNet's, not a SmallViT's"):
        Predictor(network=SmallViT, keep_trace=True)


def module(returned):
    class Broken(nn.Module):
        @nn.compact
        def __call__(self, rgb, depth, *, train):
            return returned(nn.Dense(1)(rgb), train)

    return Broken


class WithoutTrain(nn.Module):
    def __call__(self, rgb, depth):
        return depth[..., 0]


class WithoutParameters(nn.Module):
    def __call__(self, rgb, depth, *, train):
        return depth[..., 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"network": module(lambda x, _: x)},
            r"float logits \[N, H, W\], here \[2, 30, 30\].*float32 \[2, 30, 30, 1\]",
        ),
        ({"network": module(lambda x, _: (x[..., 0], x))}, "not a tuple"),
        ({"network": module(lambda x, _: x[..., 0] > 0)}, "not bool"),
        ({"network": module(lambda x, _: Output(x[..., 0], (x[:, ::2, ::2, 0],)))}, r"not float32 \[2, 15, 15\]"),
        ({"network": module(lambda x, train: x[..., 0] if train else None)}, "not a NoneType"),
        ({"network": module(lambda x, _: x.reshape(2, 16, 16))}, r"30 x 30 \(test_own_network.py, line \d+\)"),
        ({"network": WithoutTrain}, "unexpected keyword argument 'train'"),
        ({"network": WithoutParameters}, "no parameters to train"),
        ({"network": SmallViT()}, "not an instance"),
        ({"network": "tests.own_code:focal"}, "subclass of flax.linen.Module"),
        ({"network": "tests.own_code:Absent"}, "cannot import.*no attribute 'Absent'"),
        ({"network": "absent:Net"}, "No module named 'absent'"),
        ({"network": "SmallViT"}, "or module:Class"),
        ({"model.ddm": False}, "SmallViT has no field ddm"),
        ({"loss": lambda logits, masks: logits - masks}, r"one float, such as a mean, not float32 \[4, 30, 30\]"),
        ({"loss": lambda logits: logits.mean()}, r"cannot be called as \(logits, masks\)"),
        ({"side_loss": lambda logits, masks: float(jnp.mean(logits))}, "Concretization"),
    ],
)
def test_a_broken_contract_gets_a_short_error_before_training(changes, message, tmp_path):
    with pytest.raises(InputError, match=message) as refusal:
        train(recipes.override(config_of(SmallViT), changes), tmp_path / "run")
    assert "\n" not in str(refusal.value) and not (tmp_path / "run").exists()


def test_a_file_in_another_folder_can_be_named_and_only_its_name_is_recorded(tmp_path, monkeypatch):
    (tmp_path / "ideas").mkdir()
    (tmp_path / "ideas/my_idea.py").write_text(
        "from flax import linen as nn\n"
        "class Net(nn.Module):\n"
        "    width: int\n"
        "    @nn.compact\n"
        "    def __call__(self, rgb, depth, *, train):\n"
        "        return nn.Dense(self.width)(rgb).sum(-1)\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    flags = [f"--config.{name}={value}" for name, value in (SMALL | {"epochs": 1}).items()]
    assert main(["train", *flags, "--config.network=ideas/my_idea.py:Net"]) == 1
    assert main(["train", *flags, "--config.network=ideas/my_idea.py:Net", "--config.model.width=3"]) == 0
    (run,) = (tmp_path / "runs").iterdir()
    recorded = json.loads((run / "config.json").read_text())
    assert (recorded["network"], recorded["model"]) == ("my_idea:Net", {"width": 3}) and "width=3" in run.name
    assert jax.tree.leaves(load_weights(run, network="my_idea:Net").variables)[0].shape == (3,)


def test_prediction_warns_if_the_code_has_been_edited_since_training(tmp_path):
    def defined_with(activation):
        class Edited(nn.Module):
            @nn.compact
            def __call__(self, rgb, depth, *, train):
                return activation(nn.Dense(2)(rgb)).sum(-1)

        return Edited

    train(config_of(defined_with(nn.relu), epochs=1), tmp_path)
    Predictor(tmp_path, network=defined_with(nn.relu))  # Warnings are errors.
    with pytest.warns(UserWarning, match="Edited's code has been edited"):
        Predictor(tmp_path, network=defined_with(nn.tanh))


def test_a_subclass_keeps_its_own_defaults_unless_they_are_set():
    class Smooth(DQPFPNet):
        activation: str = "elu"

    config = copy.deepcopy(config_of(Smooth, **{"model.ddm": False}))
    assert network_of(config) == Smooth(ddm=False)
    recipes.with_network(config, Smooth).model.activation = "rrelu"
    assert network_of(config) == Smooth(activation="rrelu")
