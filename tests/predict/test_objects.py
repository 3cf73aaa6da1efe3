import io

import cv2
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dqpfp_jax import Camera
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.frames import lay_out
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.predict import to_ply
from dqpfp_jax.predict.objects.measuring import find_objects


def found(mask, depth=None, rgb=None, **camera):
    picture = decode(np.zeros((*mask.shape, 3), np.uint8) if rgb is None else rgb, "picture")
    frame = lay_out(picture, None if depth is None else decode(depth, "depth"), DepthOptions(), Camera(**camera))
    return find_objects(frame, mask * np.uint8(204), mask)


def cards(far=1.15):
    """Two that touch in a 320 x 240 picture, before a wall."""
    metres, rgb = np.full((240, 320), 3.0), np.zeros((240, 320, 3), np.uint8)
    metres[60:180, 60:160], metres[80:160, 160:240] = 1, far
    rgb[60:180, 60:160], rgb[80:160, 160:240] = (255, 0, 0), (0, 0, 255)
    return metres < 2, metres, rgb


def test_objects_that_touch_are_separate_only_across_a_step():
    mask, metres, _ = cards()
    assert [(each.box, each.area, each.confidence, each.distance, each.size) for each in found(mask, metres)] == [
        ((60, 60, 160, 180), 12000, 0.8, 1, None),
        ((160, 80, 240, 160), 6400, 0.8, 1.15, None),
    ]
    assert len(found(*cards(far=1.02)[:2])) == len(found(mask)) == 1
    disparity = (250 / metres).astype(np.uint8)
    assert [(each.area, each.distance) for each in found(mask, disparity)] == [(12000, None), (6400, None)]


def test_a_steep_surface_and_an_open_bowl_are_each_one_object():
    y, x = np.mgrid[-1:1:240j, -1:1:320j]
    mask = np.hypot(x, y) < 0.6
    gap = 0.06 + 0.15 * np.sqrt((0.36 - x**2).clip(0))  # between the bowl's near side and its far one
    assert len(found(mask, np.where(mask, 2 + x, 5))) == len(found(mask, np.where(mask, 1 + gap * (y < 0), 5))) == 1


@pytest.mark.parametrize("scale", [1, 4])
def test_lengths_are_in_metres_whatever_holes_and_wall_the_outline_takes_in(scale):
    mask, metres, rgb = cards()
    metres[70:110, 70:110] = 0
    mask, rgb = (each.repeat(scale, 0).repeat(scale, 1) for each in (cv2.dilate(mask * 1.0, np.ones((5, 5))) > 0, rgb))
    intrinsics = 400 * scale, 400 * scale, 160 * scale - 0.5, 120 * scale - 0.5
    near, far = found(mask, (1000 * metres).round().astype(np.uint16), rgb, intrinsics=intrinsics)
    np.testing.assert_allclose([near.centre, near.size], [(-0.125, 0, 1), (0.25, 0.3, 0)], atol=0.006)
    np.testing.assert_allclose([far.centre, far.size], [(0.115, 0, 1.15), (0.23, 0.23, 0)], atol=0.006)

    cloud = trimesh.load(io.BytesIO(to_ply([near, far])), "ply")
    assert len(cloud.vertices) == 12000 - 1600 + 6400
    expected = np.where(cloud.vertices[:, 2:] < 1.1, [[255, 0, 0]], [[0, 0, 255]])
    np.testing.assert_array_equal(cloud.colors[:, :3], expected)


@pytest.mark.parametrize("wall", [3000, 65535])
def test_small_objects_far_before_a_flat_wall_keep_their_own_distances(wall):
    millimetres = np.minimum(wall + np.random.default_rng(0).integers(0, 9, (240, 320)), 65535).astype(np.uint16)
    millimetres[100:125, 100:125], millimetres[100:120, 125:145] = 900, 1400
    assert [each.distance for each in found(millimetres < 2000, millimetres)] == [0.9, 1.4]


def test_nothing_and_specks_give_no_object_and_holes_no_distance():
    mask, metres, _ = cards()
    speck = np.zeros_like(mask)
    assert found(speck, metres) == []
    speck[5:9, 5:9] = True
    assert found(speck, metres) == []
    (lost,) = found(mask, np.where(mask, 0, metres), intrinsics=(400, 400, 160, 120))
    assert lost.distance is None and b"element vertex 0" in to_ply([lost])


@given(arrays(bool, (6, 8)), arrays(np.uint16, (6, 8), elements=st.integers(0, 4000)))
def test_objects_divide_the_mask_and_lie_within_its_depth(cells, millimetres):
    mask, depth = (each.repeat(8, 0).repeat(8, 1) for each in (cells, millimetres))
    covered = np.zeros(mask.shape, int)
    for each in found(mask, depth, depth_unit="mm"):
        left, top, right, bottom = each.box
        covered[top:bottom, left:right] += each.mask
        assert each.area == each.mask.sum() and (each.distance or 0) <= depth[mask].max() / 1000
    np.testing.assert_array_equal(covered, mask)
