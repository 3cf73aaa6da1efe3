import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from benchmarks.beyond_maps.edges import boundary_iou, iou
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.inputs import DepthOptions, scaled_inputs, upright_depth
from dqpfp_jax.predict.cutouts.backgrounds import checked_background, on_background
from dqpfp_jax.predict.cutouts.cutting import cut_out
from dqpfp_jax.predict.cutouts.guided_filter import guided
from tests.samples import make_triple

SKY, RED = np.array([[[90, 160, 250]]]), np.array([[[200, 40, 30]]])


def star(height, width):
    """A red shape against the sky, its true opacity, and logits whose outline is round and a little off."""
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    inside = np.hypot(x, y) < 0.5 + 0.04 * np.sin(9 * np.arctan2(y, x))
    opacity = cv2.GaussianBlur(inside.astype(float), (0, 0), 1)
    noise = np.random.default_rng(0).normal(0, 1.5, (height, width, 3))
    rgb = (SKY + opacity[..., None] * (RED - SKY) + noise).clip(0, 255).astype(np.uint8)
    logits = cv2.resize(40 * (0.51 - np.hypot(x - 0.015, y)), (96, 96), interpolation=cv2.INTER_AREA).clip(-8, 8)
    return decode(rgb, "picture"), opacity, logits.astype(np.float32)


@pytest.mark.parametrize("shape", [(240, 320), (1500, 2000)])
def test_the_edge_is_the_pictures_own_and_keeps_no_sky(shape):
    picture, opacity, logits = star(*shape)
    rgba = cut_out(picture, logits, None)
    assert boundary_iou(cv2.resize(logits, shape[::-1]) > 0, opacity > 0.5) < 0.75
    assert boundary_iou(rgba[..., 3] > 127, opacity > 0.5) > 0.95
    # On black, any blue beyond the object's own is sky. A perfect mask with the picture's colours leaves over 40.
    shown = on_background(rgba, picture, (0, 0, 0))[..., 2] - 30 * opacity
    assert np.quantile(shown[(opacity > 0.02) & (opacity < 0.98)], 0.99) < 15
    solid = rgba[..., 3] == 255
    np.testing.assert_array_equal(rgba[solid, :3], picture.pixels[solid])


def test_specks_and_pinholes_go_and_real_gaps_and_second_objects_stay():
    logits = np.full((128, 128), -8, np.float32)
    logits[20:100, 20:100], logits[105:125, 105:125], logits[8:11, 60:63] = 8, 8, 8
    logits[40:43, 40:43], logits[60:80, 60:80] = -2, -8
    alpha = cut_out(decode(np.full((128, 128), 99, np.uint8), "picture"), logits, None)[..., 3]
    assert not alpha[:14].any() and alpha[30:50, 30:50].min() == 255
    assert not alpha[64:76, 64:76].any() and alpha[109:121, 109:121].min() == 255


@given(
    arrays(np.float32, (8, 8), elements=st.floats(-50, 50, width=32)),
    st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 4)).flatmap(lambda shape: arrays(np.uint8, shape)),
)
def test_a_cutout_holds_nothing_that_was_cut_away_or_hidden(logits, pixels):
    picture, before = decode(pixels, "picture"), pixels.copy()
    rgba = cut_out(picture, logits, None)
    assert rgba.shape == (*picture.shape, 4) and not rgba[rgba[..., 3] == 0].any() and np.array_equal(pixels, before)
    assert picture.alpha is None or not picture.alpha.any() or (rgba[..., 3] <= picture.alpha).all()
    assert not cut_out(picture, -np.abs(logits), None).any()
    assert on_background(rgba, picture, "blur").shape == (*picture.shape, 3)


def test_a_map_that_is_sure_everywhere_keeps_the_whole_picture():
    rgb = make_triple(0).rgb
    rgba = cut_out(decode(rgb, "picture"), np.full((16, 16), 9, np.float32), None)
    np.testing.assert_array_equal(rgba, cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA))


def test_the_guided_filter_is_the_papers():
    rng = np.random.default_rng(0)
    colours, values = rng.random((20, 24, 3), np.float32), rng.random((20, 24), np.float32)

    def mean(each):
        return ndimage.uniform_filter(each.astype(float), 5, mode="mirror", axes=(0, 1))

    design = np.dstack([colours, np.ones_like(values)])
    normal = mean(design[..., None] * design[..., None, :]) + np.diag([0.01, 0.01, 0.01, 0])[None, None]
    fits = np.linalg.solve(normal, mean(design * values[..., None])[..., None])[..., 0]
    np.testing.assert_allclose(guided(colours, values, 2, 0.01)[0], (mean(fits) * design).sum(axis=2), atol=1e-4)


def test_a_blurred_background_has_no_halo_and_no_detail():
    picture, opacity, logits = star(240, 320)
    picture.pixels[:20:2] = 255
    blurred = on_background(cut_out(picture, logits, None), picture, "blur").astype(int)
    assert np.abs(blurred - SKY)[40:][opacity[40:] < 0.001].max() < 8
    assert np.abs(np.diff(blurred[:20], axis=0)).max() < 12
    np.testing.assert_array_equal(blurred[100:140, 140:180], picture.pixels[100:140, 140:180])


def test_a_background_is_a_word_or_a_colour():
    assert checked_background("white") == checked_background("#fff") == checked_background([255] * 3) == (255,) * 3
    for wrong in ("blurry", "", (1, 2), (0, 0, 256), (0.5, 0.5, 0.5), None):
        with pytest.raises(InputError, match="background is transparent, blur, or a colour"):
            checked_background(wrong)


def test_a_closer_look_gets_the_same_window_of_depth_at_any_resolution():
    rgb, depth, mask = make_triple(0, 240, 320)
    coarse = upright_depth(decode(rgb, "picture"), decode(cv2.resize(depth, (100, 75)), "depth"), DepthOptions("high"))
    window = np.s_[13:170, 31:200]
    inputs = scaled_inputs(decode(rgb, "picture"), coarse, size=64, window=window)
    assert iou(inputs.depth > 45000, cv2.resize(mask[window], (64, 64)) > 127) > 0.95


def test_python_gets_a_cutout_in_one_call(predictor):
    rgb, depth, mask = make_triple(0, 120, 160)
    rgba = predictor.cutout(rgb, depth, "high")
    assert boundary_iou(rgba[..., 3] > 127, mask > 0) > boundary_iou(predictor(rgb, depth, "high") > 0.5, mask > 0)
    green = predictor.cutout(rgb, depth, "high", background="#00b140")
    assert np.unique(green[rgba[..., 3] == 0], axis=0).tolist() == [[0, 177, 64]]
    with pytest.raises(InputError, match="between 0 and 1"):
        predictor.cutout(rgb, depth, threshold=128)
