import subprocess
import sys

import jax
import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from dqpfp_jax import losses
from dqpfp_jax.models import layers
from dqpfp_jax.pytorch import layers as twin_layers
from dqpfp_jax.pytorch import losses as twin_losses
from dqpfp_jax.pytorch.pairs import Pair, fresh_twin


@pytest.mark.parametrize("name", losses.LOSSES)
def test_each_loss_and_its_gradient_agree_on_soft_empty_and_full_masks(name):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (3, 40, 56))
    masks = np.stack([rng.normal(0.5, 1, (40, 56)).clip(0, 1), np.zeros((40, 56)), np.ones((40, 56))])
    with jax.enable_x64():
        loss, gradient = jax.jit(jax.value_and_grad(losses.LOSSES[name]))(logits, masks)
    twin_logits = torch.tensor(logits, requires_grad=True)
    twin_loss = twin_losses.LOSSES[name](twin_logits[:, None], torch.tensor(masks)[:, None])
    twin_loss.backward()
    assert float(loss) == pytest.approx(twin_loss.item(), rel=1e-12)
    np.testing.assert_allclose(gradient, twin_logits.grad.numpy(), rtol=0, atol=1e-15)


@pytest.mark.parametrize("name", layers.ACTIVATIONS)
def test_each_activation_agrees(name):
    x = np.linspace(-8, 8, 33, dtype=np.float32).reshape(1, 1, 1, -1)
    expected = twin_layers.ACTIVATIONS[name]().eval()(torch.tensor(x)).numpy()
    np.testing.assert_allclose(layers.ACTIVATIONS[name](x), expected, atol=1e-6)


def test_both_sides_start_from_the_same_distribution(fresh):
    """Copied weights cannot show this."""
    network, variables = fresh("dqpfp")
    torch.manual_seed(0)
    theirs = fresh_twin(network).state_dict()
    for key, ours in Pair(network, 64).torch_arrays(variables).items():
        if ".bn." in key:
            np.testing.assert_array_equal(ours, theirs[key].numpy())
        elif ours.size >= 256:
            standard_error = (0.4 / ours.size) ** 0.5  # of the ratio of two uniform samples' deviations
            assert ours.std() == pytest.approx(theirs[key].std().item(), rel=5 * standard_error), key
            assert np.abs(ours).max() == pytest.approx(theirs[key].abs().max().item(), rel=0.05), key


def test_the_twin_trains_on_any_shape_without_loading_jax():
    script = """
import sys, torch
from dqpfp_jax.pytorch import CFDNet
from dqpfp_jax.pytorch import DQPFPNet
from dqpfp_jax.pytorch import losses
torch.manual_seed(0)
for twin, sides in ((DQPFPNet(), 1), (CFDNet(), 11)):
    output = twin(torch.randn(2, 3, 32, 48), torch.rand(2, 1, 32, 48))
    assert [each.shape for each in (output.logits, *output.side_logits)] == [(2, 1, 32, 48)] * (1 + sides)
    losses.total_loss(output, torch.rand(2, 1, 32, 48), "ppai", "bce").backward()
    assert all(parameter.grad.isfinite().all() for parameter in twin.parameters())
assert not {"jax", "flax", "torchvision"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
