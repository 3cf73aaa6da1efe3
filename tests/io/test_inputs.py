import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from PIL import Image

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions, read_inputs
from tests.samples import correlation, difference, make_triple, read, save

RGB, DEPTH, MASK = make_triple(0, 240, 320)
MILLIMETRES = 4000 - DEPTH * np.uint16(10)
SHAPES = hnp.array_shapes(min_dims=2, max_dims=2, max_side=20)


def test_kinect_files_agree(real_data):
    kinect = real_data / "kinect"
    filled, eight_bits, raw = (
        read(kinect / "rgb.jpg", kinect / f"depth_{name}.png", "low", size=256).depth
        for name in ("filled_mm", "8bit", "raw_mm")
    )
    assert correlation(filled, eight_bits) >= 0.99
    assert correlation(filled, raw) >= 0.90


@given(
    hnp.arrays(st.sampled_from([np.uint8, np.uint16, np.int32, np.float16, np.float32, np.float64]), SHAPES),
    st.sampled_from(["low", "high"]),
    st.sampled_from(["auto", "hole", "value"]),
)
def test_any_depth_is_flat_or_fills_the_range(depth, near, zero):
    before = depth.copy()
    result = read(np.zeros((*depth.shape, 3), np.uint8), depth, near, size=8, zero=zero).depth
    assert (result.shape, result.dtype) == ((8, 8), np.uint16)
    assert (result.min(), result.max()) in [(0, 0), (0, 65535)]
    np.testing.assert_array_equal(depth, before)


@given(st.floats(1e-6, 1e6), st.floats(0, 100))
def test_unit_and_offset_do_not_matter(scale, offset):
    assert difference(read(RGB, (DEPTH + offset) * scale).depth, read(RGB, DEPTH).depth) < 0.01


@pytest.mark.parametrize("value", [0.0, 1.7, np.nan, np.inf])
@pytest.mark.parametrize("near", ["low", "high"])
def test_flat_or_missing_depth_is_zero(value, near):
    assert not read(RGB, np.full(DEPTH.shape, value), near, size=50).depth.any()


@pytest.mark.parametrize(
    ("dtype", "near", "zero", "is_hole"),
    [
        (np.uint16, "low", "auto", True),
        (np.float32, "low", "auto", True),
        (np.uint16, "high", "auto", False),
        (np.uint8, "low", "auto", False),
        (np.uint8, "low", "hole", True),
        (np.uint16, "high", "hole", True),
        (np.uint16, "low", "value", False),
    ],
)
def test_when_zero_is_a_hole(dtype, near, zero, is_hole):
    whole = np.where(MASK, 100, 200).astype(dtype)
    holed = whole.copy()
    holed[200:, 250:] = 0
    assert np.array_equal(read(RGB, holed, near, zero=zero).depth, read(RGB, whole, near).depth) == is_hole


def test_transparent_and_masked_depth_are_holes():
    hole = np.zeros(DEPTH.shape, bool)
    hole[200:, 250:] = True
    expected = read(RGB, np.where(hole, np.nan, DEPTH)).depth
    np.testing.assert_array_equal(read(RGB, np.dstack([DEPTH, ~hole * np.uint8(255)])).depth, expected)
    np.testing.assert_array_equal(read(RGB, np.ma.masked_array(DEPTH, hole)).depth, expected)


def test_a_window_out_of_range_stays_far_and_leaves_half_the_range():
    depth = MILLIMETRES.copy()
    depth[:100, 250:] = 65535
    result = read(RGB, depth, "low").depth
    assert result[5, 60] == 0
    assert np.ptp(result[:, :45]) > 0.45 * 65535


def test_a_small_near_object_is_not_taken_for_noise():
    depth = np.linspace(3000, 3050, DEPTH.size).reshape(DEPTH.shape)
    depth[100:115, 100:115] = 500
    result = read(RGB, depth, "low").depth
    assert result[28, 21] == 65535
    assert result[:20].max() <= 32768


@pytest.mark.parametrize("height", [20, 700])
def test_fine_stripes_do_not_alias(height):
    stripes = np.zeros((height, 700, 3), np.uint8)
    stripes[:, ::2] = 255
    assert np.abs(read(stripes, stripes[..., 0] * 0).rgb - 127.5).max() < 13


def test_another_aspect_ratio_needs_the_setting():
    square = cv2.resize(DEPTH, (256, 256))
    with pytest.raises(InputError, match=r"256 x 256.*320 x 240.*stretched.*aspect='stretch'.*another camera"):
        read(RGB, square)
    assert difference(read(RGB, square, aspect="stretch").depth, read(RGB, DEPTH).depth) < 0.5


def test_an_unclear_turn_is_refused(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    with pytest.raises(InputError, match=r"a\.png has EXIF orientation 3"):
        read(save(tmp_path / "a.png", 0 * RGB, exif=exif), DEPTH)


@pytest.mark.parametrize("colours", [cv2.COLORMAP_JET, cv2.COLORMAP_INFERNO, cv2.COLORMAP_BONE])
def test_colourised_depth_is_refused(tmp_path, colours):
    with pytest.raises(InputError, match=r"view\.jpg is in colour.*colourised.*raw depth"):
        read(RGB, save(tmp_path / "view.jpg", cv2.applyColorMap(DEPTH, colours)))


@pytest.mark.parametrize("photograph", [RGB, RGB[..., 1]], ids=["colour", "grey"])
@pytest.mark.parametrize("depth", [DEPTH, MILLIMETRES, MILLIMETRES / 1000], ids=["8-bit", "mm", "metres"])
def test_swapped_arguments_are_refused(depth, photograph):
    with pytest.raises(InputError, match="swapped"):
        read(depth, photograph)


def test_polarity_is_not_guessed():
    with pytest.raises(InputError, match=r"near='low' or near='high'.*millimetres.*disparity"):
        read(RGB, DEPTH, "auto")


@pytest.mark.parametrize("option", [{"near": "up"}, {"near": "A=up"}, {"near": None}, {"zero": "0"}, {"aspect": ""}])
def test_options_are_validated(option):
    with pytest.raises(InputError, match=f"{next(iter(option))} must be"):
        DepthOptions(**option)


@pytest.mark.parametrize(
    ("rgb", "message"),
    [
        (RGB.transpose(2, 0, 1), "has shape"),
        (RGB[:0], "has shape"),
        (RGB / 64 - 2, "not normalised"),
        (RGB * np.nan, "values from nan"),
        (RGB.astype(complex), "complex"),
        (RGB.tolist(), "a path, an array or a Pillow image"),
    ],
)
def test_unusable_arrays_are_refused(rgb, message):
    with pytest.raises(InputError, match=message):
        read(rgb, DEPTH)


@pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")
@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.webp", "a.tif", "mm.png", "mm.tif", "mm.npy"])
def test_truncated_and_empty_files_are_named(tmp_path, name, kept):
    file = save(tmp_path / name, MILLIMETRES if name.startswith("mm") else DEPTH)
    content = file.read_bytes()
    file.write_bytes(content[: kept and max(8, int(kept * len(content)))])
    with pytest.raises(InputError, match=f"{name} is {'truncated' if kept else 'empty'}"):
        read(RGB, file)


def test_missing_and_foreign_files_are_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*a\.png"):
        read(tmp_path / "a.png", DEPTH)
    (tmp_path / "a.png").write_text("<html>Sign in to download</html>")
    with pytest.raises(InputError, match=r"a\.png is not in a format"):
        read(tmp_path / "a.png", DEPTH)


@pytest.mark.parametrize(("channels", "planar"), [(3, 2), (2, 1)])
def test_tiffs_that_opencv_would_misread_are_refused(tmp_path, channels, planar):
    content = save(tmp_path / "a.tif", np.dstack([MILLIMETRES] * 3)).read_bytes()
    for tag, (old, new) in {277: (3, channels), 284: (1, planar)}.items():
        content = content.replace(struct.pack("<HHIH", tag, 3, 1, old), struct.pack("<HHIH", tag, 3, 1, new))
    (tmp_path / "a.tif").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.tif is a kind of 16-bit TIFF"):
        read(RGB, tmp_path / "a.tif")


def test_pickles_are_not_loaded(tmp_path):
    with pytest.raises(InputError, match="not a plain array"):
        read(RGB, save(tmp_path / "a.npy", np.array({"depth": DEPTH})))


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    png = io.BytesIO()
    Image.fromarray(DEPTH).save(png, "PNG")
    content = png.getvalue()
    header = b"IHDR" + struct.pack(">II", 12000, 11000) + content[24:29]
    (tmp_path / "a.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match=r"a\.png is 12000 x 11000, over the limit of 128 megapixels"):
        read(tmp_path / "a.png", DEPTH)


@pytest.mark.parametrize("size", [(12000, 11000), (16320, 12240)])
def test_a_huge_jpeg_is_called_large_and_not_damaged(tmp_path, size):
    content = bytearray(save(tmp_path / "a.jpg", RGB).read_bytes())
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, *size)
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.jpg is .*(large|limit).* megapixels"):
        read(tmp_path / "a.jpg", DEPTH)


@pytest.mark.slow
def test_the_command_line_reads_a_108_megapixel_jpeg_without_a_warning(tmp_path):
    pair = save(tmp_path / "a.jpg", cv2.resize(RGB, (12000, 9000))), save(tmp_path / "d.png", DEPTH)
    program = "import sys; from dqpfp_jax.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "predict", *pair, "--out", tmp_path / "maps"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr == ""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")  # as the command line does
@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_108_megapixel_picture_is_read(tmp_path, suffix):
    inputs = read(save(tmp_path / f"a.{suffix}", cv2.resize(RGB, (12000, 9000))), DEPTH)
    assert inputs.shape == (9000, 12000)
    assert difference(inputs.rgb, read(RGB, DEPTH).rgb) < 2


def test_reading_needs_neither_jax_nor_tfds():
    code = "import sys, dqpfp_jax.commands.check; sys.exit(bool({'jax', 'tensorflow_datasets'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_millimetres_after_an_8_bit_read_are_refused(tmp_path):
    cv2.imwrite(str(tmp_path / "depth.png"), np.linspace(600, 4000, 48 * 64).astype(np.uint16).reshape(48, 64))
    rgb = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    with pytest.raises(InputError, match="IMREAD_UNCHANGED"):
        read_inputs(rgb, cv2.imread(str(tmp_path / "depth.png")), size=32, options=DepthOptions("low"))
