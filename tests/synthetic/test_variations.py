"""Simulated depth, remixed scenes and degraded depth."""

import dataclasses
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax.cli import main
from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.synthetic.degradations import DEGRADATIONS, WITHOUT_DEGREES, degrade
from dqpfp_jax.synthetic.planes import Scene
from dqpfp_jax.synthetic.remixes import REMIXES, remix
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.synthetic.simulated_depth import simulate_depth
from dqpfp_jax.synthetic.variations import Variations

SCENES = Scenes("variations", 40, 64, seed=0)
CLEAR = SCENES.take(np.array([index for index in range(len(SCENES)) if SCENES.kind(index) == "plain"]))
SEEDS = st.integers(0, 2**32 - 1)


def degraded(name, strength, seed=0, index=0):
    return degrade(CLEAR.depth[index], name, strength, rng=np.random.default_rng(seed), other=CLEAR.depth[index + 1])


def scene(index):
    return Scene(CLEAR.rgb[index], CLEAR.depth[index] / np.float32(65535), CLEAR.mask[index])


def variations(remixes=0.0, degradations=0.0, *, lacks_depth=False, seed=0, **named):
    chances = dict.fromkeys(DEGRADATIONS, degradations) | named
    return Variations(SCENES, 10, seed, np.full(len(SCENES), lacks_depth), dict.fromkeys(REMIXES, remixes), chances)


def lead(depth, mask):
    return depth[mask > 128].mean() - depth[mask <= 128].mean()


@given(st.sampled_from(list(DEGRADATIONS)), st.floats(0, 1), SEEDS, st.booleans())
def test_any_degradation_gives_depth_as_the_reader_would_and_leaves_its_input(name, strength, seed, is_flat):
    depth = np.zeros_like(CLEAR.depth[0]) if is_flat else CLEAR.depth[0].copy()
    depth.flags.writeable = False
    result = degrade(depth, name, strength, rng=np.random.default_rng(seed), other=CLEAR.depth[1])
    assert (result.dtype, result.shape, result.min()) == (np.uint16, depth.shape, 0)
    assert result.max() in (0, 65535)


@pytest.mark.parametrize("name", [name for name in DEGRADATIONS if name not in WITHOUT_DEGREES])
def test_the_damage_grows_with_the_strength(name):
    errors = [
        np.mean([np.abs(degraded(name, strength, i, i) - CLEAR.depth[i].astype(float)).mean() for i in range(8)])
        for strength in (0, 0.1, 0.5, 1)
    ]
    assert errors[0] == 0 and all(np.diff(errors) > 0)


def test_the_degradations_that_have_one_right_answer():
    np.testing.assert_allclose(degraded("inversion", 1), 65535 - CLEAR.depth[0], atol=1)
    np.testing.assert_allclose(degraded("other_scene", 1), CLEAR.depth[1], atol=1)
    assert not degraded("none", 1).any()


def test_simulated_depth_mostly_puts_the_object_in_front_but_no_threshold_gives_the_mask():
    rng, thresholds = np.random.default_rng(0), np.linspace(0, 1, 32)[:, None, None]
    leads, overlaps = [], []
    for rgb, _, mask in zip(*CLEAR, strict=True):
        depth, inside = simulate_depth(rgb, mask, rng), mask > 128
        leads.append(lead(depth, mask))
        overlaps.append(
            np.max(((depth > thresholds) & inside).sum((1, 2)) / ((depth > thresholds) | inside).sum((1, 2)))
        )
    assert np.mean(np.array(leads) > 0) > 0.9
    assert np.median(overlaps) < 0.9


@given(SEEDS, st.sampled_from([0, 255]))
def test_an_empty_or_full_mask_still_gives_a_batch(seed, fill):
    rng, mask = np.random.default_rng(seed), np.full((64, 64), fill, np.uint8)
    varied = Scene(CLEAR.rgb[0], simulate_depth(CLEAR.rgb[0], mask, rng), mask)
    for name in REMIXES:
        varied = remix(varied, name, rng=rng, draw=lambda: scene(1))
        assert 0 <= varied.depth.min() <= varied.depth.max() <= 1
    assert varied.mask.any() == bool(fill)


@given(st.sampled_from(list(REMIXES)), SEEDS, st.integers(0, 9))
def test_after_a_remix_the_mask_still_marks_what_is_in_front(name, seed, index):
    remixed = remix(scene(index), name, rng=np.random.default_rng(seed), draw=lambda: scene(index + 1))
    assert (remixed.rgb.dtype, remixed.depth.dtype, remixed.mask.dtype) == (np.uint8, np.float32, np.uint8)
    assert lead(remixed.depth, remixed.mask) > 0
    if name == "distractors":
        np.testing.assert_array_equal(remixed.rgb[remixed.mask == 255], CLEAR.rgb[index][CLEAR.mask[index] == 255])


def test_a_variation_follows_from_its_seed_and_index_and_is_new_in_each_round():
    stream, indices = variations(0.5, 0.3, lacks_depth=True), np.array([3, 43, 7, 83])
    together = stream.take(indices)
    for row, index in enumerate(indices):
        for alone, in_batch in zip(stream.take(np.array([index])), together, strict=True):
            np.testing.assert_array_equal(alone[0], in_batch[row])
    plain = variations(lacks_depth=True).take(indices)
    np.testing.assert_array_equal(plain.rgb[0], plain.rgb[1])
    assert (plain.depth[0] != plain.depth[1]).mean() > 0.9
    assert (plain.depth != variations(lacks_depth=True, seed=1).take(indices).depth).mean() > 0.9


def test_real_depth_is_kept_and_a_degradation_comes_as_often_as_asked():
    indices = np.arange(400)
    depth, original = variations(inversion=0.25).take(indices).depth, SCENES.take(indices % len(SCENES)).depth
    assert (depth == original).all((1, 2)).mean() == pytest.approx(0.75, abs=0.07)


def test_simulated_depth_is_never_scored():
    with pytest.raises(TypeError, match="never scored"):
        variations(lacks_depth=True).mask(0)


def test_pictures_without_depth_open_only_when_that_is_asked_for(write_scenes, tmp_path, capsys):
    folder = write_scenes(tmp_path / "photos", 3)
    shutil.rmtree(folder / "depth")
    with pytest.raises(InputError, match="simulate_depth"):
        open_datasets(str(folder), split="train", size=32, options=DepthOptions())
    (dataset,) = open_datasets(str(folder), split="train", size=32, options=DepthOptions(), need_depth=False)
    assert len(dataset) == 3 and dataset.describe()["simulated_depth"]
    assert main(["check", str(folder)]) == 1
    assert main(["check", str(folder), "--simulate-depth"]) == 0
    assert "it is simulated for training" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "least", "most"),
    [({}, 1, 1), ({"inversion": 1}, 1, 1), ({"none": 1}, 0, 0), ({"other_scene": 1}, 0, 0), ({"blur": 1}, 0.75, 1)],
)
def test_the_depths_quality_says_what_was_done_to_it(settings, least, most):
    quality = variations(**settings).take(np.arange(20)).depth_quality
    assert quality.dtype == np.float32 and least <= quality.min() <= quality.max() <= most


def test_severe_degradations_come_as_often_as_asked_and_do_the_most_damage():
    batch = dataclasses.replace(variations(noise=1), severe=0.3).take(np.arange(200))
    damage = np.abs(batch.depth - SCENES.take(np.arange(200) % len(SCENES)).depth.astype(float)).mean((1, 2))
    assert (batch.depth_quality <= 0.5).mean() == pytest.approx(0.3, abs=0.08)
    assert np.corrcoef(damage, batch.depth_quality)[0, 1] < -0.7
