"""The losses, on logits and masks of shape (N, 1, H, W)."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

from dqpfp_jax.pytorch.layers import Saliency

PIXELS = (2, 3)


def _iou(logits: Tensor, mask: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    probability = logits.sigmoid()
    intersection, total = (weight * probability * mask).sum(PIXELS), (weight * (probability + mask)).sum(PIXELS)
    return (1 - (intersection + 1) / (total - intersection + 1)).mean()


def ppai(logits: Tensor, mask: Tensor) -> Tensor:
    """Eqs. 14 to 17."""
    # The 31 x 31 mean, one axis at a time.
    surroundings = F.avg_pool2d(F.avg_pool2d(mask, (31, 1), 1, (15, 0)), (1, 31), 1, (0, 15))
    weight = 1 + 5 * (surroundings - mask).abs()
    bce = F.binary_cross_entropy_with_logits(logits, mask, weight, reduction="none")
    return (bce.sum(PIXELS) / weight.sum(PIXELS)).mean() + _iou(logits, mask, weight)


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "ppai": ppai,
    "bce": F.binary_cross_entropy_with_logits,
    "bce_iou": lambda logits, mask: F.binary_cross_entropy_with_logits(logits, mask) + _iou(logits, mask),
    "mse": lambda logits, mask: F.mse_loss(logits.sigmoid(), mask),
    "hinge": lambda logits, mask: F.relu(1 - logits.where(mask > 0.5, -logits)).mean(),
}


def total_loss(output: Saliency, mask: Tensor, loss: str, side_loss: str) -> Tensor:
    return sum((LOSSES[side_loss](side, mask) for side in output.side_logits), start=LOSSES[loss](output.logits, mask))
