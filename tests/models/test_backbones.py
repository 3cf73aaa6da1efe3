"""The backbones' contract, and freezing. Everything here is traced, and nothing is compiled."""

import jax
import pytest
from flax import linen as nn
from flax.traverse_util import flatten_dict

from dqpfp_jax import CFDNet, DQPFPNet
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.backbones import Backbone, Checkpoint
from dqpfp_jax.models.backbones.levels import all_levels, level_by_level
from dqpfp_jax.models.backbones.resnet import ResNet18
from dqpfp_jax.models.contract import forward, is_inside, variable_shapes
from dqpfp_jax.models.interface import Execution, Mode
from dqpfp_jax.ops.formulation import formulation

slow = pytest.mark.slow


class Plain(Backbone):
    channels = (6, 8, 10, 12, 14)
    strides = (2, 4, 8, 16, 32)

    @nn.compact
    def __call__(self, x, *, train):
        features = []
        for channels in Plain.channels:
            x = nn.BatchNorm(use_running_average=not train)(nn.Conv(channels, (3, 3), 2)(x))
            features.append(x := nn.Dropout(0.1, deterministic=not train)(nn.relu(x)))
        return features


class Published(Plain):
    checkpoint = Checkpoint("lab/plain", "0" * 64, "Ask the lab.")


def pictures(dtype="float32"):
    return [jax.ShapeDtypeStruct((2, 32, 48, channels), dtype) for channels in (3, 1)]


def trace_training(network, dtype="float32", remat=False):
    """The names of the backward pass's operations, the statistics that move, and the output's shapes."""
    moved = []

    def loss(params, variables, rgb, depth):
        options = {"train": True, "key": jax.random.key(0), "execution": Execution(remat=remat)}
        output, state = forward(network, variables | {"params": params}, rgb, depth, **options)
        old = flatten_dict(variables["batch_stats"])
        moved.extend(path for path, new in flatten_dict(state["batch_stats"]).items() if new is not old[path])
        return sum(each.sum() for each in (output.logits, *output.side_logits)), output

    with formulation("plain"):
        shapes = variable_shapes(network)
        trace = jax.make_jaxpr(jax.grad(loss, has_aux=True), return_shape=True)
        jaxpr, (_, output) = trace(shapes["params"], shapes, *pictures(dtype))
    names = {str(equation.source_info.name_stack) for equation in jaxpr.eqns}
    return [name for name in names if "transpose" in name], moved, output


@pytest.mark.parametrize(
    ("network", "frozen", "learning"),
    [
        (DQPFPNet(backbone=Published, freeze_backbone=True), ("rgb_backbone",), "depth_backbone"),
        pytest.param(DQPFPNet(freeze_backbone=True), ("rgb_backbone",), "depth_backbone", marks=slow),
        pytest.param(
            DQPFPNet(backbone="dinov2_small", freeze_backbone=True),
            ("rgb_backbone/vit",),
            "rgb_backbone/stem_0_0",
            marks=slow,
        ),
        pytest.param(
            CFDNet(backbone="resnet18", freeze_backbone=True, rgb_decoder=False, depth_decoder=False),
            ("rgb_backbone", "depth_backbone"),
            "cfd_0",
            marks=slow,
        ),
    ],
)
def test_a_frozen_backbone_has_no_backward_pass_and_keeps_its_statistics(network, frozen, learning):
    backward, moved, _ = trace_training(network)
    assert network.frozen == frozen == tuple(network.pretrained)
    assert [name for name in backward if any(f"/{module}" in name for module in frozen)] == []
    assert [path for path in moved if is_inside(path, frozen)] == []
    assert any(f"/{learning}" in name for name in backward)
    assert any(is_inside(path, [learning]) for path in moved)


@pytest.mark.parametrize(
    "network",
    [
        CFDNet(backbone=Plain, rgb_decoder=False, depth_decoder=False),
        pytest.param(DQPFPNet(backbone=Plain), marks=slow),
        pytest.param(DQPFPNet(backbone="resnet18"), marks=slow),
        pytest.param(DQPFPNet(backbone="dinov2_small"), marks=slow),
    ],
)
def test_a_backbone_learns_in_bfloat16_with_remat(network):
    backward, moved, output = trace_training(network, "bfloat16", remat=True)
    assert network.frozen == ()
    assert any("/rgb_backbone" in name for name in backward)
    assert any(is_inside(path, ["rgb_backbone"]) for path in moved)
    assert output.logits.shape == (2, 32, 48)


def features_of(backbone, method):
    return jax.eval_shape(lambda x: backbone.init_with_output(jax.random.key(0), x, method=method)[0], pictures()[0])


@pytest.mark.parametrize(
    ("backbone", "is_read"), [(ResNet18(), True), (ResNet18(frozen=True), False), (Plain(), False)]
)
def test_a_level_reads_the_fused_feature_only_where_it_can(backbone, is_read):
    def second_levels(backbone, x):
        level = level_by_level(backbone, x, Mode(train=False))
        first = level(x, 0)
        assert (level(first, 1) is not level(first + 1, 1)) == is_read

    features_of(backbone, second_levels)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"channels": (6, 8, 10, 12, 99)}, r"states 99 channels at stride 32 for level 5, but it gave \[2, 1, 2, 14\]"),
        ({"strides": (2, 4, 8, 16, 16)}, "at stride 16 for level 5"),
        ({"__call__": lambda self, x, *, train: [x]}, "a list of 5 feature maps, but it gave 1"),
        ({"__call__": lambda self, x: [x]}, "takes the keyword train"),
    ],
)
def test_a_backbone_that_is_not_as_it_states_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        features_of(type("Odd", (Plain,), changes)(), lambda backbone, x: all_levels(backbone, x, Mode(train=False)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"backbone": "flax.linen:Dense"}, "must be one of mobilenetv2, resnet18"),
        ({"backbone": nn.Dense}, "a subclass of Backbone"),
        ({"backbone": Backbone}, "must state its channels and strides"),
        ({"backbone": Plain, "freeze_backbone": True}, "Plain has no checkpoint"),
    ],
)
def test_an_unusable_choice_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        variable_shapes(CFDNet(**fields))
