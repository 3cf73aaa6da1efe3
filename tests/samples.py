"""Small triples and datasets for the tests to write."""

import functools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from PIL import Image

from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.io.inputs import DepthOptions, read_inputs

# Its maps lean hard on the depth even at a small size, and it stays the same when the shipped weights change.
FIRST_STARTER = Path(__file__).parent / "released/version-1/starter.safetensors"


class Triple(NamedTuple):
    rgb: np.ndarray
    depth: np.ndarray  # 8 bits, near high
    mask: np.ndarray


def make_triple(seed, height=48, width=64):
    """A near, off-centre ellipse of its own colour on a textured slope."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    centre_y, centre_x = rng.uniform(0.3, 0.4, 2)
    inside = np.hypot((y - centre_y) / 0.25, (x - centre_x) / 0.18) < 1
    texture = cv2.resize(rng.uniform(0, 120, (height // 4, width // 4, 3)), (width, height))
    rgb = texture + np.where(inside[..., None], [130, 110, 60], [0, 10, 40])
    depth = np.where(inside, 200 + 50 * x, 10 + 90 * y + 20 * x)
    return Triple(rgb.astype(np.uint8), depth.astype(np.uint8), inside * np.uint8(255))


def save(path, pixels, **options):
    """Writes an array or a Pillow image, through OpenCV where Pillow cannot."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() in (".jpg", ".webp"):
        options = {"quality": 95, **options}
    if path.suffix == ".npy":
        np.save(path, pixels)
    elif isinstance(pixels, Image.Image):
        pixels.save(path, **options)
    elif pixels.dtype == np.float64 or (pixels.ndim == 3 and pixels.dtype != np.uint8):
        bgr = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]] if pixels.ndim == 3 else pixels
        path.write_bytes(cv2.imencode(path.suffix, bgr)[1].tobytes())
    else:
        Image.fromarray(pixels).save(path, **options)
    return path


def write_dataset(folder, seeds=range(3), *, roles=("RGB", "depth", "GT"), near="high"):
    """A triple for each seed, with the seed as its stem."""
    for seed in seeds:
        rgb, depth, mask = make_triple(seed)
        for role, pixels in zip(roles, (rgb, depth if near == "high" else 255 - depth, mask), strict=True):
            save(folder / role / f"{seed}.png", pixels)
    return folder


def read(rgb, depth, near="high", size=64, **options):
    return read_inputs(rgb, depth, size=size, options=DepthOptions(near, **options))


def open_all(spec, split="train", **options):
    return open_datasets(str(spec), split=split, size=32, options=DepthOptions(**options))


def everything(dataset):
    return dataset.take(np.arange(len(dataset)))


def difference(first, second):
    """The mean absolute difference of two integer arrays, in 8-bit levels."""
    return np.abs(first.astype(float) - second).mean() * 255 / np.iinfo(first.dtype).max


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@functools.cache
def motorcycle():
    """Middlebury's picture, and its depth in millimetres with zero for holes."""
    rgb, _, disparity = pytest.importorskip("skimage.data").stereo_motorcycle()
    baseline, focal_length, offset = 193.001, 994.978, 31.086
    return rgb, (baseline * focal_length / (disparity + offset)).astype(np.uint16)
