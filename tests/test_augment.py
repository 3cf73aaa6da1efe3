import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from dqpfp_jax.augment import augment
from dqpfp_jax.augment.colour import enhance
from dqpfp_jax.augment.geometry import source_points, warp
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.synthetic.scenes import Scenes

PICTURE = Scenes("augment", 1, 64, seed=1).take(np.arange(1)).rgb[0]
PLANES = PICTURE.transpose(2, 0, 1) / np.float32(255)
ENHANCERS = {"brightness": "Brightness", "contrast": "Contrast", "saturation": "Color", "sharpness": "Sharpness"}
compiled = jax.jit(augment)


def grey_levels_apart(planes, picture):
    return np.abs(255 * np.asarray(planes).transpose(1, 2, 0) - np.asarray(picture))


def warped(flip=False, kept=(1, 1), shift=(0, 0), degrees=0.0):
    return warp(PLANES, source_points((64, 64), flip=flip, kept=kept, shift=shift, degrees=degrees))


@given(st.sampled_from(sorted(ENHANCERS)), st.floats(0, 3))
def test_colour_is_pillows(name, factor):
    expected = getattr(ImageEnhance, ENHANCERS[name])(Image.fromarray(PICTURE)).enhance(factor)
    ours = enhance(PLANES, **dict.fromkeys(ENHANCERS, 1.0) | {name: factor})
    assert grey_levels_apart(ours, expected).max() < 2.1  # Pillow rounds the base, then truncates the blend


def test_flip_and_crop_are_pillows():
    picture = Image.fromarray(PICTURE)
    assert grey_levels_apart(warped(flip=True), picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)).max() < 1e-3
    crop = picture.resize((64, 64), Image.Resampling.BILINEAR, box=(4, 0, 64, 56))
    assert grey_levels_apart(warped(kept=(56 / 64, 60 / 64), shift=(-4 / 64, 2 / 64)), crop).max() < 1.1


@pytest.mark.parametrize("degrees", [-15.0, 7.0])
def test_rotation_is_pillows(degrees):
    expected = Image.fromarray(PICTURE).rotate(degrees, Image.Resampling.BILINEAR)
    assert grey_levels_apart(warped(degrees=degrees), expected).max() < 1.1


@given(st.integers(0, 1000))
def test_picture_depth_and_mask_move_together(seed):
    mask = Scenes("augment", 4, 64, seed).take(np.arange(4)).mask / np.float32(255)
    rgb, depth, moved = map(np.asarray, compiled(np.stack([mask / 2] * 3, -1), mask, mask, key=jax.random.key(seed)))
    np.testing.assert_allclose(depth, moved, atol=1e-6)
    assert all(np.corrcoef(a[..., 0].ravel(), b.ravel())[0, 1] > 0.98 for a, b in zip(rgb, moved, strict=True))
    assert rgb.min() >= 0 and rgb.max() <= 1


def test_flips_and_rotations_come_as_often_as_the_recipe_says():
    left = np.broadcast_to(np.arange(64) < 32, (1000, 64, 64)).astype(np.float32)
    _, depth, mask = map(
        np.asarray, compiled(np.stack([left] * 3, -1), np.ones_like(left), left, key=jax.random.key(0))
    )
    assert mask[:, 32, 48].mean() == pytest.approx(0.5, abs=0.05)
    assert (np.abs(mask[:, 16] - mask[:, 48]).max(1) > 1e-3).mean() == pytest.approx(0.2, abs=0.04)
    assert (depth[:, 8:-8, 8:-8] > 0.999).all()


@given(st.integers(0, 1000))
def test_an_accelerator_gets_the_same_pictures_from_one_gather(seed):
    rng = np.random.default_rng(seed)
    arrays = [rng.random((6, 24, 40, *channels), np.float32) for channels in ((3,), (), ())]
    with formulation("plain"):
        ours = compiled(*arrays, key=jax.random.key(seed))
        assert compiled.lower(*arrays, key=jax.random.key(seed)).as_text().count('"stablehlo.gather"(') == 1
    with formulation("tuned"):
        for plain, tuned in zip(ours, compiled(*arrays, key=jax.random.key(seed)), strict=True):
            np.testing.assert_allclose(plain, tuned, atol=1e-4)
