"""The two full networks."""

import flax
import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from dqpfp_jax import CFDNet, DQPFPNet
from dqpfp_jax.losses import total_loss
from dqpfp_jax.models.dqpfpnet.dqpfp import alignment
from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.layers import BatchNorm
from dqpfp_jax.models.networks import random_variables, variable_shapes

COUNTS = {
    DQPFPNet: {
        "rgb_backbone": 1_811_712,  # MobileNetV2 without its last convolution and classifier
        "depth_backbone": 232_690,  # DFM-Net's
        "dqpw": 6_794,
        "dpea": 235_570,
        "ppm": 123_584,
        "decoder": 19_097,
        "depth_head": 321,
    },
    CFDNet: {
        "rgb_backbone": 23_508_032,  # ResNet-50 without its classifier
        "depth_backbone": 23_508_032,
        "cfd_0": 2_366_992,
        "cfd_1": 4_726_288,
        "cfd_2": 9_444_880,
        "fusion_stream": 5_840_388,
        "rgb_stream": 12_328_452,
        "depth_stream": 12_328_452,
    },
}


def inputs(batch, height, width, dtype="float32"):
    return [jax.ShapeDtypeStruct((batch, height, width, channels), dtype) for channels in (3, 1)]


@pytest.mark.parametrize("network", COUNTS)
def test_parameter_counts(network):
    params = variable_shapes(network())["params"]
    assert {name: sum(leaf.size for leaf in jax.tree.leaves(part)) for name, part in params.items()} == COUNTS[network]


@pytest.mark.parametrize(("network", "sides"), [(DQPFPNet(), 1), pytest.param(CFDNet(), 11, marks=pytest.mark.slow)])
def test_bfloat16_inputs_give_float32_logits_and_statistics_at_their_size(network, sides):
    def apply(variables, rgb, depth):
        return network.apply(
            variables, rgb, depth, train=True, rngs={"rrelu": jax.random.key(0)}, mutable="batch_stats"
        )

    output, statistics = jax.eval_shape(apply, variable_shapes(network), *inputs(2, 48, 80, "bfloat16"))
    maps = [(logits.shape, logits.dtype) for logits in (output.logits, *output.side_logits)]
    assert maps == [((2, 48, 80), np.float32)] * (1 + sides)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(statistics)} == {"float32"}


def test_prediction_needs_only_cfdnets_fusion_decoder():
    variables = variable_shapes(CFDNet())
    for collection in variables.values():
        del collection["rgb_stream"], collection["depth_stream"]
    output = jax.eval_shape(lambda *args: CFDNet().apply(*args, train=False), variables, *inputs(1, 32, 32))
    assert output.logits.shape == (1, 32, 32)
    with pytest.raises(flax.errors.ScopeParamNotFoundError):
        jax.eval_shape(
            lambda *args: CFDNet().apply(*args, train=True, mutable="batch_stats"), variables, *inputs(2, 32, 32)
        )


@pytest.mark.slow
def test_every_kernel_of_dqpfpnet_gets_a_gradient():
    rng = np.random.default_rng(0)
    rgb, depth, mask = (rng.random(shape, np.float32) for shape in [(4, 32, 32, 3), (4, 32, 32, 1), (4, 32, 32)])

    def loss(variables):
        rngs = {"rrelu": jax.random.key(0)}
        output, _ = DQPFPNet().apply(variables, rgb, depth, train=True, rngs=rngs, mutable="batch_stats")
        return total_loss(output, mask, loss="ppai", side_loss="bce")

    gradients = flatten_dict(jax.jit(jax.grad(loss))(random_variables(DQPFPNet(), seed=0))["params"])
    norms = {path: np.linalg.norm(gradient) for path, gradient in gradients.items() if path[-1] == "kernel"}
    assert len(norms) > 100
    assert [path for path, norm in norms.items() if not 1e-7 < norm < np.inf] == []


def test_rrelu_never_borrows_another_key():
    def apply(*args):
        return DQPFPNet().apply(*args, train=True, rngs={"params": jax.random.key(0)}, mutable="batch_stats")

    with pytest.raises(ValueError, match="RReLU needs a key"):
        jax.eval_shape(apply, variable_shapes(DQPFPNet()), *inputs(2, 32, 32))


def test_statistics_of_one_picture_are_refused():
    x = np.ones((1, 4, 4, 2), np.float32)
    variables = BatchNorm().init(jax.random.key(0), x, Mode(train=False))
    with pytest.raises(ValueError, match="two pictures"):
        BatchNorm().apply(variables, x, Mode(train=True), mutable="batch_stats")


def test_alignment_is_bounded_where_the_papers_denominator_is_zero():
    x = np.ones((1, 2, 2, 1), np.float32)
    np.testing.assert_allclose(alignment(x, -x), -0.5, rtol=1e-5)
