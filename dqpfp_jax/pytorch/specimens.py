"""The pictures and weights that the two sides are compared on."""

from typing import NamedTuple

import numpy as np
import torch
from ml_collections import ConfigDict
from torch import Tensor, nn

from dqpfp_jax.data.dataset import Batch
from dqpfp_jax.data.scenes import Scenes
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.models.preprocessing import network_inputs, to_unit
from dqpfp_jax.pytorch.convert import fresh_twin, from_state_dict, to_twin
from dqpfp_jax.weights.imagenet import with_imagenet_backbones

CALIBRATION_PICTURES = 8


class Pictures(NamedTuple):
    """A network's inputs and target, all NHWC."""

    rgb: np.ndarray
    depth: np.ndarray
    mask: np.ndarray

    @classmethod
    def of(cls, batch: Batch, dtype: str = "float32") -> "Pictures":
        rgb, depth, mask = to_unit(batch.rgb), to_unit(batch.depth), to_unit(batch.mask)
        return cls(*(np.array(array, dtype) for array in (*network_inputs(rgb, depth), mask[..., None])))

    @classmethod
    def generate(cls, count: int, size: int, seed: int, dtype: str = "float32") -> "Pictures":
        return cls.of(Scenes("parity", count, size, seed).take(np.arange(count)), dtype)

    def for_twin(self) -> list[Tensor]:
        return [torch.from_numpy(array).permute(0, 3, 1, 2).contiguous() for array in self]


def lifelike_variables(network: Network, config: ConfigDict) -> Variables:
    """Pretrained backbones, and elsewhere BatchNorms with scales, biases and statistics that a mix-up would show in."""
    torch.manual_seed(config.seed)
    twin = fresh_twin(network)
    if config.pretrained != "none":
        variables = with_imagenet_backbones(network, from_state_dict(network, twin.state_dict()), config.pretrained)
        twin = to_twin(network, variables).train()
        for backbone in network.pretrained:
            twin.get_submodule(backbone).eval()
    for module in twin.modules():
        if isinstance(module, nn.BatchNorm2d) and module.training:
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.2)
            module.momentum = 1.0
    rgb, depth, _ = Pictures.generate(CALIBRATION_PICTURES, config.image_size, config.seed + 1).for_twin()
    with torch.no_grad():
        twin(rgb, depth)
    return from_state_dict(network, twin.state_dict())
