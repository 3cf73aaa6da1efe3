"""Every score against PySODMetrics."""

import cv2
import numpy as np
import py_sod_metrics
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dqpfp_jax.scores import score_map, summarise

pytestmark = [
    pytest.mark.filterwarnings("ignore:This class will be removed:UserWarning:py_sod_metrics"),
    # The reference takes the mean of an empty block.
    pytest.mark.filterwarnings("ignore:Mean of empty slice:RuntimeWarning"),
    pytest.mark.filterwarnings("ignore:invalid value encountered in scalar divide:RuntimeWarning:numpy"),
]

TOLERANCE = 1e-6


def reference(pairs):
    results = {}
    for name in ("MAE", "Smeasure", "Fmeasure", "Emeasure", "WeightedFmeasure"):
        metric = getattr(py_sod_metrics, name)()
        for saliency, mask in pairs:
            metric.step(saliency, mask)
        results |= metric.get_results()
    return {
        "mae": results["mae"],
        "s_measure": results["sm"],
        "adaptive_f": results["fm"]["adp"],
        "adaptive_e": results["em"]["adp"],
        "weighted_f": results["wfm"],
        "f_curve": results["fm"]["curve"][::-1],
        "e_curve": results["em"]["curve"][::-1],
        "precision": results["pr"]["p"][::-1],
        "recall": results["pr"]["r"][::-1],
    }


def assert_equals_reference(saliency, mask):
    expected = reference([(saliency, mask)])
    if mask.size == 1:  # where the reference divides E by its epsilon alone
        expected |= {name: expected[name] * np.spacing(1) for name in ("e_curve", "adaptive_e")}
    for name, score in vars(score_map(saliency, mask)).items():
        assert np.isfinite(score).all(), name
        if name != "s_measure" or not np.isnan(expected[name]):
            np.testing.assert_allclose(score, expected[name], rtol=0, atol=TOLERANCE, err_msg=name)


def assert_summary_equals_reference(pairs):
    expected = reference(pairs)
    del expected["precision"], expected["recall"]
    for letter in "fe":
        curve = expected.pop(f"{letter}_curve")
        expected |= {f"max_{letter}": curve.max(), f"mean_{letter}": curve.mean()}
    summary = summarise(score_map(*pair) for pair in pairs)
    assert summary == pytest.approx({"count": len(pairs), **expected}, rel=0, abs=TOLERANCE)


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def mask_of(shape, *windows):
    mask = np.zeros(shape, np.uint8)
    for window in windows:
        mask[window] = 255
    return mask


levels = st.integers(0, 255)
seeds = st.integers(0, 2**16)
shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))


def maps(shape):
    return st.one_of(
        seeds.map(lambda seed: noise(shape, seed)),
        levels.map(lambda level: np.full(shape, level, np.uint8)),
        arrays(np.uint8, shape),
    )


def masks(shape):
    return st.one_of(
        st.tuples(seeds, levels).map(lambda drawn: (noise(shape, drawn[0]) > drawn[1]) * np.uint8(255)),
        st.tuples(*map(st.slices, shape)).map(lambda window: mask_of(shape, window)),
        arrays(np.uint8, shape, elements=st.sampled_from([0, 128, 129, 255])),
    )


@settings(max_examples=200)
@given(shapes.flatmap(lambda shape: st.tuples(maps(shape), masks(shape))))
def test_any_map_and_mask(pair):
    assert_equals_reference(*pair)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (3, 70), (17, 23)], ids=str)
@pytest.mark.parametrize("window", [np.s_[:0], np.s_[:], (0, 0), (-1, -1)], ids=["empty", "full", "first", "last"])
def test_empty_full_and_one_pixel_masks(shape, window):
    mask = mask_of(shape, window)
    for saliency in (noise(shape), mask, 255 - mask, *(np.full(shape, level, np.uint8) for level in (0, 77, 255))):
        assert_equals_reference(saliency, mask)


@pytest.mark.parametrize("shape", [(13, 17), (150, 190)], ids=str)
def test_constant_maps_where_rounding_decides_the_score_of_a_flat_block(shape):
    for level in range(0, 256, 5):
        assert_equals_reference(np.full(shape, level, np.uint8), mask_of(shape, (4, 5)))


@given(levels, levels)
@example(0, 255)
def test_every_level_reaches_the_same_thresholds_after_the_stretch(one_end, other_end):
    saliency = np.tile(np.arange(min(one_end, other_end), max(one_end, other_end) + 1).astype(np.uint8), (4, 1))
    assert_equals_reference(saliency, noise(saliency.shape))


def test_a_level_exactly_on_the_adaptive_threshold():
    for level in range(128, 255, 3):
        row = np.array([0, 0, 0, 2 * level - 255, level, 255], np.uint8)  # Its mean is level / 2.
        saliency = np.tile(row, (7, 3))
        assert_equals_reference(saliency, (saliency >= level) * np.uint8(255))


@given(seeds)
def test_ties_between_nearest_foreground_pixels(seed):
    scattered = (noise((48, 48), seed) > 245) * np.uint8(255)
    assert_equals_reference(noise(scattered.shape, seed + 1), scattered)


@pytest.mark.parametrize("shape", [(400, 500), (12, 9000), (9000, 12)], ids=str)
def test_false_alarms_far_from_the_object(shape):
    assert_equals_reference(noise(shape), mask_of(shape, np.s_[2:9, 3:10]))
    mask = mask_of(shape, np.s_[2:9, 3:10], np.s_[-10:-2:3, -11:-1:2], np.s_[-7:-5, -12:-10])
    near_the_object = cv2.dilate(mask, np.ones((15, 15), np.uint8))
    assert_equals_reference(noise(shape) & near_the_object, mask)


def test_views_of_other_arrays():
    saliency, mask = noise((30, 40, 3))[..., 1], mask_of((30, 40), np.s_[5:20, 8:15])
    assert_equals_reference(saliency[::-1], mask[::-1])
    assert_equals_reference(saliency.T, mask.T)


def test_a_summary_averages_the_curves_before_taking_their_peaks():
    mask = mask_of((20, 30), np.s_[4:12, 6:20])
    assert_summary_equals_reference([(noise(mask.shape, seed) // seed | mask // 3, mask) for seed in range(1, 6)])


@pytest.mark.parametrize("method", ["Method_1", "Method_2"])
@pytest.mark.parametrize("dataset", ["Dataset_1", "Dataset_2"])
def test_published_maps(real_data, method, dataset):
    map_folder = real_data / "scored_maps" / "maps" / method / dataset
    pairs = [
        [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in (map_folder / mask_path.name, mask_path)]
        for mask_path in sorted((real_data / "scored_maps" / "GT" / dataset).iterdir())
    ]
    assert_summary_equals_reference(pairs)
