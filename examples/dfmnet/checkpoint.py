"""Where the authors' PyTorch state dict keeps each of DFMNet's variables."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from examples.dfmnet.backbones import DEPTH_LEVELS, RGB_LEVELS
from examples.dfmnet.decoder import BINS
from examples.dfmnet.network import DFMNet

IMAGE_SIZE = 256
DEPTH_HEAD = "depth.conv_s_d."
# The RGB backbone is stored a second time under `features`, and the second recalibration layer is never called.
UNUSED = re.compile(r"rgb\.base\.features\..*|rgb\.conv_sgate2\..*|.*\.num_batches_tracked")
LEAVES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


class Entry(NamedTuple):
    path: str  # among Flax's variables
    shape: tuple[int, ...]  # in Flax

    @property
    def torch_shape(self) -> tuple[int, ...]:
        """PyTorch's kernels are [out, in, height, width], also where this network has a dense layer."""
        if len(self.shape) == 1:
            return self.shape
        *window, inputs, outputs = self.shape
        return (outputs, inputs, *(window or (1, 1)))


@functools.cache
def entries() -> dict[str, Entry]:
    """Every variable, by its key in the state dict."""
    rgb, depth = (jax.ShapeDtypeStruct((1, IMAGE_SIZE, IMAGE_SIZE, channels), np.float32) for channels in (3, 1))
    shapes = jax.eval_shape(functools.partial(DFMNet().init, train=False), jax.random.key(0), rgb, depth)
    convolutions, found = dict(_convolutions()), {}
    for path, variable in flatten_dict(shapes, sep="/").items():
        _, *layer, leaf = path.split("/")
        is_norm = layer[-1] == "norm"
        sequence, _, place = convolutions["/".join(layer).removesuffix("/norm")].rpartition(".")
        # Each BatchNorm follows its convolution in one `Sequential`.
        found[f"{sequence}.{int(place) + is_norm}.{LEAVES[leaf]}"] = Entry(path, variable.shape)
    return found


def to_variables(state: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Raises a ValueError that names every missing, extra and misshapen key."""
    state = {key: array for key, array in state.items() if not UNUSED.fullmatch(key)}
    if not any(key.startswith(DEPTH_HEAD) for key in state):
        state |= _untrained_depth_head()
    _require_fit(state)
    flat = {}
    for key, (path, shape) in entries().items():
        array = state[key].astype(np.float32)
        flat[path] = array.transpose(2, 3, 1, 0).reshape(shape) if array.ndim == 4 else array
    return unflatten_dict(flat, sep="/")


def _untrained_depth_head() -> dict[str, np.ndarray]:
    """The released code leaves this head out. Only training uses it, and ReLU would keep a zero kernel at zero."""
    shape = entries()[f"{DEPTH_HEAD}conv.0.weight"].torch_shape
    kernel = np.random.default_rng(0).uniform(-1, 1, shape) / np.sqrt(shape[1])
    norm = {"weight": np.ones(1), "bias": np.zeros(1), "running_mean": np.zeros(1), "running_var": np.ones(1)}
    return {f"{DEPTH_HEAD}conv.0.weight": kernel} | {f"{DEPTH_HEAD}conv.1.{leaf}": norm[leaf] for leaf in norm}


def _require_fit(state: Mapping[str, np.ndarray]) -> None:
    shapes = {key: entry.torch_shape for key, entry in entries().items()}
    problems = [f"missing: {key}" for key in shapes if key not in state]
    problems += [f"extra: {key}" for key in state if key not in shapes]
    problems += [
        f"misshapen: {key} is {array.shape}, and should be {shapes[key]}"
        for key, array in state.items()
        if key in shapes and array.shape != shapes[key]
    ]
    if problems:
        raise ValueError("\n  ".join(["this is not a state dict of DFM-Net with MobileNetV2", *problems]))


def _convolutions() -> Iterator[tuple[str, str]]:
    """Each convolution's name here, and in the authors' modules."""
    yield "rgb_stem", "rgb.base.layer1.0.0"
    yield "rgb_1/block_0/depthwise", "rgb.base.layer1.1.conv.0.0"
    yield "rgb_1/block_0/project", "rgb.base.layer1.1.conv.1"
    for level, blocks in enumerate(RGB_LEVELS[1:], 2):
        for index in range(len(blocks)):
            for ours, theirs in {"expand": "0.0", "depthwise": "1.0", "project": "2"}.items():
                yield f"rgb_{level}/block_{index}/{ours}", f"rgb.base.layer{level}.{index}.conv.{theirs}"

    for level, blocks in enumerate(DEPTH_LEVELS, 1):
        for index in range(len(blocks)):
            for ours, theirs in {"expand": "0.conv.0", "depthwise": "1.conv.0", "project": "2"}.items():
                yield f"depth_{level}/block_{index}/{ours}", f"depth.bottleneck{level}.{index}.block.{theirs}"
    yield "depth_head", f"{DEPTH_HEAD}conv.0"

    layers = {
        "dqw/rgb": "conv_r1_tran",
        "dqw/depth": "conv_d1_tran",
        "dqw/hidden": "mlp.0",
        "dqw/out": "mlp.1",
        "dha/rgb": "conv_r1_tran2",
        "dha/depth": "conv_d1_tran2",
        "dha/guide": "conv_guide",
        "dha/recalibration": "conv_sgate1",
        "dha/out": "conv_sgate3",
        "decoder/pyramid/out": "ppm.out",
    }
    layers |= {f"decoder/pyramid/bins_{bins}": f"ppm.conv{number}" for number, bins in enumerate(BINS, 1)}
    separable = {f"decoder/fusion_{index}": f"conv_s_f.{index}" for index in range(2)}
    for level in range(1, len(RGB_LEVELS) + 1):
        separable[f"decoder/level_{level}/conv"] = f"conv_cp{level}"
        layers[f"decoder/level_{level}/squeeze"] = f"ca{level}.0"
        yield f"decoder/level_{level}/excite", f"rgb.ca{level}.1"
    for ours, theirs in layers.items():
        yield ours, f"rgb.{theirs}.conv.0"
    for ours, theirs in separable.items():
        yield f"{ours}/depthwise", f"rgb.{theirs}.conv.0"
        yield f"{ours}/pointwise", f"rgb.{theirs}.conv.3"
    yield "decoder/head", "rgb.conv_s_f.2"
