import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.masks import read_map, read_mask
from tests.samples import make_triple, save

RGB, DEPTH, MASK = make_triple(0)
SHAPES = hnp.array_shapes(min_dims=2, max_dims=2, max_side=12)


@given(hnp.arrays(bool, SHAPES), st.sampled_from([(np.uint8, 1), (np.uint8, 255), (np.uint16, 65535), (float, 1)]))
def test_binary_masks_of_any_type(inside, encoding):
    dtype, white = encoding
    np.testing.assert_array_equal(read_mask((inside * white).astype(dtype)), inside * np.uint8(255), strict=True)


@given(hnp.arrays(np.uint8, SHAPES))
def test_maps_keep_their_values(values):
    for form in (values, values * np.uint16(257), np.dstack([values] * 3), values / 255):
        np.testing.assert_array_equal(read_map(form), values, strict=True)


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
def test_nearly_grey_masks_equal_opencvs_reading(tmp_path, suffix):
    tint = np.random.default_rng(0).integers(0, 3, (*MASK.shape, 3), np.uint8)
    file = save(tmp_path / f"a.{suffix}", cv2.blur(MASK, (5, 5)).clip(0, 250)[..., None] + tint)
    np.testing.assert_array_equal(read_mask(file), cv2.imread(str(file), cv2.IMREAD_GRAYSCALE))


def test_real_masks_equal_opencvs_reading(real_data):
    files = [*real_data.glob("real/*/GT/*"), *real_data.glob("scored_maps/GT/*/*")]
    assert files
    for file in files:
        np.testing.assert_array_equal(read_mask(file), cv2.imread(str(file), cv2.IMREAD_GRAYSCALE))


def test_each_labelled_object_is_foreground():
    labels = np.zeros((40, 40), np.uint8)
    labels[:20, :20], labels[30:34, 30:34] = 1, 2
    colours = np.uint8([[0, 0, 0], [255, 255, 0], [0, 0, 128]])
    for form in (labels, colours[labels]):
        np.testing.assert_array_equal(read_mask(form), (labels > 0) * 255)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (RGB, "not flat colours on black"),
        (cv2.applyColorMap(MASK, cv2.COLORMAP_VIRIDIS), "not flat colours on black"),
        (DEPTH // 4, "would read as empty"),
        (MASK // 255 + 1, "would read as empty"),
        (np.uint8([[0, 1, 1, 255]]), "either 1 or 255"),
    ],
)
def test_ambiguous_masks_are_refused(mask, message):
    with pytest.raises(InputError, match=message):
        read_mask(mask)


def test_a_map_in_the_alpha_channel_is_read_and_a_colourised_one_refused():
    np.testing.assert_array_equal(read_map(np.dstack([0 * DEPTH, DEPTH])), DEPTH)
    with pytest.raises(InputError, match="colour map"):
        read_map(cv2.applyColorMap(DEPTH, cv2.COLORMAP_JET))
