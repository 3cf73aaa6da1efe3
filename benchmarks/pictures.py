"""Generated files that cost as much to decode as a camera's, a depth sensor's and a published method's."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from dqpfp_jax.synthetic.planes import smooth_noise
from dqpfp_jax.synthetic.scenes import Scenes

DISTINCT = 20  # Further files are links to these.
SCENE_SIZE = 256
FILES = {"rgb": "RGB/{}.jpg", "depth": "depth/{}.png", "mask": "GT/{}.png", "saliency": "maps/{}.png"}


class Shot(NamedTuple):
    rgb: np.ndarray  # some 2.5 bits a pixel as a JPEG
    depth: np.ndarray  # 16-bit millimetres, with a sensor's noise and holes
    mask: np.ndarray
    saliency: np.ndarray  # soft, wrong in places, and on some pictures nowhere quite black


def shots(count: int, width: int, height: int) -> Iterator[Shot]:
    scenes = Scenes("benchmark", count, SCENE_SIZE, seed=0)
    for index, scene in enumerate(zip(*scenes.take(np.arange(count)), strict=True)):
        yield _shot(np.random.default_rng(index), *(cv2.resize(each, (width, height)) for each in scene))


def write_files(folder: Path, count: int, width: int, height: int) -> None:
    """A dataset in `RGB`, `depth` and `GT`, and `maps` to score."""
    for first, shot in enumerate(shots(min(count, DISTINCT), width, height)):
        for name, pixels in shot._asdict().items():
            original, *copies = (folder / FILES[name].format(f"{stem:05}") for stem in range(first, count, DISTINCT))
            original.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(original), pixels, [cv2.IMWRITE_JPEG_QUALITY, 90] if name == "rgb" else [])
            for copy in copies:
                copy.hardlink_to(original)


def _shot(rng: Generator, rgb: np.ndarray, nearness: np.ndarray, mask: np.ndarray) -> Shot:
    def noise(cells: int) -> np.ndarray:
        return cv2.resize(smooth_noise(rng, SCENE_SIZE, cells), mask.shape[::-1])

    grain = rng.standard_normal(mask.shape, np.float32)
    texture = 12 * noise(24) + 9 * noise(96) + 6 * noise(SCENE_SIZE) + 4 * grain
    millimetres = (4000 - nearness / np.float32(22) + 3 * grain) * (noise(32) < 1.7)
    outline = cv2.resize(cv2.GaussianBlur(cv2.resize(mask, (SCENE_SIZE, SCENE_SIZE)), (0, 0), 4), mask.shape[::-1])
    logits = rng.uniform(5, 11) * (outline / np.float32(127.5) - 1) + 1.5 * noise(8) + 0.5 * noise(48)
    return Shot(
        (rgb + texture[..., None]).clip(0, 255).astype(np.uint8),
        millimetres.astype(np.uint16),
        (mask > 127) * np.uint8(255),
        np.rint(255 / (1 + np.exp(-logits))).astype(np.uint8),
    )
