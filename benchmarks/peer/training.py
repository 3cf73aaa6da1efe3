"""The twin's training step."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.peer import settings
from benchmarks.peer.loading import loader
from dqpfp_jax import pytorch
from dqpfp_jax.pytorch.losses import total_loss
from dqpfp_jax.synthetic.scenes import Scenes

Config = Mapping[str, Any]  # a recipe's fields by their dotted names


def bare_steps(config: Config, steps: int, setting: str, device: str) -> Iterator[float]:
    """Loss, gradient, clipping and Adam on a batch that is ready on the device. Unlike ours, it does not augment."""
    settings.tune_process(setting)
    count = config["batch_size"]
    rgb, depth, mask = Scenes("benchmark", count, config["image_size"], seed=0).take(np.arange(count))
    batch = _inputs([torch.tensor(each) for each in (rgb, depth / np.float32(65535), mask)], setting, device)
    yield from _train(config, itertools.repeat(batch), steps, setting, device)


def recipe_steps(changes: Config, steps: int, setting: str, device: str) -> Iterator[float]:
    """`bare_steps` for a recipe's name and its changes. Reading the recipe imports JAX, which takes no device."""
    recipes = importlib.import_module("dqpfp_jax.recipes")
    return bare_steps(recipes.fields(recipes.recipe(changes["recipe"])) | changes, steps, setting, device)


def epochs(config: Config, steps: int, setting: str, device: str, folder: Path) -> Iterator[float]:
    """The same steps, on augmented batches from a `DataLoader`."""
    settings.tune_process(setting)
    batches = loader(folder, config["batch_size"], config["image_size"], tuned=setting != "plain", device=device)
    yield from _train(config, (_inputs(batch, setting, device) for batch in batches), steps, setting, device)


def operations(config: Config) -> Iterator[int]:
    """The floating-point operations of a step's convolutions: those of the forward pass, and twice that backward."""
    # The counter's own figure for the backward pass takes depthwise convolutions for dense ones.
    with torch.device("meta"):
        twin, size = _twin(config), config["image_size"]
        with FlopCounterMode(display=False) as counter:
            twin(*(torch.empty(config["batch_size"], channels, size, size) for channels in (3, 1)))
    yield 3 * counter.get_total_flops()


def _twin(config: Config) -> nn.Module:
    return pytorch.DQPFPNet(config["model.activation"]) if config["network"] == "DQPFPNet" else pytorch.CFDNet()


def _inputs(batch: Sequence[Tensor], setting: str, device: str) -> Sequence[Tensor]:
    rgb, depth, mask = (each.to(device, non_blocking=True) for each in batch)
    return *settings.network_inputs(rgb, depth, setting), mask[:, None] / 255


def _train(
    config: Config, batches: Iterable[Sequence[Tensor]], steps: int, setting: str, device: str
) -> Iterator[float]:
    """The loss after one step, and then after every `steps` more."""
    step, remaining = _make_step(config, setting, device), iter(batches)
    for count in itertools.chain([1], itertools.repeat(steps)):
        for batch in itertools.islice(remaining, count):
            loss = step(*batch)
        yield loss.item()  # waits for the device


def _make_step(config: Config, setting: str, device: str) -> Callable[..., Tensor]:
    torch.manual_seed(config["seed"])
    twin = _twin(config).to(device, memory_format=settings.memory_format(setting))  # type: ignore[call-overload]
    parameters, tuned = list(twin.parameters()), setting != "plain" or None
    adam = torch.optim.Adam(parameters, config["optimiser.learning_rate"], fused=tuned, capturable=setting == "graphed")
    loss_name, side_loss, is_bfloat16 = config["loss"], config["side_loss"], config["dtype"] == "bfloat16"

    def loss_of(rgb: Tensor, depth: Tensor, mask: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=is_bfloat16):
            return total_loss(twin(rgb, depth), mask, loss_name, side_loss)

    options = {"triton.cudagraphs": False} if setting == "graphed" else {}
    forward = settings.compiled(loss_of, device, **options) if setting.startswith(("compiled", "graphed")) else loss_of

    def step(*batch: Tensor) -> Tensor:
        adam.zero_grad()
        loss = forward(*batch)
        loss.backward()
        if clip := config["optimiser.clip"]:
            nn.utils.clip_grad_value_(parameters, clip, foreach=tuned)
        adam.step()
        return loss.detach()

    return _graphed(step) if setting == "graphed" else step


def _graphed(step: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch's recipe for capturing a whole network: a few steps on a side stream, then one that is recorded."""
    graph, inputs, losses = torch.cuda.CUDAGraph(), list[Tensor](), []

    def replay(*batch: Tensor) -> Tensor:
        if not inputs:
            inputs.extend(each.clone() for each in batch)
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                for _ in range(3):
                    step(*inputs)
            torch.cuda.synchronize()
            with torch.cuda.graph(graph):
                losses.append(step(*inputs))
        for kept, new in zip(inputs, batch, strict=True):
            kept.copy_(new)
        graph.replay()
        return losses[0]

    return replay
