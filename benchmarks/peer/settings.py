"""The ways to run the twin. All are stock PyTorch, and all but `plain` get our allocator settings.

plain          eager, as the papers ran it
eager          fused Adam; for prediction, inference mode and BatchNorm folded into the convolutions
channels-last  the same, in that memory format
compiled       channels last under `torch.compile`; frozen for prediction, and with CUDA graphs on a GPU
compiled-nchw  the same, in PyTorch's default memory format
aot            for prediction only: channels last, compiled ahead of time by AOTInductor, and loaded from a file
graphed        for training on a GPU only: compiled, with the whole step, Adam too, replayed as one CUDA graph
torchscript    for prediction only: channels last, traced, and through `optimize_for_inference`
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dqpfp_jax.runtime.allocator import keep_freed_memory

IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)


def tune_process(setting: str) -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True  # JAX's default on a GPU
    if setting != "plain":
        keep_freed_memory()


def memory_format(setting: str) -> torch.memory_format:
    return torch.contiguous_format if setting in ("plain", "eager", "compiled-nchw") else torch.channels_last


def compiled(function: Callable[..., Tensor], device: str, **options: Any) -> Callable[..., Tensor]:
    return torch.compile(function, dynamic=False, options={"triton.cudagraphs": device == "cuda", **options})


def network_inputs(rgb: Tensor, depth: Tensor, setting: str) -> tuple[Tensor, Tensor]:
    """From [N, H, W, 3] bytes and [N, H, W] floats in 0..1."""
    normalised = (rgb.permute(0, 3, 1, 2) / 255 - IMAGENET_MEAN.to(rgb.device)) / IMAGENET_STD.to(rgb.device)
    layout = memory_format(setting)
    return normalised.contiguous(memory_format=layout), depth[:, None].to(memory_format=layout, copy=True)
