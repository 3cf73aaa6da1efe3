"""DQPFPNet's two backbones as an ONNX model: work that no export of the whole network can leave out."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.peer.prediction import load_twin
from dqpfp_jax.export.onnx_graph import quiet_exporter
from dqpfp_jax.pytorch import DQPFPNet


class Backbones(nn.Module):
    """Takes the exported network's inputs. It neither normalises them, nor fuses the levels, nor decodes."""

    def __init__(self, twin: DQPFPNet) -> None:
        super().__init__()
        self.rgb = nn.Sequential(twin.rgb_backbone.stem, *twin.rgb_backbone.levels)
        self.depth = nn.Sequential(*twin.depth_backbone.levels)

    def forward(self, rgb: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
        return self.rgb(rgb.permute(0, 3, 1, 2).float()), self.depth(depth.unsqueeze(1))


def write(state_dict: Path, size: int, file: Path) -> Iterator[None]:
    backbones = Backbones(load_twin(state_dict)).eval()
    inputs = torch.zeros(1, size, size, 3, dtype=torch.uint8), torch.zeros(1, size, size)
    with quiet_exporter():
        torch.onnx.export(backbones, inputs, file, input_names=["rgb", "depth"], verbose=False)
    yield
