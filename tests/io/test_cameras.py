import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax import Camera
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.cameras import Intrinsics
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.frames import lay_out
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.io.registration import registered
from tests.samples import make_triple

NUMBERS = (100, 101.5, 64, 47.5)
MATRIX = np.array([[100, 0, 64], [0, 101.5, 47.5], [0, 0, 1]])
RGB, DISPARITY, _ = make_triple(0, 96, 128)
METRES = 3 - DISPARITY / 128


def frame_of(depth, near="auto", rgb=RGB, **camera):
    return lay_out(decode(rgb, "picture"), decode(depth, "depth"), DepthOptions(near), Camera(**camera))


@pytest.mark.parametrize(
    "text",
    [
        "100,101.5,64,47.5",
        "\ufeff# K\r\n1e2\t0\t64\r\n0 101.5 47.5\r\n\r\n0 0 1\r\n",
        "100 0 64 0\n0 101.5 47.5 0\n0 0 1 0\n0 0 0 1",
        json.dumps(MATRIX.tolist()),
        json.dumps({"width": 128, "intrinsic_matrix": MATRIX.T.ravel().tolist()}),
        json.dumps({"ppx": 64, "ppy": 47.5, "fx": 100, "fy": 101.5}),
    ],
)
def test_intrinsics_are_read_as_tools_save_them(tmp_path, text):
    (tmp_path / "camera").write_text(text)
    assert Camera(tmp_path / "camera") == Camera(MATRIX) == Camera("100, 101.5, 64, 47.5") == Camera(NUMBERS)
    assert Camera(NUMBERS).intrinsics == NUMBERS


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ({"intrinsics": "100,100,64"}, "has 3 numbers"),
        ({"intrinsics": "absent.txt"}, "is neither"),
        ({"intrinsics": "nan,100,64,48"}, "is neither"),
        ({"intrinsics": "0,0,64,48"}, "must be positive"),
        ({"intrinsics": "100,64,100,48"}, "The order is"),
        ({"intrinsics": "525,525,320,240"}, "128 x 96: the centre would be at 320, 240"),
        ({"intrinsics": "100,100,48,64"}, "upright"),
        ({"intrinsics": "4.2,4.2,64,48"}, "172 degrees"),
        ({"depth_unit": 1000}, "metres in one step"),
        ({"depth_unit": "mm", "near": "high"}, "disparity"),
        ({"intrinsics": NUMBERS, "depth_intrinsics": NUMBERS}, "give depth_offset too"),
        ({"intrinsics": NUMBERS, "depth_intrinsics": NUMBERS, "depth_offset": "25,0,0"}, "25 m apart"),
        ({"intrinsics": NUMBERS, "depth_intrinsics": NUMBERS, "depth_offset": 2 * np.eye(4)}, "not a rigid motion"),
        ({"intrinsics": NUMBERS, "depth_intrinsics": NUMBERS, "depth_offset": np.diag([-1, 1, -1, 1])}, "none of"),
        ({"intrinsics": NUMBERS, "depth_intrinsics": "525,525,320,240", "depth_offset": "0,0,0"}, "the depth array"),
    ],
)
def test_a_wrong_camera_is_explained(camera, message):
    with pytest.raises(InputError, match=message):
        frame_of(METRES, **camera)


def test_the_unit_is_told_from_the_values_unless_it_is_given():
    for depth, camera in [
        (METRES, {}),
        (1000 * METRES, {}),
        ((1000 * METRES).astype(np.uint16), {}),
        ((5000 * METRES).astype(np.uint16), {"depth_unit": 0.0002}),
        (100 * METRES, {"depth_unit": "cm"}),
    ]:
        np.testing.assert_allclose(frame_of(depth, **camera).metres(), METRES, atol=1.1e-3)
    stretched = (METRES - METRES.min()) / np.ptp(METRES)
    for depth in (DISPARITY, stretched, 255 * stretched, (65535 * stretched).astype(np.uint16)):
        assert frame_of(depth).metres() is None
    assert frame_of(METRES, "high").metres() is None


def rendered(camera, shape, pose):
    """By ray casting: a card 1 m from the picture's camera, before a sloping wall."""
    rows, columns = np.indices(shape).reshape(2, -1)
    rays, origin = camera.points(columns, rows, np.ones(rows.size)) @ pose[:, :3].T, pose[:, 3]
    normal = np.array([0, 0.3, 1])
    to_wall, to_card = (2 - origin @ normal) / (rays @ normal), (1 - origin[2]) / rays[:, 2]
    is_card = (np.abs(origin[None] + rays * to_card[:, None])[:, :2] < 0.15).all(axis=1)
    return np.where(is_card, to_card, to_wall).reshape(shape)


@given(st.lists(st.floats(-0.08, 0.08), min_size=6, max_size=6), st.floats(0.5, 1))
def test_registered_depth_is_what_the_pictures_camera_would_see(motion, scale):
    pose = np.column_stack([cv2.Rodrigues(np.array(motion[:3]))[0], motion[3:]])
    camera, sensor = Intrinsics(*NUMBERS), Intrinsics(100 * scale, 100 * scale, 60, 60)
    moved = registered(rendered(sensor, (120, 120), pose), sensor, pose, camera, (96, 128))
    true = rendered(camera.resized((96, 128), moved.shape), moved.shape, np.eye(4)[:3])
    is_card = (true == 1).view(np.uint8)
    off_outline = cv2.morphologyEx(is_card, cv2.MORPH_GRADIENT, np.ones((5, 5))) == 0
    assert np.nanmax(np.abs(moved - true)[off_outline]) < 0.03
    assert not np.isnan(moved[off_outline & (is_card > 0)]).any() and np.isnan(moved).mean() < 0.35


def test_depth_of_another_shape_and_unit_is_brought_into_the_view():
    sensor, pose = Intrinsics(100, 100, 80, 80), np.column_stack([np.eye(3), [0.1, 0, 0]])
    millimetres = (1000 * rendered(sensor, (160, 160), pose)).astype(np.uint16)
    metres = frame_of(millimetres, intrinsics=NUMBERS, depth_intrinsics=sensor, depth_offset="0.1,0,0").metres()
    rows, columns = np.nonzero(metres < 1.2)
    np.testing.assert_allclose([columns.mean() / metres.shape[1], rows.mean() / len(metres)], 0.5, atol=0.01)
    assert np.nanmin(metres) == pytest.approx(1, abs=2e-3)
