import pathlib

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

pytest.importorskip("torch")

import safetensors.torch
import torch

from dqpfp_jax import DQPFPNet, pytorch, recipes
from dqpfp_jax.cli import main
from dqpfp_jax.config.building import network_of
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.backbones import BACKBONES
from dqpfp_jax.models.networks import variable_shapes
from dqpfp_jax.pytorch.convert import from_state_dict, to_twin
from dqpfp_jax.pytorch.pairs import Pair
from dqpfp_jax.weights import Weights, load_weights, save_weights


def noise_weights(recipe):
    """No two arrays alike, so that a swap cannot pass."""
    network, rng = network_of(recipes.recipe(recipe)), np.random.default_rng(0)
    return Weights(network, jax.tree.map(lambda x: rng.random(x.shape, np.float32), variable_shapes(network)), 64)


def assert_same_bits(variables, expected):
    flat, expected = flatten_dict(variables), flatten_dict(expected)
    assert flat.keys() == expected.keys()
    for key, array in expected.items():
        assert (flat[key].dtype, flat[key].shape, flat[key].tobytes()) == (array.dtype, array.shape, array.tobytes())


def export(weights, to, out, *flags):
    return main(["export", f"--weights={weights}", f"--to={to}", f"--out={out}", *flags])


@pytest.fixture(scope="module")
def weights():
    return noise_weights("dqpfp")


@pytest.fixture
def state(weights):
    return to_twin(weights.network, weights.variables).state_dict()


@pytest.mark.parametrize(
    ("recipe", "constructor"),
    [
        ("dqpfp", "DQPFPNet()"),
        ("activation_elu", "DQPFPNet(activation='elu')"),
        pytest.param("cfd", "CFDNet()", marks=pytest.mark.slow),
    ],
)
def test_there_and_back_returns_the_same_bits(recipe, constructor, tmp_path, capsys):
    weights, state_file = noise_weights(recipe), tmp_path / "new" / "state.pt"
    save_weights(tmp_path / "weights.safetensors", weights)
    assert export(tmp_path, "pytorch", state_file) == 0
    assert f"dqpfp_jax.pytorch.{constructor} at 64 x 64" in capsys.readouterr().out

    twin = eval(constructor, vars(pytorch))
    twin.load_state_dict(torch.load(state_file, weights_only=True), strict=True)
    torch.save(twin.state_dict(), state_file)
    assert export(state_file, "jax", tmp_path / "back", f"--config={recipe}", "--config.image_size=64") == 0
    back = load_weights(tmp_path / "back")
    assert (back.network, back.image_size) == (weights.network, 64)
    assert_same_bits(back.variables, weights.variables)


def test_conversion_copies(weights):
    twin = to_twin(weights.network, weights.variables)
    variables = from_state_dict(weights.network, twin.state_dict())
    for tensor in twin.state_dict().values():
        tensor.zero_()
    assert_same_bits(variables, weights.variables)
    assert all(array.any() for array in jax.tree.leaves(variables))


def prefixed(state, prefix):
    return {prefix + key: tensor for key, tensor in state.items()}


WRAPPINGS = {
    "data parallel": lambda state: prefixed(state, "module."),
    "compiled": lambda state: prefixed(state, "_orig_mod.module."),
    "compiled in part": lambda state: {key.replace("ppm.", "ppm._orig_mod."): each for key, each in state.items()},
    "lightning": lambda state: {"epoch": 3, "state_dict": prefixed(state, "model.")},
    "with an optimiser": lambda state: {"model": state, "optimizer": {"param_groups": [{"lr": 1e-4}]}},
    "without counters": lambda state: {key: each for key, each in state.items() if "tracked" not in key},
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_what_training_scripts_save_is_read(wrapping, weights, state, tmp_path):
    torch.save(WRAPPINGS[wrapping](state), tmp_path / "state.pt")
    assert export(tmp_path / "state.pt", "jax", tmp_path / "back") == 0
    assert_same_bits(load_weights(tmp_path / "back").variables, weights.variables)


@pytest.mark.parametrize(
    ("dtype", "name", "save"),
    [("float16", "state.pth", torch.save), ("bfloat16", "state.safetensors", safetensors.torch.save_file)],
)
def test_half_precision_is_widened(dtype, name, save, weights, tmp_path):
    save(to_twin(weights.network, weights.variables).to(getattr(torch, dtype)).state_dict(), tmp_path / name)
    assert export(tmp_path / name, "jax", tmp_path / "back") == 0
    back = load_weights(tmp_path / "back")
    assert back.image_size == 256
    assert_same_bits(back.variables, jax.tree.map(lambda x: x.astype(dtype).astype("float32"), weights.variables))


def test_missing_extra_and_misshapen_keys_are_named(weights, state):
    state["head.weight"] = state.pop("depth_head.weight")
    state["decoder.logit.weight"] = torch.zeros(2, 16, 3, 3)
    with pytest.raises(InputError) as error:
        from_state_dict(weights.network, state)
    assert str(error.value).splitlines()[1:] == [
        "  missing: depth_head.weight",
        "  extra: head.weight",
        "  misshapen: decoder.logit.weight is (2, 16, 3, 3), not (1, 16, 3, 3)",
    ]
    with pytest.raises(InputError, match=r"missing: batch_stats/"):
        to_twin(weights.network, {"params": weights.variables["params"]})


def test_your_own_backbone_needs_a_twin():
    class MyBackbone(BACKBONES["resnet18"]):
        pass

    with pytest.raises(InputError, match=r"MyBackbone has no built-in PyTorch twin.* twin="):
        Pair(DQPFPNet(backbone=MyBackbone), 64)


def test_a_pickled_object_is_never_built(state, tmp_path, capsys):
    class Marker:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "built",)

    torch.save({"state_dict": state, "extra": Marker()}, tmp_path / "state.pt")
    assert export(tmp_path / "state.pt", "jax", tmp_path / "back") == 1
    assert "objects other than tensors" in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["state.pt"]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: None, "is not a file"),
        (lambda file: file.write_bytes(b""), "is damaged"),
        (lambda file: file.write_text("<html>Not found</html>"), "is damaged"),
        (lambda file: torch.save([torch.zeros(1)], file), "holds no state dict"),
        (lambda file: torch.save({"epoch": 3}, file), "holds no state dict"),
        (lambda file: torch.save({"a": torch.zeros(1), "module.a": torch.ones(1)}, file), "more than one copy"),
        (lambda file: torch.save({"fc.weight": torch.zeros(1)}, file), "does not fit DQPFPNet"),
    ],
)
def test_a_file_that_is_no_state_dict_is_refused(write, message, tmp_path, capsys):
    write(tmp_path / "state.pt")
    assert export(tmp_path / "state.pt", "jax", tmp_path / "back") == 1
    assert message in capsys.readouterr().err


def test_the_input_is_never_written_over(weights, state, tmp_path, capsys):
    files = [tmp_path / "weights.safetensors", tmp_path / "state.pt"]
    save_weights(files[0], weights)
    torch.save(state, files[1])
    (tmp_path / "link").symlink_to(tmp_path)
    before = [file.read_bytes() for file in files]
    assert export(tmp_path, "pytorch", files[0]) == export(files[1], "jax", tmp_path / "link" / "state.pt") == 1
    assert capsys.readouterr().err.count("is an input") == 2
    assert export(files[1], "jax", files[0]) == export(tmp_path, "pytorch", tmp_path / "other.safetensors") == 1
    errors = capsys.readouterr().err
    assert "exists already" in errors and "End it in .pt" in errors
    assert [file.read_bytes() for file in files] == before


def test_terms_and_ancestry_go_to_pytorch_and_come_back(tmp_path):
    starter = load_weights(check_fit=False)
    assert export("starter", "pytorch", tmp_path / "a.pt") == export(tmp_path / "a.pt", "jax", tmp_path / "same") == 0
    same = load_weights(tmp_path / "same", check_fit=False)
    assert (same.training, same.terms, same.credit, same.image_size) == (
        starter.training,
        starter.terms,
        starter.credit,
        224,
    )

    state = torch.load(tmp_path / "a.pt", weights_only=True)
    state["decoder.logit.bias"] += 1
    torch.save(state, tmp_path / "b.pt")
    assert export(tmp_path / "b.pt", "jax", tmp_path / "changed") == 0
    changed = load_weights(tmp_path / "changed", check_fit=False)
    assert (changed.ancestry[0]["weights"], changed.credit) == (starter.digest, starter.credit)
    assert not changed.takes_either_polarity
