"""One triple, saved in every form that users have, reads as its clean files do."""

import cv2
import numpy as np
import pytest
from PIL import Image

from dqpfp_jax.io.masks import read_mask
from tests.samples import Triple, difference, everything, make_triple, open_all, read, save

EXACT, ROUNDING, LOSSY = 0, 0.01, 2  # mean difference in 8-bit levels


@pytest.fixture(scope="module", params=["generated", "real"])
def clean(request):
    if request.param == "generated":
        return make_triple(0, 240, 320)
    folder = request.getfixturevalue("real_data") / "real" / "NJU2K"
    files = {"RGB/000021_left.jpg": "RGB", "depth/000021_left.jpg": "L", "GT/000021_left.png": "L"}
    return Triple(*(np.asarray(Image.open(folder / file).convert(mode)) for file, mode in files.items()))


def convert(mode):
    return lambda pixels: Image.fromarray(pixels).convert(mode)


def sixteen_bits(pixels):
    return pixels * np.uint16(257)


def millimetres(depth):
    return 4000 - depth * np.uint16(10)


def metres(depth):
    return millimetres(depth).astype(np.float32) / 1000


def three(pixels):
    return np.dstack([pixels] * 3)


def opaque(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], np.iinfo(pixels.dtype).max, pixels.dtype)])


def with_palette(indices, palette, **info):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    image.info.update(info)
    return image


def speckled(pixels, value):
    return np.where(np.random.default_rng(0).random(pixels.shape) < 0.01, pixels.dtype.type(value), pixels)


DEPTH_FORMS = {
    "8-bit.png": (np.asarray, "high", EXACT),
    "8-bit.bmp": (np.asarray, "high", EXACT),
    "8-bit.tif": (np.asarray, "high", EXACT),
    "8-bit.jpg": (np.asarray, "high", LOSSY),
    "8-bit.pgm": (np.asarray, "high", EXACT),
    "inverted.png": (np.invert, "low", EXACT),
    "grey-alpha.png": (convert("LA"), "high", EXACT),
    "palette.png": (convert("P"), "high", EXACT),
    "three.png": (three, "high", EXACT),
    "three.bmp": (three, "high", EXACT),
    "three.jpg": (three, "high", LOSSY),
    "three-alpha.png": (convert("RGBA"), "high", EXACT),
    "16-bit.png": (sixteen_bits, "high", ROUNDING),
    "mm.png": (millimetres, "low", ROUNDING),
    "mm.tiff": (millimetres, "low", ROUNDING),
    "mm.pgm": (millimetres, "low", ROUNDING),
    "mm.npy": (millimetres, "low", ROUNDING),
    "mm-big-endian.npy": (lambda depth: millimetres(depth).astype(">u2"), "low", ROUNDING),
    "mm-big-endian.tif": (lambda depth: millimetres(depth).astype(">u2"), "low", ROUNDING),
    "mm-int32.tif": (lambda depth: millimetres(depth).astype(np.int32), "low", ROUNDING),
    "mm-int64.npy": (lambda depth: millimetres(depth).astype(np.int64), "low", ROUNDING),
    "mm-three.png": (lambda depth: three(millimetres(depth)), "low", ROUNDING),
    "mm-three.tif": (lambda depth: three(millimetres(depth)), "low", ROUNDING),
    "mm-three-alpha.png": (lambda depth: opaque(three(millimetres(depth))), "low", ROUNDING),
    "metres.tif": (metres, "low", ROUNDING),
    "metres.pfm": (metres, "low", ROUNDING),
    "metres-double.tif": (lambda depth: metres(depth).astype(float), "low", ROUNDING),
    "metres-three.tif": (lambda depth: three(metres(depth)), "low", ROUNDING),
    "metres-half.npy": (lambda depth: metres(depth).astype(np.float16), "low", 0.1),
    "metres-channel-last.npy": (lambda depth: metres(depth)[..., None], "low", ROUNDING),
    "metres-channel-first.npy": (lambda depth: metres(depth)[None], "low", ROUNDING),
    "negative-axis.npy": (lambda depth: -metres(depth), "high", ROUNDING),
    "tiny-unit.npy": (lambda depth: metres(depth) * 1e-12, "low", ROUNDING),
    "zero-holes.png": (lambda depth: speckled(millimetres(depth), 0), "low", 0.2),
    "saturated.png": (lambda depth: speckled(millimetres(depth), 65535), "low", 0.2),
    "nan-holes.tif": (lambda depth: speckled(metres(depth), np.nan), "low", 0.2),
    "infinite-holes.npy": (lambda depth: speckled(metres(depth), np.inf), "low", 0.2),
    "minus-one-holes.npy": (lambda depth: speckled(metres(depth), -1), "low", 0.2),
    "wild.npy": (lambda depth: speckled(depth.astype(np.float32), 1e6), "high", 0.2),
    "larger.png": (lambda depth: depth.repeat(2, 0).repeat(2, 1), "high", ROUNDING),
    "smaller.png": (lambda depth: cv2.resize(depth, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), "high", LOSSY),
}

PICTURE_FORMS = {
    "UPPER.PNG": (np.asarray, EXACT),
    "UPPER.JPG": (np.asarray, LOSSY),
    "plain.bmp": (np.asarray, EXACT),
    "plain.tif": (np.asarray, EXACT),
    "plain.webp": (np.asarray, LOSSY),
    "plain.npy": (np.asarray, EXACT),
    "palette.png": (lambda rgb: Image.fromarray(rgb).quantize(256), 2 * LOSSY),
    "alpha.png": (convert("RGBA"), EXACT),
    "cmyk.jpg": (convert("CMYK"), LOSSY),
    "cmyk.tif": (convert("CMYK"), EXACT),
    "16-bit.png": (sixteen_bits, EXACT),
    "16-bit.tif": (sixteen_bits, EXACT),
    "16-bit-alpha.png": (lambda rgb: opaque(sixteen_bits(rgb)), EXACT),
    "unit-floats.npy": (lambda rgb: rgb / 255, EXACT),
    "wide-integers.npy": (lambda rgb: rgb.astype(np.int64), EXACT),
}

MASK_FORMS = {
    "0-255.png": np.asarray,
    "0-255.bmp": np.asarray,
    "0-1.png": lambda mask: mask // 255,
    "0-1-three.png": lambda mask: three(mask // 255),
    "0-1-red.png": lambda mask: three(mask // 255) * np.uint8([1, 0, 0]),
    "0-1-16-bit.png": lambda mask: mask // np.uint16(255),
    "0-128.png": lambda mask: mask & 128,
    "16-bit.png": sixteen_bits,
    "1-bit.png": convert("1"),
    "1-bit.tif": convert("1"),
    "booleans.npy": lambda mask: mask > 0,
    "floats.npy": lambda mask: mask / 255,
    "integers.npy": lambda mask: (mask > 0).astype(np.int64),
    "palette-red.png": lambda mask: with_palette(mask > 0, [0, 0, 0, 128, 0, 0]),
    "palette-blue.png": lambda mask: with_palette(mask > 0, [0, 0, 0, 0, 0, 128]),
    "palette-white-first.png": lambda mask: with_palette(mask == 0, [255, 255, 255, 0, 0, 0]),
    "palette-blank.png": lambda mask: with_palette(mask > 0, [0] * 6),
    "palette-transparent.png": lambda mask: with_palette(mask > 0, [255, 255, 255, 0, 0, 9], transparency=0),
    "three.png": three,
    "three.jpg": three,
    "red.jpg": lambda mask: three(mask) * np.uint8([1, 0, 0]),
    "opaque.png": convert("RGBA"),
    "zero-alpha.png": lambda mask: np.dstack([three(mask), 0 * mask]),
    "alpha-on-black.png": lambda mask: np.dstack([0 * three(mask), mask]),
    "alpha-on-white.png": lambda mask: np.dstack([0 * mask + 255, mask]),
    "alpha-and-grey.png": lambda mask: np.dstack([mask] * 4),
    "cut-out.png": lambda mask: np.dstack([make_triple(1, *mask.shape).rgb, mask]),
}


@pytest.mark.parametrize("name", DEPTH_FORMS)
def test_depth(clean, tmp_path, name):
    form, near, tolerance = DEPTH_FORMS[name]
    file = save(tmp_path / name, form(clean.depth))
    assert difference(read(clean.rgb, file, near).depth, read(clean.rgb, clean.depth).depth) <= tolerance


@pytest.mark.parametrize("name", PICTURE_FORMS)
def test_picture(clean, tmp_path, name):
    form, tolerance = PICTURE_FORMS[name]
    inputs = read(save(tmp_path / name, form(clean.rgb)), clean.depth)
    assert difference(inputs.rgb, read(clean.rgb, clean.depth).rgb) <= tolerance
    assert inputs.shape == clean.mask.shape


@pytest.mark.parametrize("form", [np.asarray, sixteen_bits, convert("LA")])
def test_grey_picture(clean, tmp_path, form):
    grey = cv2.cvtColor(clean.rgb, cv2.COLOR_RGB2GRAY)
    inputs = read(save(tmp_path / "grey.png", form(grey)), clean.depth)
    np.testing.assert_array_equal(inputs.rgb, read(three(grey), clean.depth).rgb)


@pytest.mark.parametrize("name", MASK_FORMS)
def test_mask(clean, tmp_path, name):
    mask = read_mask(save(tmp_path / name, MASK_FORMS[name](clean.mask)))
    if name.endswith(".jpg"):
        assert np.mean((mask > 128) != (clean.mask > 128)) < 0.003
    else:
        np.testing.assert_array_equal(mask, clean.mask, strict=True)


def test_soft_mask_keeps_its_values(clean, tmp_path):
    soft = cv2.GaussianBlur(clean.mask, (0, 0), 3)
    np.testing.assert_array_equal(read_mask(save(tmp_path / "soft.png", soft)), soft)


# What undoes each EXIF orientation, so that a viewer shows the upright picture again.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def save_turned(path, pixels, orientation, *, tagged):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return save(path, Image.fromarray(pixels).transpose(STORED[orientation]), **({"exif": exif} if tagged else {}))


@pytest.mark.parametrize("companions", ["tagged", "stored as the picture", "upright"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_keeps_the_triple_aligned(clean, tmp_path, orientation, companions):
    save_turned(tmp_path / "RGB/a.png", clean.rgb, orientation, tagged=True)
    for role, pixels in {"depth": sixteen_bits(clean.depth), "GT": clean.mask}.items():
        if companions == "upright":
            save(tmp_path / role / "a.png", pixels)
        else:
            save_turned(tmp_path / role / "a.png", pixels, orientation, tagged=companions == "tagged")
    (dataset,) = open_all(tmp_path, near="high")
    batch, expected = everything(dataset), read(clean.rgb, clean.depth, size=32)
    np.testing.assert_array_equal(batch.rgb[0], expected.rgb)
    assert difference(batch.depth[0], expected.depth) <= ROUNDING
    assert difference(batch.mask[0], cv2.resize(clean.mask, (32, 32), interpolation=cv2.INTER_AREA)) == 0
    np.testing.assert_array_equal(dataset.mask(0), clean.mask)


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize("suffix", ["jpg", "webp", "tif"])
def test_exif_in_each_format(clean, tmp_path, suffix, orientation):
    picture = save_turned(tmp_path / f"a.{suffix}", clean.rgb, orientation, tagged=True)
    depth = save_turned(tmp_path / "depth.tif", sixteen_bits(clean.depth), orientation, tagged=suffix != "tif")
    inputs, expected = read(picture, depth), read(clean.rgb, clean.depth)
    assert inputs.shape == expected.shape
    assert difference(inputs.rgb, expected.rgb) <= 2 * LOSSY
    assert difference(inputs.depth, expected.depth) <= ROUNDING
