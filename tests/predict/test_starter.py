"""The shipped weights, on real pictures that they never saw."""

import collections

import numpy as np
import pytest

from dqpfp_jax import Predictor
from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.predict import to_grey_levels
from dqpfp_jax.scores import score_map, summarise
from dqpfp_jax.weights import STARTER


@pytest.fixture(scope="module")
def starter():
    return Predictor()


def overlap(first, second):
    return ((first > 0.5) & (second > 0.5)).sum() / ((first > 0.5) | (second > 0.5)).sum()


def test_they_are_small_and_need_no_near(starter):
    assert STARTER.stat().st_size < 6e6
    assert starter.weights.takes_either_polarity and not starter.weights.on_generated_scenes


def test_they_score_as_their_card_says_and_depth_helps_either_way_round(starter, real_data):
    records = collections.defaultdict(list)
    for dataset in open_datasets(str(real_data / "real"), split="test", size=32, options=DepthOptions()):
        near = dataset.describe()["near"]
        for index in range(len(dataset)):
            (rgb, depth, _), mask = dataset.triples.files(index), dataset.mask(index)
            cases = {
                "real": (depth, near),
                "inverted": (depth, {"low": "high", "high": "low"}[near]),
                "unstated": (depth, None),
                "flat": (np.zeros(mask.shape, np.uint8), None),
            }
            for name, case in cases.items():
                records[name].append(score_map(to_grey_levels(starter(rgb, *case)), mask, weighted=False))
    scores = {name: summarise(each)["s_measure"] for name, each in records.items()}
    print(scores)
    assert len(records["real"]) == 40
    assert min(scores["real"], scores["unstated"]) >= 0.87
    assert abs(scores["real"] - scores["inverted"]) < 0.01
    assert 0.82 <= scores["flat"] <= scores["real"] - 0.02


def test_a_sensors_raw_frame_gives_the_mask_of_its_filled_version(starter, real_data):
    rgb, raw, filled = (real_data / "kinect" / name for name in ("rgb.jpg", "depth_raw_mm.png", "depth_filled_mm.png"))
    probabilities = starter(rgb, raw)
    np.testing.assert_array_equal(probabilities, starter(rgb, raw, near="low"))
    assert 0.01 < (probabilities > 0.5).mean() < 0.6
    assert overlap(probabilities, starter(rgb, filled)) > 0.7


def test_disparity_with_infinite_holes_finds_the_motorcycle(starter):
    rgb, _, disparity = pytest.importorskip("skimage.data").stereo_motorcycle()
    assert np.isinf(disparity).any()
    probabilities = starter(rgb, disparity)
    assert probabilities[230:300, 320:420].mean() > 0.5 > probabilities[:60].mean()  # the engine, and the shelves
    assert overlap(probabilities, starter(rgb, disparity, near="high")) > 0.7
