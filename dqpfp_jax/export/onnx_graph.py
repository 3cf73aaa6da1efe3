"""The twin as an ONNX model, with the normalisation before it and the sigmoid after."""

import contextlib
import json
import logging
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from dqpfp_jax.export.onnx_operators import OPSET, TRANSLATIONS
from dqpfp_jax.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD
from dqpfp_jax.pytorch.pairs import OwnTwin, Pair, call_twin
from dqpfp_jax.runtime.importing import brief_errors
from dqpfp_jax.weights import Weights
from dqpfp_jax.weights.file import describe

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
        return call_twin(self.twin, rgb, depth.unsqueeze(1)).logits.squeeze(1).sigmoid()


def onnx_model(weights: Weights, own_twin: OwnTwin = None) -> bytes:
    twin = Pair(weights.network, weights.image_size, own_twin).to_twin(weights.variables)
    for name, module in list(twin.named_modules()):
        if isinstance(module, nn.RReLU):  # the same in evaluation, and a runtime fuses it into the convolution
            twin.set_submodule(name, nn.LeakyReLU((module.lower + module.upper) / 2))
    size, open_batch = weights.image_size, {0: "batch"}
    deployed = Deployed(twin).eval()
    inputs = torch.zeros(2, size, size, 3, dtype=torch.uint8), torch.zeros(2, size, size)
    with torch.no_grad():  # The exporter would bury a twin's own error in pages of advice.
        deployed(*inputs)
    with quiet_exporter(), brief_errors(f"PyTorch cannot export {type(twin).__name__} to ONNX"):
        program = torch.onnx.export(
            deployed,
            inputs,
            input_names=["rgb", "depth"],
            output_names=["probabilities"],
            dynamic_shapes=(open_batch, open_batch),
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    description = describe(weights)
    program.model.metadata_props.update(
        near="either" if weights.takes_either_polarity else "high",
        terms=" ".join(description["terms"]),
        credit=" ".join(description["credit"]),
        dqpfp_jax=json.dumps(description),
    )
    return program.model_proto.SerializeToString()


@contextlib.contextmanager
def quiet_exporter() -> Iterator[None]:
    """It warns of its own internals and of torchvision's absence. The comparison with JAX is what tells."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
