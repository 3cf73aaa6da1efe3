import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special
from sklearn import metrics

from dqpfp_jax.losses import LOSSES, hinge, mse, ppai


def example(seed):
    rng = np.random.default_rng(seed)
    mask = np.zeros((1, 40, 52), np.float32)
    mask[0, rng.integers(15) : 30, rng.integers(20) : 41] = 1
    return rng.normal(0, 3, mask.shape).astype(np.float32), mask


@given(st.integers(0, 10_000))
def test_ppai_follows_its_equations(seed):
    logits, mask = example(seed)
    p, truth = special.expit(logits.astype(float)).ravel(), mask.ravel()
    weights = 1 + 5 * np.abs(ndimage.uniform_filter(mask[0], 31, mode="constant") - mask[0]).ravel()
    iou = (weights @ (p * truth) + 1) / (weights @ (p + truth - p * truth) + 1)
    assert ppai(logits, mask) == pytest.approx(metrics.log_loss(truth, p, sample_weight=weights) + 1 - iou, rel=1e-5)


def test_the_ablations_losses_are_scikit_learns():
    logits, mask = example(0)
    assert hinge(logits, mask) == pytest.approx(metrics.hinge_loss(mask.ravel(), logits.ravel()), rel=1e-5)
    assert mse(logits, mask) == pytest.approx(metrics.mean_squared_error(mask[0], special.expit(logits[0])), rel=1e-5)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("fill", [0, 1])
def test_empty_and_full_masks_with_extreme_logits(name, fill):
    mask = np.full((2, 8, 8), fill, np.float32)
    right, wrong = (jax.value_and_grad(LOSSES[name])(sign * 200 * (2 * mask - 1), mask) for sign in (1, -1))
    assert right[0] == pytest.approx(0, abs=1e-6)
    assert 0.9 < wrong[0] < np.inf
    assert np.isfinite([right[1], wrong[1]]).all()
