"""How a network gets a backbone's levels, whoever wrote the backbone."""

import inspect
from collections.abc import Callable
from typing import Any

from jax import Array, lax

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.backbones.contract import LEVELS, Backbone
from dqpfp_jax.models.interface import Mode


def all_levels(backbone: Backbone, picture: Array, mode: Mode) -> list[Array]:
    name, checkpoint = type(backbone).__name__, backbone.checkpoint
    if backbone.frozen and not checkpoint:
        raise InputError(f"{name} has no checkpoint, so freeze_backbone would keep its random weights.")
    is_fixed = backbone.frozen and checkpoint is not None and not checkpoint.module
    features = _call(backbone, "__call__", Mode(False) if is_fixed else mode, picture)
    if not isinstance(features, list | tuple) or len(features) != LEVELS:
        found = len(features) if isinstance(features, list | tuple) else "something else"
        raise InputError(f"{name} must give a list of {LEVELS} feature maps, but it gave {found}.")
    features = [_as_stated(backbone, index, feature, picture) for index, feature in enumerate(features)]
    return lax.stop_gradient(features) if is_fixed else features


def level_by_level(backbone: Backbone, picture: Array, mode: Mode) -> Callable[[Array, int], Array]:
    """A function from a level's input and index to its feature.

    A backbone that cannot run a level at a time sees the picture alone. So does a frozen one, or the gradient of what
    was added to its input would have to pass back through it.
    """
    if callable(getattr(backbone, "level", None)) and not backbone.frozen:
        return lambda x, index: _as_stated(backbone, index, _call(backbone, "level", mode, x, index), picture)
    features = all_levels(backbone, picture, mode)
    return lambda _, index: features[index]


def _call(backbone: Backbone, method: str, mode: Mode, *inputs: Any) -> Any:
    parameters = inspect.signature(getattr(backbone, method)).parameters if hasattr(backbone, method) else {}
    if "train" not in parameters:
        raise InputError(f"{type(backbone).__name__} needs a method {method} that takes the keyword train.")
    options = {"execution": mode.execution} if "execution" in parameters else {}
    return getattr(backbone, method)(*inputs, train=mode.train, **options)


def _as_stated(backbone: Backbone, index: int, feature: Any, picture: Array) -> Array:
    """Checked, and in the picture's dtype, since Flax's own layers widen bfloat16."""
    channels, stride = backbone.channels[index], backbone.strides[index]
    batch, height, width, _ = picture.shape
    shape: tuple[int, ...] = getattr(feature, "shape", ())
    if (
        len(shape) != 4
        or (shape[0], shape[3]) != (batch, channels)
        or max(abs(shape[1] * stride - height), abs(shape[2] * stride - width)) >= stride
    ):
        raise InputError(
            f"{type(backbone).__name__} states {channels} channels at stride {stride} for level {index + 1}, but it"
            f" gave {list(shape) or type(feature).__name__} for pictures of {list(picture.shape)}."
        )
    return feature.astype(picture.dtype)
