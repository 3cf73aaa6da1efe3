import json

import pytest

pytest.importorskip("torch")

import torch

from dqpfp_jax import recipes
from dqpfp_jax.cli import main
from dqpfp_jax.errors import InputError
from dqpfp_jax.parity import compare
from dqpfp_jax.parity.inputs import lifelike_variables
from dqpfp_jax.weights import Weights, save_weights
from tests.parity import pairs

NETWORK, TWIN = "--network=tests.parity.pairs:ViT", "--twin=tests.parity.pairs:TorchViT"
LOSS, TWIN_LOSS = "--config.loss=tests.parity.pairs:squared", "--twin-loss=tests.parity.pairs:torch_squared"
SETTINGS = {
    "image_size": 16,
    "batch_size": 3,
    "pretrained": "none",
    "optimiser.backbone_factor": 0.3,
    "optimiser.weight_decay": 0.1,
}
FLAGS = [f"--config.{name}={value}" for name, value in SETTINGS.items()]


def config():
    return recipes.override(
        recipes.with_network(recipes.dqpfp(), pairs.ViT), {**SETTINGS, "loss": "tests.parity.pairs:squared"}
    )


def divergences(change):
    change(twin := pairs.TorchViT(8, 16))
    checks = compare(config(), twin=twin, twin_loss=pairs.torch_squared).checks
    return {check.name: check.first_divergence for check in checks if check.first_divergence}


def test_a_faithful_pair_agrees_in_every_layer(capsys):
    assert main(["parity", NETWORK, TWIN, LOSS, TWIN_LOSS, *FLAGS, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    errors = {name: check["modules"] for name, check in report["checks"].items()}
    layers = {"stem", "model.0", "places", "head", *(f"blocks.0.{x}" for x in ("norm", "attention", "mlp.0", "mlp.3"))}
    assert errors["evaluation"].keys() == errors["training"].keys() == layers | {"blocks.0", "logits"}
    assert errors["adam"].keys() == layers | {"position", "blocks.0.attention.out_proj", "(whole)"}
    assert list(errors["statistics"]) == ["model.0"] and errors["gradients"]["(whole)"] > 0
    assert "Dropout was switched off" in report["notes"][0] and "biased" in report["notes"][1]


def test_pytorchs_default_gelu_is_traced_to_the_layer_after_it(tmp_path, capsys):
    weights = Weights(pairs.ViT(), lifelike_variables(pairs.ViT(), config(), pairs.TorchViT), 16)
    save_weights(tmp_path / "weights.safetensors", weights)
    twin = "--twin=tests.parity.pairs:ExactGELU"
    assert main(["parity", f"--weights={tmp_path}", NETWORK, twin, LOSS, TWIN_LOSS, *FLAGS[1:]]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[-1].startswith("First divergence: blocks.0.mlp.3 ") and "Dropout was switched off" in lines[-3]


def test_a_wrong_momentum_shows_past_the_correction_of_the_variance():
    assert divergences(lambda twin: setattr(twin.model[0], "momentum", 0.01)) == {"statistics": "model.0"}


def test_a_parameter_that_only_the_twin_freezes_is_named():
    assert divergences(lambda twin: twin.position.requires_grad_(False))["gradients"] == "position"


def test_a_fault_in_the_real_step_is_caught(monkeypatch):
    monkeypatch.setattr("dqpfp_jax.training.step.pretrained_modules", lambda _: ())  # no backbone_factor
    unshared = recipes.override(config(), {"optimiser.backbone_factor": 0.5})  # so that the step is traced again
    checks = compare(unshared, twin=pairs.TorchViT, twin_loss=pairs.torch_squared).checks
    assert {check.name: check.first_divergence for check in checks if check.first_divergence} == {"adam": "stem"}


def test_variables_that_do_not_pair_are_named():
    twin = pairs.TorchViT(8, 32)
    twin.spare, twin.blocks[0].norm = torch.nn.Linear(1, 1, bias=False), torch.nn.Identity()
    with pytest.raises(InputError) as error:
        compare(config(), twin=twin, twin_loss=pairs.torch_squared)
    problem, missing, extra, misshapen = str(error.value).splitlines()
    assert problem == "the twin TorchViT does not fit ViT"
    assert missing == "  missing: blocks.0.LayerNorm.0.bias, blocks.0.LayerNorm.0.weight"
    assert extra == "  extra: spare.weight" and "places.weight is (64, 8), not (16, 8)" in misshapen


def test_a_twin_that_returns_something_else_is_refused():
    twin = pairs.TorchViT(8, 16)
    twin.register_forward_hook(lambda _, __, logits: logits[:, ::2])
    with pytest.raises(InputError, match=r"must return logits .* not \[8, 8, 16\]"):
        compare(config(), twin=twin, twin_loss=pairs.torch_squared)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--twin"),
        ([TWIN, LOSS], "--twin-loss"),
        ([TWIN, "--config.side_loss=tests.parity.pairs:squared"], "--twin-side-loss"),
        (["--twin=tests.parity.pairs:Block"], "must be a torch.nn.Module"),
        (["--twin=tests.parity.pairs:squared"], "cannot build the twin"),
    ],
)
def test_a_missing_twin_is_a_short_error(flags, message, capsys):
    assert main(["parity", NETWORK, *FLAGS, *flags]) == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert error.startswith("error: ") and message in error
