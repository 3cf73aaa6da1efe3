"""The losses. Each takes [N, H, W] logits and masks in 0..1, and gives the mean over pictures."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dqpfp_jax.models.interface import Output

# The paper leaves these open. They are F3Net's, where the loss comes from.
PPAI_GAMMA = 5
PPAI_WINDOW = 31


def _box_mean(masks: Array) -> Array:
    """The mean over a square around each pixel, zero padding counted, as one banded matrix on each side."""
    rows, columns = (
        (np.abs(np.arange(length)[:, None] - np.arange(length)) <= PPAI_WINDOW // 2).astype(masks.dtype)
        for length in masks.shape[1:]
    )
    return jnp.einsum("ih,nhw,wj->nij", rows, masks, columns, precision="highest") / PPAI_WINDOW**2


def _weighted_bce_iou(logits: Array, masks: Array, weights: Array) -> Array:
    def weighted_sum(x: Array | float) -> Array:
        return (weights * x).sum((1, 2))

    probabilities = jax.nn.sigmoid(logits)
    cross_entropy = weighted_sum(optax.sigmoid_binary_cross_entropy(logits, masks)) / weighted_sum(1)  # Eq. 14
    intersection = weighted_sum(probabilities * masks)
    union = weighted_sum(probabilities + masks) - intersection
    return (cross_entropy + 1 - (intersection + 1) / (union + 1)).mean()  # Eqs. 16 and 17; the 1s save an empty mask


def ppai(logits: Array, masks: Array) -> Array:
    """Pixel position adaptive importance: BCE + IoU that weigh a pixel by how it differs from its surroundings."""
    return _weighted_bce_iou(logits, masks, 1 + PPAI_GAMMA * jnp.abs(_box_mean(masks) - masks))  # Eq. 15


def bce_iou(logits: Array, masks: Array) -> Array:
    return _weighted_bce_iou(logits, masks, jnp.ones_like(masks))


def bce(logits: Array, masks: Array) -> Array:
    return optax.sigmoid_binary_cross_entropy(logits, masks).mean()


def mse(logits: Array, masks: Array) -> Array:
    return jnp.square(jax.nn.sigmoid(logits) - masks).mean()


def hinge(logits: Array, masks: Array) -> Array:
    return optax.hinge_loss(logits, jnp.where(masks > 0.5, 1, -1)).mean()


LOSSES: dict[str, Callable[[Array, Array], Array]] = {loss.__name__: loss for loss in (ppai, bce_iou, bce, mse, hinge)}


def total_loss(output: Output, masks: Array, *, loss: str, side_loss: str) -> Array:
    """Eq. 18: the map's loss plus that of each side output."""
    return LOSSES[loss](output.logits, masks) + sum(LOSSES[side_loss](side, masks) for side in output.side_logits)
