"""The twin's training loss: built-in losses by their names, and a twin for each of the user's own."""

import functools
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict
from torch import Tensor

from dqpfp_jax.config.building import loss_of
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.losses import LOSSES
from dqpfp_jax.pytorch import losses as twin_losses
from dqpfp_jax.pytorch.layers import Saliency
from dqpfp_jax.runtime.importing import brief_errors, import_object, name_of

TwinLoss = Callable[[Tensor, Tensor], Tensor]
OwnTwinLoss = TwinLoss | str | None  # of [N, H, W] logits and masks, or `module:function`


def total_twin_loss(
    config: ConfigDict, twin_loss: OwnTwinLoss, twin_side_loss: OwnTwinLoss
) -> Callable[[Saliency, Tensor], Tensor]:
    if loss_of(config.side_loss) is loss_of(config.loss):
        twin_side_loss = twin_side_loss or twin_loss
    of_map = _twin_of(config.loss, twin_loss, "twin_loss")
    of_side = _twin_of(config.side_loss, twin_side_loss, "twin_side_loss")

    def total(output: Saliency, mask: Tensor) -> Tensor:
        return of_map(output.logits, mask) + config.side_weight * sum(
            of_side(side, mask) for side in output.side_logits
        )

    return total


def _twin_of(given: Any, own: OwnTwinLoss, option: str) -> TwinLoss:
    if own is not None:
        return functools.partial(_call_own, import_object(own) if isinstance(own, str) else own)
    if (loss := loss_of(given)) not in LOSSES.values():
        raise InputError(
            f"the loss {name_of(loss)} has no built-in PyTorch twin. Name one"
            f" with {setting(option, 'MODULE:FUNCTION')}."
        )
    return twin_losses.LOSSES[loss.__name__]


def _call_own(loss: TwinLoss, logits: Tensor, mask: Tensor) -> Tensor:
    with brief_errors("the twin's loss cannot be called as (logits, masks) on [N, H, W] tensors"):
        value = loss(logits.squeeze(1), mask.squeeze(1))
    if not isinstance(value, Tensor) or value.ndim or not value.requires_grad:
        raise InputError("the twin's loss must return one number with a gradient, such as a mean")
    return value
