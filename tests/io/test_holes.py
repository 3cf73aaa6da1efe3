"""Zeros in 8 bits, and backgrounds past a sensor's range."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.depth import likely_near
from tests.samples import correlation, difference, make_triple, motorcycle, open_all, read, save, write_dataset

RGB, DEPTH, MASK = make_triple(0, 240, 320)
MILLIMETRES = 4000 - DEPTH * np.uint16(10)
INSIDE = cv2.resize(MASK, (64, 64), interpolation=cv2.INTER_AREA)


def assert_stands_out(depth, inside, lost):
    """The object is nearer than all the lost background, and much nearer than what is beside it."""
    assert depth[inside].min() > np.quantile(depth[lost], 0.99)
    for row in np.flatnonzero(inside.any(axis=1) & (lost.sum(axis=1) > 8)):
        assert depth[row, inside[row]].min() > np.median(depth[row, lost[row]]) + 0.15 * 65535


@pytest.mark.parametrize("near", ["low", "high"])
@pytest.mark.parametrize("scale", [0.02, 0.03, 0.05])
def test_zeros_that_stand_apart_in_8_bits_are_holes(near, scale):
    rgb, mm = motorcycle()
    depth = np.rint(mm * scale).astype(np.uint8)
    result = read(rgb, depth, near).depth
    np.testing.assert_array_equal(result, read(rgb, depth, near, zero="hole").depth)
    assert abs(correlation(result, read(rgb, mm, "low").depth)) > 0.999


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("limit", [2600, 3200, 4200])
def test_a_true_zero_background_is_a_value(dtype, limit):
    rgb, mm = motorcycle()
    disparity = np.where((mm > 0) & (mm < limit), 4e5 / np.maximum(mm, 1), 0).astype(dtype)
    np.testing.assert_array_equal(read(rgb, disparity).depth, read(rgb, disparity, zero="value").depth)


@pytest.mark.parametrize("depth", [np.where(MASK, 0, 255 - DEPTH), 200 - DEPTH.clip(0, 200)], ids=["flat", "clipped"])
def test_a_nearest_object_at_zero_is_kept(depth):
    assert read(RGB, depth, "low").depth[INSIDE == 255].min() == 65535


def test_8_bits_are_likely_distances_only_with_holes_and_a_ground():
    mm = motorcycle()[1]
    distances = (mm // 32).astype(np.uint8)
    forms = {"low": [mm, distances], "high": [DEPTH, DEPTH * (MASK > 0), ~distances * (mm > 0), ~DEPTH]}
    for near, depths in forms.items():
        assert {likely_near(decode(depth, "depth")) for depth in depths} == {near}


@given(
    st.sampled_from([(0, 1, "u2"), (0, 0.05, "u1"), *((each, 1e-3, "f4") for each in (0, -1, np.nan, np.inf))]),
    st.integers(2100, 3300),
    st.integers(0, 5),
)
def test_the_object_stays_nearer_than_a_background_past_the_range(encoding, limit, seed):
    (marker, unit, dtype), (rgb, disparity, mask) = encoding, make_triple(seed, 120, 160)
    mm = 4000 - disparity * 10.0
    depth = read(rgb, np.where(mm > limit, marker, mm * unit).astype(dtype), "low").depth
    inside, lost = (cv2.resize(np.float32(each), (64, 64), interpolation=3) == 1 for each in (mask > 0, mm > limit))
    assert_stands_out(depth, inside, lost)


def test_a_missing_background_is_far_in_disparity_too():
    depth = read(RGB, np.where(MASK, DEPTH, np.nan)).depth
    assert_stands_out(depth, INSIDE == 255, INSIDE == 0)


def test_infinity_is_far_even_in_a_window():
    window = np.zeros(MASK.shape, bool)
    window[170:225, 190:280] = True
    marked, unknown = (read(RGB, np.where(window, each, MILLIMETRES), "low").depth[55, 46] for each in (np.inf, np.nan))
    assert marked < unknown - 0.1 * 65535


@pytest.mark.parametrize(
    "hole",
    [np.s_[170:, 60:], np.s_[130:220, 180:300], np.s_[:20], np.s_[:, 300:]],
    ids=["below", "inner", "top", "side"],
)
def test_other_large_holes_take_the_nearest_value(hole):
    flat = np.where(MASK, 1000, 2000).astype(np.uint16)
    holed = flat.copy()
    holed[hole] = 0
    assert difference(read(RGB, holed, "low").depth, read(RGB, flat, "low").depth) < 2


@pytest.mark.parametrize(
    ("name", "unit"), [("a.pgm", np.uint16(1)), ("a.tif", np.int32(1)), ("a.npy", 1.0), ("a.pfm", np.float32(1e-3))]
)
def test_saturation_reads_as_from_png(tmp_path, name, unit):
    rgb, mm = motorcycle()
    saturated = np.where(mm > 3200, np.uint16(65535), mm)
    expected = read(rgb, save(tmp_path / "a.png", saturated), "low").depth
    assert difference(read(rgb, save(tmp_path / name, saturated * unit), "low").depth, expected) < 0.01


@pytest.mark.parametrize("near", ["low", "high"])
def test_a_zero_background_does_not_turn_a_sets_polarity(tmp_path, near):
    write_dataset(tmp_path)
    for seed in range(3):
        disparity = make_triple(seed).depth
        save(
            tmp_path / f"depth/{seed}.png",
            (disparity if near == "high" else 265 - disparity.astype(int)).astype(np.uint8) * (disparity > 50),
        )
    assert open_all(tmp_path)[0].describe()["near"] == near
