import json
import math

import numpy as np
import pytest
from jax import lax

pytest.importorskip("torch")

import torch

from dqpfp_jax import recipes
from dqpfp_jax.cli import main
from dqpfp_jax.config.building import network_of
from dqpfp_jax.models import layers
from dqpfp_jax.parity.comparison import compare_evaluation, compare_training
from dqpfp_jax.parity.differences import Check, of_range
from dqpfp_jax.parity.inputs import lifelike_variables
from dqpfp_jax.parity.table import as_json
from dqpfp_jax.parity.twin_loss import total_twin_loss
from dqpfp_jax.pytorch import losses as twin_losses
from dqpfp_jax.pytorch.pairs import Pair, fresh_twin
from dqpfp_jax.weights import Weights, save_weights


def case(name, **changes):
    """The command's own sizes, so that tests share what it compiles."""
    config = recipes.override(recipes.recipe(name), {"image_size": 64, "batch_size": 3, **changes})
    network = network_of(config)
    return Pair(network, config.image_size), lifelike_variables(network, config), config


@pytest.fixture(scope="module")
def dqpfp():
    return case("dqpfp")


def plant_in_twin(monkeypatch, bug):
    to_twin = Pair.to_twin

    def spoilt(pair, variables):
        bug(twin := to_twin(pair, variables))
        return twin

    monkeypatch.setattr(Pair, "to_twin", spoilt)


def divergences(pair, variables, config):
    checks = compare_training(pair, variables, config, total_twin_loss(config, None, None)).checks
    return {check.name: check.first_divergence for check in checks if check.first_divergence}


@pytest.mark.parametrize(
    "flags",
    [
        "--config=dqpfp",
        pytest.param(
            "--config=dqpfp --config.ops=plain --config.remat --config.side_weight=0.4", marks=pytest.mark.slow
        ),
        pytest.param("--config=baseline_ddm --config.pretrained=none", marks=pytest.mark.slow),
        pytest.param("--config=cfd", marks=pytest.mark.slow),
    ],
)
def test_the_two_sides_agree_in_every_module(flags, capsys):
    status = main(["parity", *flags.split(), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (status, report["ok"], report["first_divergence"]) == (0, True, None)

    errors = {name: check["modules"] for name, check in report["checks"].items()}
    assert 0 < errors["evaluation"]["logits"] < 1e-4
    assert errors["loss"]["loss"] < 1e-6
    assert 0 < errors["gradients"]["(whole)"] < 1e-6
    modules = dict(fresh_twin(network_of(recipes.recipe(flags.split()[0].removeprefix("--config=")))).named_modules())
    convolutions = {name for name, module in modules.items() if isinstance(module, torch.nn.Conv2d)}
    batch_norms = {name for name, module in modules.items() if isinstance(module, torch.nn.BatchNorm2d)}
    assert errors["training"].keys() > convolutions | {name.removesuffix(".bn") for name in batch_norms}
    assert errors["statistics"].keys() == batch_norms
    assert errors["gradients"].keys() - {"(norm)"} == errors["adam"].keys() == convolutions | batch_norms | {"(whole)"}


@pytest.mark.slow
def test_cfdnet_agrees_in_evaluation():
    check = compare_evaluation(*case("cfd"))
    assert check.first_divergence is None
    assert {"rgb_backbone.layers.3.2", "cfd.2.attention", "fusion_stream.ddg.0.cac", "logits"} < check.errors.keys()


@pytest.mark.slow
def test_compared_weights_have_no_batch_norm_left_at_its_start(dqpfp):
    twin = dqpfp[0].to_twin(dqpfp[1])
    for module in twin.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            assert module.running_mean.any() and module.bias.any()
            assert (module.running_var != 1).any() and (module.weight != 1).any()


@pytest.mark.slow
def test_same_padding_in_jax_is_traced_to_its_convolution(monkeypatch):
    convolve = layers.convolve

    def with_same_padding(x, kernel, *, stride=1, **options):
        if stride == 1 or x.shape[-1] != 144:  # the one strided convolution of that width
            return convolve(x, kernel, stride=stride, **options)
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=layout, feature_group_count=144)

    monkeypatch.setattr(layers, "convolve", with_same_padding)
    check = compare_evaluation(*case("dqpfp", image_size=48))  # a size of its own, so it is traced with the bug
    assert check.first_divergence == "rgb_backbone.levels.2.blocks.0.depthwise.conv"
    assert check.errors["logits"] > 100 * check.tolerance


@pytest.mark.slow
def test_the_command_fails_on_a_wrong_epsilon_and_names_the_module(dqpfp, monkeypatch, tmp_path, capsys):
    plant_in_twin(monkeypatch, lambda twin: setattr(twin.dpea.compress.bn, "eps", 1e-3))
    save_weights(tmp_path / "weights.safetensors", Weights(dqpfp[0].network, dqpfp[1], image_size=256))
    assert main(["parity", f"--weights={tmp_path}"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[-1].startswith("First divergence: dpea.compress (evaluation)")
    rows = {line.split()[0]: line.split()[1] for line in lines[2:-2]}
    assert rows["dpea.compress"].startswith("!") and not rows["dpea.ddm"].startswith("!")


@pytest.mark.slow
def test_a_wrong_momentum_shows_only_in_the_statistics(dqpfp, monkeypatch):
    plant_in_twin(monkeypatch, lambda twin: setattr(twin.ppm.merge.bn, "momentum", 0.9))
    assert divergences(*dqpfp) == {"statistics": "ppm.merge.bn"}


@pytest.mark.slow
def test_a_lost_gradient_is_traced_backwards(dqpfp, monkeypatch):
    plant_in_twin(monkeypatch, lambda twin: twin.dqpw.hidden.register_forward_hook(lambda _, __, y: y.detach()))
    found = divergences(*dqpfp)
    assert found.keys() == {"gradients", "adam"}
    assert found["gradients"] == "dqpw.hidden.bn"


@pytest.mark.slow
def test_other_rrelu_bounds_show_in_training(dqpfp, monkeypatch):
    plant_in_twin(monkeypatch, lambda twin: setattr(twin.dqpw.ddm.channel_mask.activation, "upper", 0.5))
    assert divergences(*dqpfp)["training"] == "dqpw.ddm.channel_mask.output"


@pytest.mark.slow
def test_a_loss_without_its_weights_shows_first_in_the_loss(dqpfp, monkeypatch):
    monkeypatch.setitem(twin_losses.LOSSES, "ppai", twin_losses.LOSSES["bce_iou"])
    assert list(divergences(*dqpfp)) == ["loss", "gradients", "adam"]


@pytest.mark.slow
def test_forgetting_to_clip_shows_only_after_adam(dqpfp, monkeypatch):
    monkeypatch.setattr(torch.nn.utils, "clip_grad_value_", lambda *_: None)
    assert list(divergences(*dqpfp)) == ["adam"]


@pytest.mark.parametrize("ours", [[1.0, math.nan], [1.0, math.inf], [1.0, 2.0, 3.0]])
def test_a_nan_or_another_shape_fails_and_is_valid_json(ours):
    check = Check("evaluation", "float32", 1e-4, {"first": 0.0, "second": of_range(np.array(ours), np.array([1, 2.0]))})
    report = json.loads(json.dumps(as_json([check]), allow_nan=False))
    assert (report["ok"], report["first_divergence"]) == (False, {"check": "evaluation", "module": "second"})


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--config.batch_size=1", "2 or more"), ("--weights=none", "not exist")],
)
def test_what_cannot_be_compared_is_refused(flag, message, capsys):
    assert main(["parity", flag]) == 1
    assert message in capsys.readouterr().err
