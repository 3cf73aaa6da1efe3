"""What both networks are built from. Tensors are NCHW."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

Activation = Callable[[], nn.Module]

ACTIVATIONS: dict[str, Activation] = {
    "rrelu": nn.RReLU,
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "hard_swish": nn.Hardswish,
    "identity": nn.Identity,
}


class Saliency(NamedTuple):
    logits: Tensor
    side_logits: tuple[Tensor, ...] = ()  # in training only


class ConvBN(nn.Sequential):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        activation: Activation = nn.Identity,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, groups, bias=False)
        self.bn = nn.BatchNorm2d(outputs)
        self.activation = activation()


def resize(x: Tensor, like: Tensor) -> Tensor:
    return x if x.shape[2:] == like.shape[2:] else F.interpolate(x, like.shape[2:], mode="bilinear")


def global_mean(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True)
