"""ImageNet weights for the backbones, from timm's checkpoints."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import huggingface_hub
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict

from dqpfp_jax.errors import InputError
from dqpfp_jax.models import mobilenet, resnet
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.weights.file import read_safetensors
from dqpfp_jax.weights.matching import require_match
from dqpfp_jax.weights.torch_layout import LEAF_NAMES, from_torch_layout

LayerNames = Iterator[tuple[str, str, str]]  # our ConvBN, timm's convolution, timm's BatchNorm


def _mobilenet_layers() -> LayerNames:
    yield "stem", "conv_stem", "bn1"
    stage_numbers = itertools.count()
    for level, stages in enumerate(mobilenet.RGB_LEVELS):
        block_numbers = itertools.count()
        for stage, stage_number in zip(stages, stage_numbers, strict=False):
            convolutions = {"expand": "conv_pw", "depthwise": "conv_dw", "project": "conv_pwl"}
            if stage.expansion == 1:
                convolutions = {"depthwise": "conv_dw", "project": "conv_pw"}
            for index in range(stage.blocks):
                ours, theirs = f"levels_{level}/blocks_{next(block_numbers)}", f"blocks.{stage_number}.{index}"
                for number, (layer, convolution) in enumerate(convolutions.items(), start=1):
                    yield f"{ours}/{layer}", f"{theirs}.{convolution}", f"{theirs}.bn{number}"


def _resnet_layers() -> LayerNames:
    yield "stem", "conv1", "bn1"
    for layer, (_, blocks, _) in enumerate(resnet.LAYERS):
        for index in range(blocks):
            ours, theirs = f"layers_{layer}_{index}", f"layer{layer + 1}.{index}"
            for number, name in enumerate(("reduce", "spatial", "expand"), start=1):
                yield f"{ours}/{name}", f"{theirs}.conv{number}", f"{theirs}.bn{number}"
            if index == 0:
                yield f"{ours}/shortcut", f"{theirs}.downsample.0", f"{theirs}.downsample.1"


class Checkpoint(NamedTuple):
    repository: str
    layers: Callable[[], LayerNames]


CHECKPOINTS = {
    "mobilenetv2": Checkpoint("timm/mobilenetv2_100.ra_in1k", _mobilenet_layers),
    "resnet50": Checkpoint("timm/resnet50.tv_in1k", _resnet_layers),
}


def with_imagenet_backbones(network: Network, variables: Variables, source: str = "hub") -> Variables:
    """Replaces the backbones' variables. `source` is `hub`, or a copy of the hub's safetensors file."""
    flat = flatten_dict(variables, sep="/")
    for backbone, kind in network.pretrained.items():
        checkpoint = CHECKPOINTS[kind]
        file = epath.Path(_download(checkpoint.repository) if source == "hub" else source).expanduser()
        modules: dict[str, str] = {}
        for ours, convolution, batch_norm in checkpoint.layers():
            modules |= {f"{ours}/conv": convolution, f"{ours}/bn": batch_norm}
        names = {}
        for key in flat:
            _, owner, *module, leaf = key.split("/")
            if owner == backbone:
                names[f"{modules['/'.join(module)]}.{LEAF_NAMES[leaf]}"] = key
        # The classifier is all that may be left over.
        arrays = {name: from_torch_layout(array) for name, array in read_safetensors(file)[0].items() if name in names}
        require_match(
            arrays, {name: flat[key] for name, key in names.items()}, f"{file} is not {checkpoint.repository}"
        )
        flat |= {key: arrays[name].astype(flat[key].dtype) for name, key in names.items()}
    return unflatten_dict(flat, sep="/")


def _download(repository: str) -> str:
    # A cached copy is taken without asking the hub, so that a run starts at once with no network.
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, "model.safetensors"), str):
        return cached
    try:
        return huggingface_hub.hf_hub_download(repository, "model.safetensors")
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        raise InputError(
            f"cannot get the ImageNet weights ({type(error).__name__}). Download model.safetensors from"
            f" https://huggingface.co/{repository} and pass --config.pretrained=FILE, or train from scratch with"
            " --config.pretrained=none."
        ) from error
