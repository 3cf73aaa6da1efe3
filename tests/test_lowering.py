"""The programs that an accelerator would run lower for it, without one."""

import functools
import re

import jax
import numpy as np
import pytest

from dqpfp_jax import recipes
from dqpfp_jax.config.building import network_of
from dqpfp_jax.models.networks import variable_shapes
from dqpfp_jax.models.preprocessing import network_inputs, to_unit
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.predict import predict_logits
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.training.batches import batch_at
from dqpfp_jax.training.loop import step_options
from dqpfp_jax.training.optimiser import initial_moments
from dqpfp_jax.training.step import Progress, TrainState, make_step

ELEMENT_TYPES = {"float32": "f32", "bfloat16": "bf16"}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def assert_lowers(function, arguments, dtype):
    """To stock operations alone, with depthwise convolutions as convolutions, and all convolutions in `dtype`."""
    with formulation("plain"):
        traced = function.trace(*arguments)
        texts = [traced.lower(lowering_platforms=(platform,)).as_text() for platform in ("cuda", "tpu")]
    for text in texts:
        convolutions = re.findall(r"stablehlo\.convolution.*feature_group_count = (\d+).*: \(tensor<[\dx]+(\w+)>", text)
        assert any(groups != "1" for groups, _ in convolutions)
        assert {element for _, element in convolutions} == {ELEMENT_TYPES[dtype]}
        assert not re.findall(r"custom_call @(\w+)", text)
        assert "f64" not in text
    return texts


def inputs_of(config):
    return Scenes("lowering", config.batch_size, config.image_size, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("dqpfp", "bfloat16"), ("dqpfp", "float32"), ("cfd", "float32"), ("cfd", "bfloat16")],
)
def test_the_training_step_on_two_devices(name, dtype):
    config = recipes.override(recipes.recipe(name), {"dtype": dtype})
    network, devices = network_of(config), jax.devices()[:2]
    shapes = variable_shapes(network)
    state = TrainState(
        shapes["params"], {"batch_stats": shapes["batch_stats"]}, {}, jax.eval_shape(initial_moments, shapes["params"])
    )
    batch = batch_at(0, config, inputs_of(config), len(devices))
    progress = Progress(np.uint32(0), np.uint32(0), np.float32(1e-4))
    step = jax.jit(make_step(network, step_options(config), devices))
    for text in assert_lowers(step, (state, batch, progress), dtype):
        assert "stablehlo.all_reduce" in text


@pytest.mark.parametrize("name", ["dqpfp", slow("cfd")])
def test_prediction(name):
    config = recipes.recipe(name)
    network, (rgb, depth, _) = network_of(config), inputs_of(config).take(np.arange(1))
    assert_lowers(predict_logits, (network, variable_shapes(network), rgb, depth), "float32")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dqpfp", "cfd"])
def test_a_forward_pass_in_bfloat16(name):
    config = recipes.recipe(name)
    network, (rgb, depth, _) = network_of(config), inputs_of(config).take(np.arange(1))
    inputs = network_inputs(to_unit(rgb), to_unit(depth), "bfloat16")
    forward = jax.jit(functools.partial(network.apply, train=False))
    assert_lowers(forward, (variable_shapes(network), *inputs), "bfloat16")
