"""A pass through the twin that keeps each module's output, with JAX's RReLU slopes and dropout off."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from dqpfp_jax.models.layers import layer_seed
from dqpfp_jax.ops.noise import uniform
from dqpfp_jax.pytorch.layers import ConvBN, Saliency
from dqpfp_jax.pytorch.pairs import call_twin
from dqpfp_jax.weights.torch_layout import linen_path

DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout)


def record_twin(
    twin: nn.Module, inputs: tuple[np.ndarray, np.ndarray], seed: Any = None, biased: Collection[str] = ()
) -> tuple[Saliency, dict[str, np.ndarray]]:
    """Takes NHWC. Gives the output and every module's, in the order that they finish.

    With a seed, each RReLU takes JAX's slopes. The BatchNorms named in `biased` keep the variance that Flax's does.
    """
    outputs: dict[str, np.ndarray] = {}

    def keep(name: str, module: nn.Module, _inputs: Any, output: Any) -> None:
        output = output[0] if isinstance(module, nn.MultiheadAttention) else output
        if isinstance(output, Tensor):
            outputs.pop(name, None)
            outputs[name] = output.detach().numpy().copy()  # a later activation may work in place

    with contextlib.ExitStack() as hooks:
        for name, module in twin.named_modules():
            if seed is not None and isinstance(module, nn.RReLU):
                own_seed = layer_seed(seed, _noise_path(twin, name))
                hooks.enter_context(module.register_forward_hook(functools.partial(_redo_rrelu, own_seed)))
            if name in biased and module.training:
                hooks.enter_context(_biased_variance(module))
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
            hooks.enter_context(module.register_forward_hook(functools.partial(keep, name)))
        with _WithoutDropout():
            output = call_twin(twin, *(torch.from_numpy(each).permute(0, 3, 1, 2).contiguous() for each in inputs))
    return output, outputs


class _WithoutDropout(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in DROPOUTS:
            return args[0]
        if func is F.scaled_dot_product_attention:
            return func(*args[:4], 0.0, *args[5:], **kwargs) if args[4:] else func(*args, **kwargs | {"dropout_p": 0.0})
        return func(*args, **kwargs)


@contextlib.contextmanager
def _biased_variance(batch_norm: Any) -> Iterator[None]:
    """PyTorch adds momentum * variance * n / (n - 1), which is momentum * variance / (n - 1) more than Flax does."""

    def correct(_module: nn.Module, inputs: tuple[Tensor], _output: Tensor) -> None:
        values = inputs[0].detach().transpose(0, 1).flatten(1)
        batch_norm.running_var.data -= (batch_norm.momentum or 0) * values.var(1, correction=0) / (values.shape[1] - 1)

    with batch_norm.register_forward_hook(correct):
        yield


def _noise_path(twin: nn.Module, rrelu_name: str) -> tuple[str, ...]:
    """The Linen module that applies this RReLU."""
    owner = rrelu_name.rpartition(".")[0]
    return linen_path(f"{owner}.bn" if isinstance(twin.get_submodule(owner), ConvBN) else owner)


def _redo_rrelu(seed: Any, module: nn.RReLU, inputs: tuple[Tensor], _output: Tensor) -> Tensor:
    x = inputs[0]
    batch, channels, height, width = x.shape
    slopes = torch.tensor(np.asarray(uniform(seed, (batch, height, width, channels), module.lower, module.upper)))
    return x.where(x > 0, x * slopes.permute(0, 3, 1, 2))
