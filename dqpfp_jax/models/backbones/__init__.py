"""The networks that turn a picture into features at five levels."""

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.backbones.contract import IMAGENET_TERMS, LEVELS, Backbone, Checkpoint
from dqpfp_jax.models.backbones.dinov2 import DINOv2Small
from dqpfp_jax.models.backbones.mobilenet import MobileNetV2
from dqpfp_jax.models.backbones.resnet import ResNet18, ResNet50

__all__ = ["BACKBONES", "IMAGENET_TERMS", "Backbone", "Checkpoint", "backbone_class"]

BACKBONES: dict[str, type[Backbone]] = {
    "mobilenetv2": MobileNetV2,
    "resnet18": ResNet18,
    "resnet50": ResNet50,
    "dinov2_small": DINOv2Small,
}


def backbone_class(given: str | type[Backbone]) -> type[Backbone]:
    """A name is only ever looked up, because it may come from a weights file."""
    kind = BACKBONES.get(given) if isinstance(given, str) else given
    if not (isinstance(kind, type) and issubclass(kind, Backbone)):
        label = repr(given) if isinstance(given, str | type) else f"an instance of {type(given).__name__}"
        raise InputError(f"The backbone must be one of {', '.join(BACKBONES)}, or a subclass of Backbone, not {label}.")
    for stated in (kind.channels, kind.strides):
        if not isinstance(stated, tuple | list) or [type(each) for each in stated] != [int] * LEVELS:
            raise InputError(f"{kind.__name__} must state its channels and strides, as {LEVELS} whole numbers each.")
    if not isinstance(kind.checkpoint, Checkpoint | None):
        raise InputError(f"{kind.__name__}'s checkpoint must be a Checkpoint, or None.")
    return kind
