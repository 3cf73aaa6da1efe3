"""Every ablation. No ablation touches a backbone, so those are cut to one block a level.

The networks run uncompiled: each operation is then compiled once for all of them.
"""

import functools

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from dqpfp_jax import recipes
from dqpfp_jax.config.building import network_of
from dqpfp_jax.config.checks import check_config
from dqpfp_jax.losses import total_loss
from dqpfp_jax.models.backbones import mobilenet, resnet
from dqpfp_jax.models.cfdnet import cfd, ddg
from dqpfp_jax.models.networks import variable_shapes
from dqpfp_jax.ops.formulation import formulation

DDMS = {"dqpw/ddm", "dpea/ddm", "dpea/rgb_projection"}
# The modules that an ablation lacks or reshapes, and whether its logits stay the full model's.
EXPECTED = {
    "no_dqpw": ({"dqpw"}, False),
    "no_dpea": ({"dpea"}, False),
    "no_dqpfp": ({"dqpw", "dpea"}, False),
    "no_ddm": (DDMS, False),
    "baseline": (DDMS, False),
    "baseline_ddm": (set(), False),
    "baseline_ddm_rrelu": (set(), True),
    "one_gate": ({"dqpw/output", "dpea/output"}, False),
    **{f"loss_{name}": (set(), True) for name in ("bce", "mse", "hinge")},
    **{f"activation_{name}": (set(), False) for name in ("relu", "sigmoid", "tanh", "elu")},
    "single_stage": ({"decoder/head_0"}, False),
    "no_cfd": ({"cfd_0", "cfd_1", "cfd_2", "fusion_stream/encode_"}, False),
    "no_ddg": ({"/guide_", "/merge"}, False),
    "no_cac": ({"/cac"}, False),
    "no_rgb_decoder": ({"rgb_stream"}, True),
    "no_depth_decoder": ({"depth_stream"}, True),
    "no_side_decoders": ({"rgb_stream", "depth_stream"}, True),
}


@pytest.fixture(scope="module")
def run():
    """A recipe's output, loss and gradients, on the same weights wherever two recipes share a layer."""
    rng = np.random.default_rng(0)
    rgb, depth, mask = (rng.random(shape, np.float32) for shape in [(3, 32, 32, 3), (3, 32, 32, 1), (3, 32, 32)])

    @functools.cache
    def variable(path, shape):
        return rng.uniform(-0.3, 0.3, shape).astype(np.float32) + (path[-1] in ("scale", "var"))

    @functools.cache
    def run(name):
        config = recipes.recipe(name)
        check_config(config)
        network = network_of(config)
        shapes = flatten_dict(variable_shapes(network))
        variables = unflatten_dict({path: variable(path, leaf.shape) for path, leaf in shapes.items()})

        def loss_of(params):
            output, _ = network.apply(
                variables | {"params": params},
                rgb,
                depth,
                train=True,
                rngs={"rrelu": jax.random.key(0)},
                mutable="batch_stats",
            )
            return total_loss(output, mask, loss=config.loss, side_loss=config.side_loss), output

        (loss, output), gradients = jax.value_and_grad(loss_of, has_aux=True)(variables["params"])
        return output, float(loss), flatten_dict(jax.device_get(gradients), sep="/")

    small = tuple(mobilenet.Stage(2, 16, 1, stride) for stride in (2, 2, 2, 2, 1))
    with pytest.MonkeyPatch.context() as patch, formulation("plain"):
        patch.setattr(mobilenet, "DEPTH_LEVELS", small)
        patch.setattr(mobilenet, "RGB_LEVELS", [(small[-1],), *((stage,) for stage in small[1:])])
        patch.setattr(mobilenet.MobileNetV2, "channels", (16,) * 5)
        patch.setattr(resnet.ResNet50, "blocks", (1,) * 4)
        patch.setattr(resnet.ResNet50, "channels", (64,) * 5)
        patch.setattr(cfd, "WIDTH", 16)
        patch.setattr(ddg, "WIDTH", 16)
        jax.clear_caches()  # or the whole networks' traces would stand in for these, and these for theirs
        yield run
    jax.clear_caches()


def test_every_ablation_is_described_here():
    assert EXPECTED.keys() == recipes.ABLATIONS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_an_ablation_differs_as_its_name_says_and_can_learn(run, name):
    output, loss, gradients = run(name)
    full_output, full_loss, full_gradients = run(recipes.ABLATIONS[name][0])
    modules, same_logits = EXPECTED[name]

    changed = [
        key for key, full in full_gradients.items() if key not in gradients or gradients[key].shape != full.shape
    ]
    assert [key for key in changed if not any(module in key for module in modules)] == []
    assert all(any(module in key for key in changed) for module in modules)
    assert np.array_equal(output.logits, full_output.logits) == same_logits
    assert np.isfinite(loss) and loss != full_loss
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())


@pytest.mark.slow
def test_only_table_3_repeats_a_model(run):
    losses = {run(name)[1] for name in EXPECTED}
    assert run("baseline_ddm_rrelu")[1] == run("loss_bce")[1]
    assert len(losses) == len(EXPECTED) - 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "gates"),
    [
        ("dqpfp", {"alpha": 5, "beta": 5}),
        ("one_gate", {"alpha": 1, "beta": 1}),
        ("no_dqpw", {"beta": 5}),
        ("no_dqpfp", {}),
    ],
)
def test_gates(run, name, gates):
    found = run(name)[0].gates
    assert {gate: values.shape[-1] for gate, values in found.items()} == gates
    assert all(values.min() >= 0 and values.max() <= 1 for values in found.values())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "terms"), [("cfd", 12), ("no_rgb_decoder", 8), ("no_side_decoders", 4)])
def test_cfdnets_loss_terms_reach_every_kernel(run, name, terms):
    output, _, gradients = run(name)
    assert 1 + len(output.side_logits) == terms
    assert [key for key, gradient in gradients.items() if key.endswith("kernel") and not gradient.any()] == []
