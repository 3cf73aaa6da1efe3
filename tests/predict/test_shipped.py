"""The shipped weights, on real pictures that they never saw. The figures are those of docs/starter.md."""

import functools

import huggingface_hub
import numpy as np
import pytest

from benchmarks import depth_study
from dqpfp_jax import Predictor, recipes, train
from dqpfp_jax.cli import main
from dqpfp_jax.errors import InputError
from dqpfp_jax.predict import to_grey_levels
from dqpfp_jax.report.analysis.conditions import change
from dqpfp_jax.scores import score_map
from dqpfp_jax.weights import load_weights
from dqpfp_jax.weights.code import network_code_changed
from dqpfp_jax.weights.file import weights_file
from tests.samples import FIRST_STARTER, open_all

BOTH = ["starter", pytest.param("large", marks=pytest.mark.slow)]
CARD = {
    "starter": {"real": 0.857, "sensor/tabletop": 0.958, "sensor/rooms": 0.701},
    "large": {"real": 0.887, "sensor/tabletop": 0.944, "sensor/rooms": 0.772},
}
predictor_of = functools.cache(Predictor)


def overlap(first, second):
    return ((first > 0.5) & (second > 0.5)).sum() / ((first > 0.5) | (second > 0.5)).sum()


def s_measure(weights, folder, *, with_depth=True):
    """With default flags."""
    predictor, scores = predictor_of(weights), []
    for dataset in open_all(folder, "test", near="low"):
        files = [dataset.triples.files(index) for index in range(len(dataset))]
        for index, each in enumerate(predictor.stream((rgb, depth if with_depth else None) for rgb, depth, _ in files)):
            scores.append(score_map(to_grey_levels(each), dataset.mask(index), weighted=False).s_measure)
    return np.mean(scores)


@pytest.mark.parametrize(("name", "most_bytes"), [("starter", 6e6), ("large", 8e6)])
def test_they_are_small_take_any_depth_or_none_and_credit_their_data(name, most_bytes):
    weights = load_weights(name, check_fit=False)
    assert weights_file(name).stat().length < most_bytes
    assert weights.takes_either_polarity and weights.takes_no_depth and not weights.on_generated_scenes
    assert all(author in " ".join(weights.credit) for author in ("Wang, Lu", "Silberman", "Shi, Yan"))


@pytest.mark.parametrize("name", BOTH)
def test_a_faster_operation_does_not_make_their_network_look_edited(name):
    assert not network_code_changed(load_weights(name, check_fit=False))


def test_the_starter_scores_as_its_card_says_and_depth_helps(real_data):
    with_depth = s_measure("starter", real_data / "real")
    assert with_depth == pytest.approx(CARD["starter"]["real"], abs=0.005)
    assert s_measure("starter", real_data / "real", with_depth=False) <= with_depth - 0.02


@pytest.mark.slow
def test_version_1s_starter_scores_as_it_did(real_data):
    assert s_measure(FIRST_STARTER, real_data / "real") >= 0.87


@pytest.mark.slow
@pytest.mark.parametrize("folder", CARD["large"])
def test_large_scores_as_its_card_says(folder, real_data):
    assert s_measure("large", real_data / folder) == pytest.approx(CARD["large"][folder], abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["starter", pytest.param("large", marks=pytest.mark.xfail(strict=True, reason="as its card says"))]
)
def test_depth_never_hurts_and_the_gate_falls_for_another_scenes(name, real_data):
    trials, study = depth_study.measure(name, [str(real_data / each) for each in CARD[name]], "rooms=low")
    clean, flat, other = (depth_study.FULL_STRENGTH[each] for each in ("as it is", "none", "other_scene"))
    for folder, expected in CARD[name].items():
        rows = depth_study.rows_of(str(real_data / folder), trials, study)
        assert rows[clean]["s_measure"].mean() == pytest.approx(expected, abs=0.002)
        assert rows[clean]["s_measure"].mean() >= rows[flat]["s_measure"].mean() - 0.005
    assert min(records["s_measure"].mean() for records in study.values()) >= study[flat]["s_measure"].mean() - 0.01
    assert change(study, other, "alpha").high < 0


@pytest.mark.parametrize("texture", ["grass", "brick", "gravel"])
@pytest.mark.parametrize("name", BOTH)
def test_an_empty_scene_has_no_object(name, texture):
    picture = getattr(pytest.importorskip("skimage.data"), texture)()
    floor = np.tile(1 / np.linspace(1 / 3000, 1 / 800, 512)[:, None], (1, 512)).astype(np.uint16)
    assert all((predictor_of(name)(picture, depth) > 0.5).mean() < 0.01 for depth in (floor, None))


@pytest.mark.parametrize("name", BOTH)
def test_a_sensors_raw_frame_gives_the_mask_of_its_filled_version(name, real_data):
    rgb, raw, filled = (real_data / "kinect" / name for name in ("rgb.jpg", "depth_raw_mm.png", "depth_filled_mm.png"))
    predictor = predictor_of(name)
    probabilities = predictor(rgb, raw)
    np.testing.assert_array_equal(probabilities, predictor(rgb, raw, near="low"))
    assert 0.01 < (probabilities > 0.5).mean() < 0.6
    assert overlap(probabilities, predictor(rgb, filled)) > 0.7


@pytest.mark.parametrize("name", BOTH)
def test_disparity_with_infinite_holes_finds_the_motorcycle(name):
    rgb, _, disparity = pytest.importorskip("skimage.data").stereo_motorcycle()
    assert np.isinf(disparity).any()
    probabilities = predictor_of(name)(rgb, disparity)
    assert probabilities[230:300, 320:420].mean() > 0.5 > probabilities[:60].mean()  # the engine, and the shelves
    assert overlap(probabilities, predictor_of(name)(rgb, disparity, near="high")) > 0.7


def test_large_says_what_it_needs_when_offline(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"need their backbone.*dinov2.*starter weights work offline"):
        Predictor("large")


@pytest.mark.slow
def test_large_exports_and_fine_tunes_into_a_small_file(tmp_path):
    for target in ("onnx", "pytorch"):
        assert main(["export", "--weights=large", f"--to={target}", f"--out={tmp_path / target}"]) == 0
    changes = {"initial_weights": "large", "image_size": 32, "batch_size": 2, "epochs": 1, "data.test_scenes": 2}
    train(recipes.override(recipes.large(), changes | {"data.scenes_per_epoch": 4}), tmp_path / "run")
    assert weights_file(tmp_path / "run").stat().length < 15e6
    assert load_weights(tmp_path / "run").ancestry[0]["datasets"] == load_weights("large").training["datasets"]
