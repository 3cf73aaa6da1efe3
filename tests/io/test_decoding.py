"""Bit depths, tags, colour profiles and other libraries' arrays."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.masks import read_map, read_mask
from tests.samples import difference, make_triple, read, save

RGB, DEPTH, MASK = make_triple(0)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def deepened(pixels, bits):
    """With noise in the new low bits, as a sensor has."""
    noise = np.random.default_rng(0).integers(0, 2 ** (bits - 8), pixels.shape, np.uint16)
    return pixels.astype(np.uint16) << (bits - 8) | noise


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tif", "ppm", "npy"])
def test_pictures_of_fewer_bits_held_in_16(tmp_path, bits, suffix):
    file = save(tmp_path / f"a.{suffix}", deepened(RGB, bits))
    np.testing.assert_array_equal(read(file, DEPTH).rgb, read(RGB, DEPTH).rgb)


@given(st.sampled_from([10, 12, 14]), st.sampled_from(["<u2", ">u2", "i2", "i4", "u4", "i8"]), st.integers(1, 3))
def test_deep_pictures_of_any_integer_type_and_exposure(bits, dtype, dimming):
    picture = RGB // dimming
    np.testing.assert_array_equal(read(deepened(picture, bits).astype(dtype), DEPTH).rgb, read(picture, DEPTH).rgb)


def test_a_ppm_is_scaled_by_its_own_white(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 64 48 1023\n" + deepened(RGB, 10).astype(">u2").tobytes())
    assert difference(read(tmp_path / "a.ppm", DEPTH).rgb, read(RGB, DEPTH).rgb) < 0.5


@pytest.mark.parametrize("dimming", [5, 20, 70])
@pytest.mark.parametrize("factor", [256, 257])
def test_a_dark_16_bit_picture_stays_dark(dimming, factor):
    dark = RGB // dimming
    np.testing.assert_array_equal(read(dark * np.uint16(factor), DEPTH).rgb, read(dark, DEPTH).rgb)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_deep_masks_and_maps(bits):
    soft = cv2.GaussianBlur(MASK, (0, 0), 2)
    np.testing.assert_array_equal(read_map(deepened(soft, bits)), soft)
    np.testing.assert_array_equal(read_mask(deepened(soft, bits)), soft)
    np.testing.assert_array_equal(read_mask((MASK > 0) * np.uint16(2**bits - 1)), MASK)


def test_a_faint_16_bit_map_stays_faint_and_deep_labels_are_all_kept():
    np.testing.assert_array_equal(read_map(deepened(DEPTH // 6, 16)), DEPTH // 6)
    np.testing.assert_array_equal(read_mask(np.uint16([[0, 1, 300, 1000]])), [[0, 255, 255, 255]])


@pytest.mark.parametrize("pixels", [DEPTH, deepened(DEPTH, 16), deepened(RGB, 16)], ids=["8", "16", "16-rgb"])
def test_exif_after_a_pngs_pixels(tmp_path, pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    chunk = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0")
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    file = save(tmp_path / "a.png", np.ascontiguousarray(np.rot90(pixels)))
    file.write_bytes(file.read_bytes()[:-12] + chunk + file.read_bytes()[-12:])
    np.testing.assert_array_equal(decode(file, "depth").pixels, pixels)


def min_is_white(file, order="<"):
    old, new = (struct.pack(f"{order}HHIH", 262, 3, 1, photometric) for photometric in (1, 0))
    file.write_bytes(file.read_bytes().replace(old, new))
    return file


@pytest.mark.parametrize(("dtype", "order"), [("u1", "<"), ("<u2", "<"), (">u2", ">")])
def test_a_min_is_white_tiff(tmp_path, dtype, order):
    pixels = DEPTH if dtype == "u1" else deepened(DEPTH, 16)
    file = min_is_white(save(tmp_path / "a.tif", (~pixels).astype(dtype)), order)
    np.testing.assert_array_equal(decode(file, "depth").pixels, pixels)
    if order == "<":  # Pillow opens no other
        with Image.open(file) as image:
            np.testing.assert_array_equal(decode(image, "depth").pixels, pixels)


def test_a_min_is_white_tiff_of_floats_is_refused(tmp_path):
    with pytest.raises(InputError, match="kind of 32-bit TIFF"):
        decode(min_is_white(save(tmp_path / "a.tif", DEPTH.astype(np.float32))), "depth")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
def test_an_rgb_profile_is_kept(tmp_path, suffix):
    file = save(tmp_path / f"a.{suffix}", RGB, icc_profile=SRGB)
    with Image.open(file) as image:
        assert decode(file, "picture").profile == decode(image, "picture").profile == SRGB
    assert decode(save(file, RGB), "picture").profile == b""


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize("profile", [SRGB[:16] + b"CMYK" + SRGB[20:], b"no profile" * 20], ids=["cmyk", "junk"])
def test_a_profile_of_other_colours_is_dropped(tmp_path, suffix, profile):
    file = save(tmp_path / f"a.{suffix}", Image.fromarray(RGB).convert("CMYK"), icc_profile=profile)
    assert decode(file, "picture").profile == b""


def test_a_grey_profile_gives_its_tones_to_rgb(tmp_path):
    linear = b"curv" + bytes(8)
    grey = SRGB[:16] + b"GRAY" + SRGB[20:128] + struct.pack(">I4sII", 1, b"kTRC", 144, len(linear)) + linear
    profile = decode(save(tmp_path / "a.png", DEPTH, icc_profile=grey), "picture").profile
    shown = ImageCms.profileToProfile(Image.new("RGB", (1, 1), (128,) * 3), io.BytesIO(profile), io.BytesIO(SRGB))
    assert shown.getpixel((0, 0)) == pytest.approx((188,) * 3, abs=1)  # sRGB's code for half the light


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_tensors_with_a_gradient(dtype):
    torch = pytest.importorskip("torch")
    rgb, depth = (torch.tensor(each).to(getattr(torch, dtype)).requires_grad_() for each in (RGB, DEPTH))
    np.testing.assert_equal(read(rgb, depth), read(RGB, DEPTH))
    with pytest.raises(InputError, match="the depth array cannot be copied to NumPy"):
        read(rgb, depth.to("meta"))


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save(tmp_path / "a.png", RGB)
    np.testing.assert_array_equal(decode("~/a.png", "picture").pixels, RGB)
