"""Objects in real rooms and on tables, and the sensor that measures them."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax.synthetic.backdrops import SURVEY_SIDE, Backdrop, facing_up, view_of_room
from dqpfp_jax.synthetic.compositions import COMPOSITIONS, Stock
from dqpfp_jax.synthetic.placing import Figure, place
from dqpfp_jax.synthetic.planes import Scene
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.synthetic.sensor import _shadows, measure

SIDE = 96
SEEDS = st.integers(0, 2**32 - 1)
PICTURES = Scenes("compositions", 8, SIDE, seed=0).take(np.arange(8))
BOX = Figure(np.full((24, 16, 3), 200, np.uint8), np.full((24, 16), 255, np.uint8), is_cut_below=False)


def wall_and_floor():
    """A pinhole camera's view of a wall at 4, and of a floor that meets it at the middle row."""
    rows = np.linspace(0, 1, SIDE, dtype=np.float32)[:, None].repeat(SIDE, 1)
    distance = 1 / np.maximum(0.25, 1.5 * rows - 0.5)
    return Backdrop(np.full((SIDE, SIDE, 3), 60, np.uint8), distance, facing_up(distance))


def stock(rng, mask=None):
    def picture():
        rgb, depth, own = (rows[rng.integers(8)] for rows in PICTURES)
        return Scene(rgb, depth / np.float32(65535), own if mask is None else mask)

    return Stock(picture, lambda: view_of_room(PICTURES.rgb[0], PICTURES.depth[rng.integers(8)], SIDE, rng))


def test_a_floor_faces_up_and_a_wall_does_not():
    support = wall_and_floor().support
    assert not support[: SURVEY_SIDE // 2].any() and support[2 * SURVEY_SIDE // 3 :].all()


@given(SEEDS)
def test_a_resting_object_has_no_step_at_its_foot_and_stands_clear_at_its_top(seed):
    room, empty, mask = wall_and_floor(), wall_and_floor(), np.zeros((SIDE, SIDE), np.uint8)
    place(BOX, room, mask, np.random.default_rng(seed), resting=1)
    rows, share = np.flatnonzero(mask.any(1)), room.distance / empty.distance
    assert share[rows[-1]][mask[rows[-1]] > 0].min() > 0.9
    assert share[rows[0]][mask[rows[0]] > 0].max() < 0.97 or empty.distance[rows[-1], 0] > 3.4  # unless at the wall
    np.testing.assert_array_equal(room.distance[mask == 0], empty.distance[mask == 0])


@given(SEEDS)
def test_what_is_nearer_hides_the_object_and_stays_out_of_the_mask(seed):
    room, mask = wall_and_floor(), np.zeros((SIDE, SIDE), np.uint8)
    room.distance[:, ::6] = 0.1  # railings
    room.support[:, ::3] = False
    place(BOX, room, mask, np.random.default_rng(seed), resting=1)
    assert mask.any() and not mask[:, ::6].any() and (room.rgb[:, ::6] <= 60).all()


@given(st.sampled_from(list(COMPOSITIONS)), SEEDS, st.sampled_from([None, 0, 255]))
def test_any_composition_of_any_masks_is_a_whole_scene_and_leaves_its_sources(name, seed, fill):
    rng = np.random.default_rng(seed)
    sources, before = stock(rng, None if fill is None else np.full((SIDE, SIDE), fill, np.uint8)), PICTURES.rgb.copy()
    rgb, depth, mask = COMPOSITIONS[name](sources.picture(), sources, rng)
    assert (rgb.shape, depth.shape, mask.shape) == ((SIDE, SIDE, 3), (SIDE, SIDE), (SIDE, SIDE))
    assert (rgb.dtype, depth.dtype, mask.dtype) == (np.uint8, np.float32, np.uint8)
    assert 0 <= depth.min() <= depth.max() <= 1
    assert not (mask.any() and (name == "empty" or fill == 0))
    np.testing.assert_array_equal(PICTURES.rgb, before)


def test_rooms_have_one_object_or_several_and_often_something_nearer():
    rng = np.random.default_rng(0)
    scenes = [COMPOSITIONS["room"](stock(rng).picture(), stock(rng), rng) for _ in range(60)]
    counts = np.array([cv2.connectedComponents((scene.mask > 127).view(np.uint8))[0] - 1 for scene in scenes])
    assert (counts > 0).mean() > 0.9 and 0.2 < (counts > 1).mean() < 0.7
    nearer = [(depth[mask == 0] > np.median(depth[mask > 0])).mean() for _, depth, mask in scenes if mask.any()]
    assert np.mean(np.array(nearer) > 0.1) > 0.3


@given(SEEDS)
def test_a_shadow_falls_on_the_background_on_one_side_of_a_near_thing(seed):
    disparity = np.full((200, 200), 0.1, np.float32)
    disparity[:, 80:120] = 1
    columns = np.flatnonzero(_shadows(disparity, np.random.default_rng(seed)).any(0))
    assert set(columns) <= set(range(68, 80)) or set(columns) <= set(range(120, 132))


def test_the_sensor_keeps_near_high_and_sends_what_is_past_its_range_far():
    distance = wall_and_floor().distance
    distance[: SIDE // 3], distance[40:60, 30:60] = np.inf, 1.5
    depth = np.mean([measure(distance, np.random.default_rng(seed)) for seed in range(20)], axis=0)
    sky, wall, box, floor = depth[5, 45], depth[40, 80], depth[50, 45], depth[-3, 45]
    assert sky < wall < box < floor and sky == pytest.approx(0, abs=0.05)
