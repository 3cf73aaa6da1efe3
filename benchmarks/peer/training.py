"""The twin's training step."""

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
    adam = torch.optim.Adam(parameters, config["optimiser.learning_rate"], fused=tuned)
    loss_name, side_loss, is_bfloat16 = config["loss"], config["side_loss"], config["dtype"] == "bfloat16"

    def loss_of(rgb: Tensor, depth: Tensor, mask: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=is_bfloat16):
            return total_loss(twin(rgb, depth), mask, loss_name, side_loss)

    forward = settings.compiled(loss_of, device) if setting == "compiled" else loss_of

    def step(*batch: Tensor) -> Tensor:
        adam.zero_grad()
        loss = forward(*batch)
        loss.backward()
        if clip := config["optimiser.clip"]:
            nn.utils.clip_grad_value_(parameters, clip, foreach=tuned)
        adam.step()
        return loss.detach()

    return step
