"""A frozen backbone through a whole run. A tiny one stands in, with a checkpoint of its own in place of the hub's."""

from typing import ClassVar

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import linen as nn

from dqpfp_jax import recipes, train
from dqpfp_jax.config.building import network_of
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.backbones import Backbone, Checkpoint
from dqpfp_jax.models.contract import variable_shapes
from dqpfp_jax.runtime.files import sha256
from dqpfp_jax.weights import Weights, imagenet, load_weights, save_weights

PUBLISHED = {"weight": np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3, 1, 1), "bias": np.ones(4, np.float32)}
CONTENT = safetensors.numpy.save({f"first.{name}": array for name, array in PUBLISHED.items()})


class Pyramid(Backbone):
    channels, strides = (4,) * 5, (2, 4, 8, 16, 16)
    checkpoint = Checkpoint("lab/pyramid", sha256(CONTENT), "Ask the lab first.")

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.Conv(4, (1, 1), name="first")(x)
        return [x[:, ::stride, ::stride] for stride in self.strides]


class OnPyramid(nn.Module):
    pretrained: ClassVar = Pyramid.checkpoint_at("backbone")
    frozen: ClassVar = ("backbone",)

    @nn.compact
    def __call__(self, rgb, depth, *, train):
        finest = Pyramid(name="backbone")(rgb, train=False)[0]
        return nn.Dense(1, name="head")(finest.repeat(2, 1).repeat(2, 2))[..., 0]


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    (tmp_path / "published").write_bytes(CONTENT)
    monkeypatch.setattr(imagenet, "_download", lambda _: str(tmp_path / "published"))


def stored_names(file):
    return set(safetensors.numpy.load_file(file))


def test_it_stays_as_published_and_is_stored_only_if_it_does_not(config, tmp_path):
    recipes.override(recipes.with_network(config, OnPyramid), {"optimiser.weight_decay": 0.1, "optimiser.average": 0.5})
    train(config, tmp_path / "run")
    assert stored_names(tmp_path / "run/weights.safetensors") == {"params/head/kernel", "params/head/bias"}
    state = safetensors.numpy.load_file(tmp_path / "run/checkpoints/12/default/state.safetensors")
    np.testing.assert_array_equal(state["state/frozen/params/backbone/first/bias"], PUBLISHED["bias"])
    assert {array.size for name, array in state.items() if name.endswith("/mu")} == {5}

    weights = load_weights(tmp_path / "run", network=OnPyramid)
    first = weights.variables["params"]["backbone"]["first"]
    np.testing.assert_array_equal(first["kernel"][0, 0].T, PUBLISHED["weight"][..., 0, 0])
    assert "Ask the lab first." in weights.terms
    first["bias"] = first["bias"] + 1
    save_weights(tmp_path / "changed", weights)
    assert "params/backbone/first/bias" in stored_names(tmp_path / "changed")


def test_a_users_backbone_is_named_in_the_config_and_again_to_open_its_weights(tmp_path):
    network = network_of(recipes.override(recipes.dqpfp(), {"model.backbone": f"{__name__}:Pyramid"}))
    assert network.backbone is Pyramid
    variables = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), variable_shapes(network))
    save_weights(tmp_path / "weights", Weights(network, variables, 64))
    with pytest.raises(InputError, match=r"needs the class '.*:Pyramid'"):
        load_weights(tmp_path / "weights")
    assert load_weights(tmp_path / "weights", network=Pyramid).network == network
