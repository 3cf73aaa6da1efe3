"""Depth whose bytes were mishandled is refused, and depth that is only noisy is not."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.scrambling import refuse_scrambled
from dqpfp_jax.synthetic.degradations import DEGRADATIONS, degrade
from dqpfp_jax.synthetic.scenes import Scenes
from tests.samples import motorcycle, read, save


def in_bytes(depth, dtype):
    return depth.astype(dtype).view(np.uint8).reshape(*depth.shape, -1)


SCRAMBLED = {
    "two-bytes.npy": (lambda mm: in_bytes(mm, "<u2"), "split into bytes"),
    "two-bytes.png": (lambda mm: in_bytes(mm, ">u2"), "split into bytes"),
    "in-rgb.png": (lambda mm: in_bytes(mm, "<u4")[..., :3], "packed into channels"),
    "float-in-rgba.png": (lambda mm: in_bytes(mm / 1000, "<f4"), "packed into channels"),
    "swapped.png": (lambda mm: mm.byteswap(), "too rough"),
    "swapped-signed.npy": (lambda mm: mm.astype(np.int16).byteswap(), "too rough"),
    "swapped-then-metres.npy": (lambda mm: mm.byteswap() / 1000, "too rough"),
    "swapped-floats.npy": (lambda mm: (mm / 1000).astype(np.float32).byteswap(), "too rough"),
    "low-byte.png": (lambda mm: mm.astype(np.uint8), "too rough"),
    "wrapped-8.png": (lambda mm: (mm // 4).astype(np.uint8), "too rough"),
    "wrapped-16.png": (lambda mm: mm * np.uint16(100), "too rough"),
    "noise.png": (lambda mm: np.random.default_rng(0).integers(0, 2**16, mm.shape, np.uint16), "too rough"),
    "high-byte.png": (lambda mm: (mm >> 8).astype(np.uint8), "after an 8-bit read"),
}


@pytest.fixture(scope="module", params=["motorcycle", "kinect"])
def pair(request):
    if request.param == "motorcycle":
        return motorcycle()
    folder = request.getfixturevalue("real_data") / "kinect"
    return folder / "rgb.jpg", decode(folder / "depth_raw_mm.png", "depth").pixels


@pytest.mark.parametrize("name", SCRAMBLED)
def test_scrambled_depth_is_refused(pair, tmp_path, name):
    (rgb, mm), (form, cause) = pair, SCRAMBLED[name]
    for depth in (form(mm), save(tmp_path / name, form(mm))):
        with pytest.raises(InputError, match=cause):
            read(rgb, depth, "low")


def test_no_real_depth_is_refused(real_data):
    files = [*real_data.glob("*/*/depth/*"), *real_data.glob("kinect/depth*")]
    assert len(files) > 140
    for file in files:
        refuse_scrambled(decode(file, "depth"))


@given(st.integers(0, 999), st.sampled_from(list(DEGRADATIONS)), st.floats(0, 1), st.sampled_from([16, 128]))
def test_poor_but_honest_depth_is_read(index, name, strength, size):
    depth, other = Scenes("poor", 1001, size, 0).take(np.array([index, 1000])).depth
    refuse_scrambled(decode(degrade(depth, name, strength, rng=np.random.default_rng(index), other=other), "depth"))


@given(st.floats(0, 0.15), st.floats(0, 0.1), st.floats(0, 0.5), st.integers(20, 400))
def test_stereo_noise_is_read(noise, mismatches, holes, grain):
    mm, rng = motorcycle()[1], np.random.default_rng(grain)
    depth = np.where(rng.random(mm.shape) < mismatches, rng.uniform(300, 8000, mm.shape), mm)
    known = cv2.resize(rng.random((grain, grain)), mm.shape[::-1], interpolation=cv2.INTER_NEAREST) >= holes
    refuse_scrambled(decode(depth * rng.normal(1, noise, mm.shape) * known, "depth"))


def test_a_bare_wall_with_noise_is_read():
    refuse_scrambled(decode(np.random.default_rng(0).normal(3000, 30, (240, 320)), "depth"))
