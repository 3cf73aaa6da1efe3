"""The pictures and weights that the two sides are compared on."""

from typing import NamedTuple

import numpy as np
import torch
from ml_collections import ConfigDict
from torch import Tensor, nn

from dqpfp_jax.datasets.dataset import Batch
from dqpfp_jax.models.contract import pretrained_modules
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.models.preprocessing import network_inputs, to_unit
from dqpfp_jax.pytorch.pairs import BATCH_NORMS, OwnTwin, Pair, call_twin
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.weights.imagenet import with_imagenet_backbones

CALIBRATION_PICTURES = 8


def generated_batch(count: int, size: int, seed: int) -> Batch:
    return Scenes("parity", count, size, seed).take(np.arange(count))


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
        return cls.of(generated_batch(count, size, seed), dtype)

    def for_twin(self) -> list[Tensor]:
        return [torch.from_numpy(array).permute(0, 3, 1, 2).contiguous() for array in self]


def lifelike_variables(network: Network, config: ConfigDict, own_twin: OwnTwin = None) -> Variables:
    """Pretrained backbones, and elsewhere scales, biases and statistics that a mix-up would show in."""
    pair = Pair(network, config.image_size, own_twin)
    torch.manual_seed(config.seed)
    twin = pair.fresh_twin()
    pretrained = pretrained_modules(network) if config.pretrained != "none" else ()
    if pretrained:
        twin = pair.to_twin(
            with_imagenet_backbones(network, pair.from_state_dict(twin.state_dict()), config.pretrained)
        )
    published = {
        module
        for path in pretrained
        for module in twin.get_submodule(pair.module_name(tuple(path.split("/")))).modules()
    }
    twin.train()
    rgb, depth, _ = Pictures.generate(CALIBRATION_PICTURES, config.image_size, config.seed + 1).for_twin()
    with torch.no_grad():
        for module in twin.modules():
            module.training = module not in published
            if module.training:
                _vary(module)
        call_twin(twin, rgb, depth)
    return pair.from_state_dict(twin.state_dict())


def _vary(module: nn.Module) -> None:
    """Moves the module's own parameters off any constant start, and has a BatchNorm keep the next statistics."""
    if isinstance(module, BATCH_NORMS):
        module.momentum = 1.0
    for parameter in module.parameters(recurse=False):
        if (parameter == 1).all():
            nn.init.uniform_(parameter, 0.5, 1.5)
        elif not parameter.any():
            nn.init.normal_(parameter, std=0.2)
