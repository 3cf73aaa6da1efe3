"""The twin against Flax, in every ablation's field and with every backbone."""

import jax
import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from dqpfp_jax import CFDNet, DQPFPNet, pytorch
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.backbones import BACKBONES
from dqpfp_jax.models.contract import variable_shapes
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.pytorch.convert import from_state_dict
from dqpfp_jax.pytorch.pairs import Pair, fresh_twin

# Between them they turn off every field and have every backbone, and each gate is once the only one.
NETWORKS = [
    DQPFPNet(dqpw=False, ddm=False, dual_stage=False, freeze_backbone=True),
    DQPFPNet(dpea=False, ddm=False, gate_per_level=False, activation="elu", backbone="resnet50"),
    DQPFPNet(dqpw=False, dpea=False, backbone="dinov2_small"),
    CFDNet(cfd=False, ddg=False, cac=False, rgb_decoder=False, depth_decoder=False, backbone="resnet18"),
]


def test_the_activation_is_the_first_argument():
    with torch.device("meta"):
        assert isinstance(pytorch.DQPFPNet("tanh").ppm.merge.activation, torch.nn.Tanh)


@pytest.mark.slow
@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.parametrize("kind", [DQPFPNet, CFDNet])
def test_each_backbone_has_the_same_variables_and_frozen_ones_on_both_sides(kind, name):
    network = kind(backbone=BACKBONES[name], freeze_backbone=True)
    blanks = jax.tree.map(lambda leaf: np.empty(leaf.shape, np.int8), variable_shapes(network))
    with torch.device("meta"):
        twin = fresh_twin(network).train()
        assert twin(torch.empty(2, 3, 32, 48), torch.empty(2, 1, 32, 48)).logits.shape == (2, 1, 32, 48)
    theirs = {key: tensor.shape for key, tensor in twin.state_dict().items() if "num_batches" not in key}
    assert {key: array.shape for key, array in Pair(network, 64).torch_arrays(blanks).items()} == theirs
    frozen = tuple(f"{path.replace('/', '.')}." for path in network.frozen)
    assert all(each.requires_grad != key.startswith(frozen) for key, each in twin.named_parameters())
    assert all(each.training != f"{key}.".startswith(frozen) for key, each in twin.named_modules())


def test_a_users_flax_backbone_has_no_twin():
    with pytest.raises(InputError, match="twin has no backbone Mine"):
        fresh_twin(CFDNet(backbone=type("Mine", (BACKBONES["resnet18"],), {})))


@pytest.mark.slow
@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: f"{type(network).__name__}-{network.backbone}")
def test_the_twin_gives_flaxs_logits(network):
    torch.manual_seed(0)
    rgb, depth = torch.randn(4, 3, 32, 48), torch.rand(4, 1, 32, 48)
    twin = fresh_twin(network)
    for module in twin.modules():  # so that one pass gives statistics under which every layer counts
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 0.9
            module.train()
    with torch.no_grad():
        twin(rgb, depth)
        expected = twin.eval()(rgb, depth).logits[:, 0].numpy()
    with formulation("plain"):
        variables = from_state_dict(network, twin.state_dict())
        inputs = (each.permute(0, 2, 3, 1).numpy() for each in (rgb, depth))
        logits = jax.jit(network.apply, static_argnames="train")(variables, *inputs, train=False).logits
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4 * np.ptp(expected))
