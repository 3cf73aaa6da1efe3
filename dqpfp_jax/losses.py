"""The losses. Each takes [N, H, W] logits and masks in 0..1, and gives the mean over pictures."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.interface import Output
from dqpfp_jax.runtime.importing import brief_errors, name_of

Loss = Callable[[Array, Array], Array]

# The paper leaves these open. They are F3Net's, where the loss comes from.
PPAI_GAMMA = 5
PPAI_WINDOW = 31
GATE_MARGIN = 1e-3  # In bfloat16 a sigmoid reaches 1.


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


LOSSES: dict[str, Loss] = {loss.__name__: loss for loss in (ppai, bce_iou, bce, mse, hinge)}


def total_loss(output: Output, masks: Array, *, loss: str | Loss, side_loss: str | Loss) -> Array:
    """Eq. 18: the map's loss plus that of each side output."""
    return jnp.add(*loss_terms(output, masks, loss=loss, side_loss=side_loss))


def loss_terms(output: Output, masks: Array, *, loss: str | Loss, side_loss: str | Loss) -> tuple[Array, Array]:
    """The map's loss, and the sum of the side outputs'."""
    of_map, of_side = (LOSSES[each] if isinstance(each, str) else each for each in (loss, side_loss))
    map_loss = of_map(output.logits, masks)
    return map_loss, jnp.asarray(sum(of_side(side, masks) for side in output.side_logits), map_loss.dtype)


def gate_loss(alpha: Array, depth_quality: Array) -> Array:
    """Teaches the gate [N, ...] to follow the known quality [N] of degraded depth. The map's loss alone does not."""
    alpha = alpha.astype(depth_quality.dtype).reshape(len(alpha), -1).clip(0, 1) * (1 - 2 * GATE_MARGIN) + GATE_MARGIN
    return optax.sigmoid_binary_cross_entropy(jax.scipy.special.logit(alpha), depth_quality[:, None]).mean()


def require_loss(loss: Loss, shape: tuple[int, int, int]) -> None:
    """Refuses a function that does not take logits and masks to one number with a gradient."""
    maps = jax.ShapeDtypeStruct(shape, np.float32)
    with brief_errors(f"the loss {name_of(loss)} cannot be called as (logits, masks) on {list(shape)} arrays"):
        value = jax.eval_shape(loss, maps, maps)
        if getattr(value, "shape", None) != () or not jnp.issubdtype(value.dtype, jnp.floating):
            found = f"{value.dtype} {list(value.shape)}" if hasattr(value, "shape") else f"a {type(value).__name__}"
            raise InputError(f"the loss {name_of(loss)} must return one float, such as a mean, not {found}")
        jax.eval_shape(jax.grad(loss), maps, maps)
