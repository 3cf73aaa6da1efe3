"""What phones, renderers and cameras save: HEIC, EXR, `.npz` and video."""

import io
import os
import struct
import zipfile
from fractions import Fraction

import cv2
import numpy as np
import OpenEXR
import pytest

from dqpfp_jax import Camera
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import Encoded, decode, turn
from dqpfp_jax.io.frames import lay_out
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.io.video import Video
from tests.recordings import heic, write_video
from tests.samples import correlation, difference, make_triple

RGB, DISPARITY, _ = make_triple(0, 96, 128)
METRES = (3 - DISPARITY / 128).astype(np.float32)
FRAMES = [make_triple(seed).rgb for seed in range(20)]


def read(content, role="depth"):
    return decode(Encoded("file", content), role)


@pytest.mark.parametrize("orientation", [1, 3, 6, 7, 8])
def test_a_heic_and_the_depth_inside_it_are_upright(orientation):
    frame = lay_out(read(heic(RGB, DISPARITY, orientation), "picture"), None, DepthOptions(), Camera())
    assert difference(frame.picture.pixels, turn(RGB, orientation)) < 4
    assert correlation(frame.depth.values, turn(DISPARITY, orientation)) > 0.999
    assert frame.depth.near == "high" and frame.depth_unit is None


def test_a_heic_may_lack_depth_and_given_depth_wins():
    assert lay_out(read(heic(RGB), "picture"), None, DepthOptions(), Camera()).depth is None
    picture = read(heic(RGB, DISPARITY, 6), "picture")
    frame = lay_out(picture, decode(METRES, "depth"), DepthOptions(), Camera())  # stored as the sensor saw it
    np.testing.assert_array_equal(frame.metres(), turn(METRES, 6))


def test_a_huge_or_cut_heic_is_refused():
    content = heic(RGB)
    at = content.index(b"ispe") + 8
    with pytest.raises(InputError, match="16000 x 12000, over the limit"):
        read(content[:at] + struct.pack(">II", 16000, 12000) + content[at + 8 :], "picture")
    with pytest.raises(InputError, match="truncated or damaged"):
        read(content[:-500], "picture")


def exr(tmp_path, channels, **header):
    OpenEXR.File({"type": OpenEXR.scanlineimage, **header}, dict(channels)).write(str(tmp_path / "a.exr"))
    return (tmp_path / "a.exr").read_bytes()


@pytest.mark.parametrize(
    ("with_depth", "others"),
    [
        ("Z", ""),
        ("Y", "A"),
        ("R G B", "A"),
        ("Z", "R G B A"),
        ("ViewLayer.Depth.Z", "ViewLayer.Combined.R ViewLayer.Normal.Z"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_an_exr_gives_its_depth_channel(tmp_path, with_depth, others, dtype):
    depth = METRES.astype(dtype)
    channels = dict.fromkeys(with_depth.split(), depth) | dict.fromkeys(others.split(), np.ones_like(depth))
    np.testing.assert_array_equal(np.atleast_3d(read(exr(tmp_path, channels)).pixels)[..., 0], depth)


def test_an_exr_that_is_ambiguous_cropped_cut_huge_or_a_picture_is_refused(tmp_path):
    whole = exr(tmp_path, {"Z": METRES})
    window = np.array([0, 0], np.int32), np.array([199, 199], np.int32)
    cases = {
        "has the channels U, V": exr(tmp_path, {"U": METRES, "V": METRES}),
        "is cropped": exr(tmp_path, {"Z": METRES}, displayWindow=window),
        "truncated or damaged": whole[:-99],
        "over the limit": whole.replace(struct.pack("<ii", 127, 95), struct.pack("<ii", 19999, 9999)),
    }
    for message, content in cases.items():
        with pytest.raises(InputError, match=message):
            read(content)
    with pytest.raises(InputError, match="read only as depth"):
        read(whole, "picture")


def npz(*arrays, **named):
    np.savez_compressed(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


def test_an_npz_gives_its_only_array_or_the_one_called_depth():
    for content in (npz(METRES), npz(rgb=RGB, Depth=METRES)):
        np.testing.assert_array_equal(read(content).pixels, METRES)
    with pytest.raises(InputError, match="holds left, right"):
        read(npz(left=METRES, right=METRES))


def test_an_npz_is_never_unpickled_nor_unpacked_past_the_limit():
    with pytest.raises(InputError, match="not a plain array"):
        read(npz(np.array([[{}]])))
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive, archive.open("depth.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (10**5,) * 2})
    with pytest.raises(InputError, match="over the limit"):
        read(stream.getvalue())


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_a_videos_frames_are_turned_as_opencv_turns_them(tmp_path, rotation):
    file = write_video(tmp_path / "a.mp4", FRAMES[:3], rotation=rotation)
    theirs = cv2.VideoCapture(str(file))
    for frame, stored in zip(Video(file), FRAMES[:3], strict=True):
        assert difference(frame.picture.pixels, theirs.read()[1][..., ::-1]) < 2
        assert difference(frame.picture.pixels, np.rot90(stored, rotation // 90)) < 2


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_a_mirrored_video_is_mirrored(tmp_path, rotation):
    (frame,) = Video(write_video(tmp_path / "a.mp4", FRAMES[:1], rotation=rotation, mirrored=True))
    assert difference(frame.picture.pixels, np.rot90(FRAMES[0], rotation // 90)[:, ::-1]) < 2


def test_a_huge_frame_is_refused_from_the_header(tmp_path, monkeypatch):
    monkeypatch.setattr("dqpfp_jax.io.video.MAX_FRAME_PIXELS", 3000)
    with pytest.raises(InputError, match="64 x 48, over the limit"):
        Video(write_video(tmp_path / "a.mp4", FRAMES[:1]))


def test_uneven_times_are_kept(tmp_path):
    video = Video(write_video(tmp_path / "a.mkv", FRAMES[:4], milliseconds=[500, 530, 700, 741]))
    assert [frame.time for frame in video] == [Fraction(each, 1000) for each in (0, 30, 200, 241)]
    assert video.count_frames() == 4


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})]
)
def test_a_video_that_is_cut_short_is_refused(tmp_path, name, options):
    file = write_video(tmp_path / name, FRAMES, **options)
    assert len(list(Video(file))) == 20
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(InputError, match="truncated"):
        list(Video(file))


def test_a_playlist_or_a_pipe_under_a_videos_name_is_not_followed(tmp_path):
    write_video(tmp_path / "private.mp4", FRAMES[:2])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    os.mkfifo(tmp_path / "pipe.mp4")
    for name, message in {"list": "not a video", "pipe": "not a regular file", "absent": "does not exist"}.items():
        with pytest.raises(InputError, match=message):
            Video(tmp_path / f"{name}.mp4")
