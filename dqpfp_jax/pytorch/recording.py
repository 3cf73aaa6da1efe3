"""A pass through either side that keeps each module's output, in NHWC and under the twin's name for it."""

import contextlib
import functools
from typing import Any

import numpy as np
import torch
from flax.traverse_util import flatten_dict
from jax import Array
from torch import Tensor, nn

from dqpfp_jax.models.interface import Execution, Mode, Output
from dqpfp_jax.models.layers import BatchNorm, layer_seed
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.ops.noise import uniform
from dqpfp_jax.pytorch.convert import linen_path, torch_name
from dqpfp_jax.pytorch.layers import ConvBN, Saliency
from dqpfp_jax.pytorch.specimens import Pictures


def record_jax(
    network: Network, variables: Variables, pictures: Pictures, key: Array | None = None, remat: bool = False
) -> tuple[Output, dict[str, Array], Any]:
    """The output, every module's, and the new running statistics. With a key, it runs in training mode."""
    output, collections = network.apply(
        variables,
        pictures.rgb,
        pictures.depth,
        train=key is not None,
        execution=Execution(remat=remat),
        rngs={} if key is None else {"rrelu": key},
        mutable=["batch_stats", "intermediates"],
        # Ours includes the activation, so it has no counterpart. The ConvBN around it has.
        capture_intermediates=lambda module, _: not isinstance(module, BatchNorm),
    )
    outputs = {
        torch_name(path[:-1]): calls[0]
        for path, calls in flatten_dict(collections["intermediates"]).items()
        if isinstance(calls[0], Array)
    }
    return output, outputs | _maps(output), collections["batch_stats"]


def record_twin(
    twin: nn.Module, pictures: Pictures, seed: Array | None = None
) -> tuple[Saliency, dict[str, np.ndarray]]:
    """The output and every module's, in the order that they finish. With a seed, each RReLU takes JAX's slopes."""
    outputs = {}

    def keep(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            outputs[name] = output

    with contextlib.ExitStack() as hooks:
        for name, module in twin.named_modules():
            if seed is not None and isinstance(module, nn.RReLU):
                own_seed = layer_seed(seed, _noise_path(twin, name))
                hooks.enter_context(module.register_forward_hook(functools.partial(_redo_rrelu, own_seed)))
            hooks.enter_context(module.register_forward_hook(functools.partial(keep, name)))
        output = twin(*pictures.for_twin()[:2])
    return output, {name: each.detach().permute(0, 2, 3, 1).numpy() for name, each in (outputs | _maps(output)).items()}


def rrelu_seed(network: Network, key: Array) -> Array | None:
    """What a pass with this key derives its slopes from."""
    return Mode.of(network.bind({}, rngs={"rrelu": key}), True, Execution()).seed


def _maps(output: Output | Saliency) -> dict[str, Any]:
    return {"logits": output.logits} | {f"side_logits.{index}": side for index, side in enumerate(output.side_logits)}


def _noise_path(twin: nn.Module, rrelu_name: str) -> tuple[str, ...]:
    """The Linen module that applies this RReLU."""
    owner = rrelu_name.rpartition(".")[0]
    return linen_path(f"{owner}.bn" if isinstance(twin.get_submodule(owner), ConvBN) else owner)


def _redo_rrelu(seed: Array, module: nn.RReLU, inputs: tuple[Tensor], _output: Tensor) -> Tensor:
    x = inputs[0]
    batch, channels, height, width = x.shape
    slopes = torch.tensor(np.asarray(uniform(seed, (batch, height, width, channels), module.lower, module.upper)))
    return x.where(x > 0, x * slopes.permute(0, 3, 1, 2))
