"""The pictures on which an 8-bit export learns the range of each activation."""

from collections.abc import Sequence

import numpy as np

from dqpfp_jax.datasets.finding.pairing import Pair, pair_inputs
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.cameras import Camera
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.frames import lay_out
from dqpfp_jax.io.inputs import DepthOptions, Inputs, scaled_inputs
from dqpfp_jax.runtime.paths import UserPath, local_path
from dqpfp_jax.synthetic.scenes import Scenes

MOST_PICTURES = 32

Feed = dict[str, np.ndarray]  # the inputs of an exported model, at batch 1


def calibration_pairs(paths: Sequence[UserPath]) -> list[Pair]:
    """Evenly spaced, from pictures and perhaps their depth, named as `dqpfp predict` takes them."""
    if len(paths) > 2:
        raise InputError(f"{setting('calibration')} takes the pictures, and then their depth if there is any")
    pairs = pair_inputs(local_path(paths[0]), local_path(paths[1]) if paths[1:] else None) if paths else []
    return pairs[:: -(-len(pairs) // MOST_PICTURES) or 1]


def calibration_feeds(pairs: Sequence[Pair], size: int) -> list[Feed]:
    """Of generated scenes, if there are no pairs."""
    if pairs:
        planes = [_read(pair, size)[:2] for pair in pairs]
    else:
        scenes = Scenes("calibration", MOST_PICTURES, size, seed=0).take(np.arange(MOST_PICTURES))
        planes = list(zip(scenes.rgb, scenes.depth, strict=True))
    return [{"rgb": rgb[None], "depth": depth[None].astype(np.float32)} for rgb, depth in planes]


def _read(pair: Pair, size: int) -> Inputs:
    _, rgb, depth = pair
    frame = lay_out(decode(rgb, "picture"), decode(depth, "depth") if depth else None, DepthOptions(), Camera())
    return scaled_inputs(frame.picture, frame.depth, size=size)
