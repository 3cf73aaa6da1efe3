"""The twin as an ONNX model, with the normalisation before it and the sigmoid after."""

import contextlib
import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from onnx import numpy_helper
from onnxscript import opset18 as op
from torch import Tensor, nn

from dqpfp_jax.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from dqpfp_jax.pytorch.convert import to_twin
from dqpfp_jax.weights import Weights

FLAT = 1e-5  # depth that varies by less than this share of its size holds only rounding


class Deployed(nn.Module):
    """uint8 [N, H, W, 3], and float32 [N, H, W] in any unit, to probabilities [N, H, W]."""

    def __init__(self, twin: nn.Module) -> None:
        super().__init__()
        self.twin = twin
        self.mean = nn.Buffer(255 * torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.std = nn.Buffer(255 * torch.tensor(IMAGENET_STD)[:, None, None])

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        rgb = (rgb.permute(0, 3, 1, 2).float() - self.mean) / self.std
        low, high = depth.amin((1, 2), keepdim=True), depth.amax((1, 2), keepdim=True)
        depth = (depth - low) * torch.where(high - low > FLAT * high.abs(), 1 / (high - low), 0)
        return self.twin(rgb, depth.unsqueeze(1)).logits.squeeze(1).sigmoid()


def onnx_model(weights: Weights) -> bytes:
    twin = to_twin(weights.network, weights.variables)
    for name, module in list(twin.named_modules()):
        if isinstance(module, nn.RReLU):  # the same in evaluation, and a runtime fuses it into the convolution
            twin.set_submodule(name, nn.LeakyReLU((module.lower + module.upper) / 2))
    size, open_batch = weights.image_size, {0: "batch"}
    with _quiet_exporter():
        program = torch.onnx.export(
            Deployed(twin).eval(),
            (torch.zeros(2, size, size, 3, dtype=torch.uint8), torch.zeros(2, size, size)),
            input_names=["rgb", "depth"],
            output_names=["probabilities"],
            dynamic_shapes=(open_batch, open_batch),
            opset_version=op.version,
            custom_translation_table={
                torch.ops.aten.upsample_bilinear2d.vec: _resize,
                torch.ops.aten.adaptive_avg_pool2d.default: _adaptive_mean,
            },
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.model.metadata_props["near"] = "either" if weights.takes_either_polarity else "high"
    return program.model_proto.SerializeToString()


def _resize(x: Any, size: Sequence[int] | None, align_corners: bool, scales: Sequence[float] | None) -> Any:
    """Constant scales, where they are exact, let ONNX Runtime resize in the blocked layout of its convolutions."""
    old = np.array(x.shape[2:])
    new = np.array(size) if size else old * scales
    if (np.maximum(old, new) % np.minimum(old, new)).any() or not np.array_equal(np.float32(new / old), new / old):
        return op.Resize(x, None, None, _constant(new, np.int64), mode="linear", axes=[2, 3])
    return op.Resize(x, None, _constant([1, 1, *new / old], np.float32), mode="linear")


def _adaptive_mean(x: Any, size: Sequence[int]) -> Any:
    """Two small matrix products, where the exporter would gather every window."""
    rows, columns = (
        nn.functional.adaptive_avg_pool1d(torch.eye(old), new).numpy()
        for old, new in zip(x.shape[2:], size, strict=True)
    )
    return op.MatMul(_constant(rows.T, np.float32), op.MatMul(x, _constant(columns, np.float32)))


def _constant(values: Any, dtype: type) -> Any:
    return op.Constant(value=numpy_helper.from_array(np.ascontiguousarray(values, dtype)))


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns of its own internals and of torchvision's absence. The comparison with JAX is what tells."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
