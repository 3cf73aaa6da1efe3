"""`dqpfp predict` on pictures alone and on videos, and its results that are no PNG."""

import dataclasses
import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

from dqpfp_jax import Camera, Predictor
from dqpfp_jax.cli import main
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.video import Video
from dqpfp_jax.predict import to_grey_levels
from dqpfp_jax.predict.recordings.video_outputs import VideoOutputs
from tests.recordings import heic, write_video
from tests.samples import difference, make_triple, save

RGB, DISPARITY, MASK = make_triple(0, 96, 128)
MILLIMETRES = np.where(MASK, 800, 3000 - 8 * DISPARITY.astype(int)).astype(np.uint16)
FRAMES = [np.roll(RGB, shift, axis=1) for shift in range(12)]
INTRINSICS = "--intrinsics=100,100,64,48"


@pytest.fixture
def predict(predictor, monkeypatch, tmp_path):
    monkeypatch.setattr("dqpfp_jax.commands.predict.Predictor", lambda *_, **__: predictor)
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "a.png", RGB), save(tmp_path / "depth.png", MILLIMETRES)
    return lambda *arguments: main(["predict", *arguments, "--out=out"])


def results(tmp_path):
    files = (file for file in (tmp_path / "out").rglob("*") if file.is_file() and file.parent.name != ".dqpfp")
    return {file.relative_to(tmp_path / "out").as_posix(): file.read_bytes() for file in files}


def pixels(file):
    with Image.open(file) as image:
        return np.asarray(image)


def test_a_picture_alone_has_flat_depth_and_a_heic_its_own(predict, predictor, tmp_path):
    save(tmp_path / "phone" / "depth_of_field.png", RGB)
    (tmp_path / "phone" / "IMG_1.HEIC").write_bytes(heic(RGB, DISPARITY))
    assert predict("phone", "--background=white") == 0
    alone = pixels("out/depth_of_field.png")
    np.testing.assert_array_equal(alone, to_grey_levels(predictor(RGB, np.zeros_like(MASK))))
    with_depth = to_grey_levels(predictor(RGB, DISPARITY))
    assert 3 * difference(pixels("out/IMG_1.png"), with_depth) < difference(alone, with_depth)
    np.testing.assert_array_equal(
        pixels("out/cutouts/IMG_1.png"), predictor.cutout("phone/IMG_1.HEIC", background="white")
    )


def test_other_weights_need_depth_but_no_polarity_for_a_heics(small_weights, tmp_path):
    predictor = Predictor(dataclasses.replace(small_weights, training={}))
    with pytest.raises(InputError, match="not trained to do without"):
        predictor(RGB)
    (tmp_path / "a.heic").write_bytes(heic(RGB, DISPARITY))
    assert predictor(tmp_path / "a.heic").shape == MASK.shape


def test_a_folder_of_frames_with_their_depth_is_steadied_in_order(predict, predictor, tmp_path):
    frames = [(rgb, np.roll(MILLIMETRES, shift, axis=1)) for shift, rgb in enumerate(FRAMES[:3])]
    for number, (rgb, depth) in enumerate(frames, 9):
        save(tmp_path / "take" / f"f_{number}.png", rgb), save(tmp_path / "take" / f"f_{number}_depth.png", depth)
    assert predict("take", "--steady") == 0 and len(results(tmp_path)) == 3
    np.testing.assert_array_equal(
        pixels("out/f_11.png"), to_grey_levels(list(predictor.stream(frames, steady=True))[2])
    )
    np.testing.assert_array_equal(list(predictor.stream("take")), list(predictor.stream(frames)))


def test_objects_are_a_json_list_and_a_ply(predict, predictor, tmp_path, capsys):
    assert predict("a.png", "--objects", "depth.png", "--ply", INTRINSICS) == 0
    assert "is read as millimetres" in capsys.readouterr().err
    (record,) = json.loads(results(tmp_path)["objects/a.json"])
    (same,) = predictor.objects(RGB, MILLIMETRES, camera=Camera((100, 100, 64, 48)))
    assert record == json.loads(json.dumps(same.record())) and record["distance"] == 0.8
    assert list(record) == ["box", "area", "confidence", "distance", "centre", "size"]
    np.testing.assert_array_equal(trimesh.load("out/clouds/a.ply").vertices, same.points)
    measured = results(tmp_path)
    assert predict("a.png", "depth.png", "--masks") == 0
    assert all(results(tmp_path)[name] == measured[name] for name in ("objects/a.json", "clouds/a.ply"))
    assert predict("a.png", "depth.png", "--intrinsics=200,200,64,48") == 0
    assert json.loads(results(tmp_path)["objects/a.json"])[0]["size"][0] == pytest.approx(record["size"][0] / 2, 0.01)
    np.testing.assert_allclose(trimesh.load("out/clouds/a.ply").vertices, same.points * [[0.5, 0.5, 1]], atol=1e-6)


def test_an_empty_scene_has_an_empty_list(predict, predictor, tmp_path, monkeypatch):
    monkeypatch.setattr(predictor, "_run", lambda _: np.full((64, 64), -5, np.float32))
    assert predict("a.png", "--objects", "--cutouts") == 0
    assert json.loads(results(tmp_path)["objects/a.json"]) == [] and not pixels("out/cutouts/a.png").any()


def test_lists_are_guarded_and_kept_current_as_pictures_are(predict, tmp_path, capsys):
    assert predict("a.png", "depth.png", "--objects", "--ply", INTRINSICS) == 0
    measured = results(tmp_path)
    assert predict("a.png", "depth.png", "--depth-unit=0.0005") == 1 and results(tmp_path) == measured
    assert "cannot be made again without metric depth and --intrinsics" in capsys.readouterr().err
    assert predict("a.png", "depth.png", "--depth-unit=0.0005", "--overwrite") == 0
    assert sorted(results(tmp_path)) == ["a.png", "objects/a.json"] and len(list(tmp_path.glob("out/.dqpfp/*"))) == 1
    assert json.loads(results(tmp_path)["objects/a.json"])[0]["distance"] == 0.4
    (tmp_path / "out/objects/a.json").write_text('["mine"]')
    assert predict("a.png", "depth.png", "--objects") == 1 and "has been edited" in capsys.readouterr().err
    assert predict("a.png", "depth.png") == 0 and results(tmp_path)["objects/a.json"] == b'["mine"]'


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--intrinsics=525,525,320,240"], "--intrinsics do not fit a.png"),
        (["--depth-offset=-0.1,0,0"], "give --intrinsics and --depth-intrinsics too"),
        (["--ply", INTRINSICS, "--near=high"], "has no metric depth"),
        (["--background=bright"], "--background is transparent"),
    ],
)
def test_a_wrong_flag_leaves_earlier_results_whole(predict, tmp_path, capsys, flags, message):
    assert predict("a.png", "depth.png", "--objects") == 0
    before = results(tmp_path)
    assert predict("a.png", "depth.png", "--objects", *flags) == 1
    assert message in capsys.readouterr().err and results(tmp_path) == before


def test_a_video_gives_videos_that_opencv_reads(predict, predictor, tmp_path):
    write_video(tmp_path / "a.mov", [np.rot90(each, -1) for each in FRAMES[:4]], rotation=90)
    assert predict("a.mov", "--masks", "--overlays", "--background=#00b140", "--objects", "--steady") == 0
    readers = [cv2.VideoCapture(f"out/{view}/a.mp4") for view in ("", "masks")]
    for probabilities in predictor.stream("a.mov", steady=True):
        for reader, expected in zip(readers, (probabilities, probabilities > 0.5), strict=True):
            assert difference(reader.read()[1][..., 1], 255.0 * expected) < 2
    assert not readers[0].read()[0]
    cutout, overlay = (
        next(iter(Video(tmp_path / f"out/{view}/a.mp4"))).picture.pixels for view in ("cutouts", "overlays")
    )
    assert np.abs(cutout[-1, -1] - np.array([0, 177, 64])).max() <= 3
    assert difference(*(cv2.cvtColor(each[-16:], cv2.COLOR_RGB2GRAY) for each in (overlay, RGB))) < 3
    assert [type(json.loads(line)) for line in results(tmp_path)["objects/a.jsonl"].splitlines()] == [list] * 4


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="ffprobe is not installed")
def test_ffprobe_finds_the_sources_odd_size_and_uneven_times(predict, tmp_path):
    write_video(tmp_path / "a.mkv", [each[:95, :127] for each in FRAMES[:4]], milliseconds=[0, 30, 200, 241])
    assert predict("a.mkv", "--overlays") == 0
    for file in ("out/a.mp4", "out/overlays/a.mp4"):
        entries = "frame=width,height,pts_time"
        frames = json.loads(
            subprocess.check_output(["ffprobe", "-v", "error", "-show_entries", entries, "-of", "json", file])
        )["frames"]
        assert [(each["width"], each["height"], float(each["pts_time"])) for each in frames] == [
            (127, 95, time) for time in (0, 0.03, 0.2, 0.241)
        ]


def test_a_damaged_video_keeps_its_good_frames_and_replaces_no_whole_result(predict, tmp_path, capsys):
    whole = write_video(tmp_path / "a.mkv", [make_triple(seed).rgb for seed in range(12)]).read_bytes()
    assert predict("a.mkv", "--masks") == 0
    before = results(tmp_path)
    (tmp_path / "a.mkv").write_bytes(whole[: len(whole) // 2])
    assert predict("a.mkv") == 1 and "a.mkv is truncated" in capsys.readouterr().err
    assert results(tmp_path).items() > before.items()
    assert 0 < len(list(Video(tmp_path / "out/a.unfinished.mp4"))) < 12
    (tmp_path / "a.mkv").write_bytes(whole)
    assert predict("a.mkv", "--steady") == 0 and list(results(tmp_path)) == ["a.mp4"]


def test_an_interrupted_video_plays_and_one_without_a_frame_leaves_nothing(predict, tmp_path, monkeypatch):
    write_video(tmp_path / "a.mp4", FRAMES)
    assert predict("a.mp4", "--intrinsics=525,525,320,240") == 1 and not results(tmp_path)
    render = VideoOutputs.render

    def interrupted(self, time, prediction):
        if time * 25 >= 5:
            raise KeyboardInterrupt
        return render(self, time, prediction)

    monkeypatch.setattr(VideoOutputs, "render", interrupted)
    assert predict("a.mp4") == 130 and list(results(tmp_path)) == ["a.unfinished.mp4"]
    assert len(list(Video(tmp_path / "out/a.unfinished.mp4"))) == 5


def test_a_video_replaces_neither_itself_nor_another_videos_result(predict, tmp_path, capsys):
    before = write_video(tmp_path / "a.mp4", FRAMES[:2]).read_bytes()
    assert main(["predict", "a.mp4", "--out=.", "--overwrite"]) == 1 and (tmp_path / "a.mp4").read_bytes() == before
    write_video(tmp_path / "a.mkv", FRAMES[:3])
    assert predict("a.mp4") == predict("a.mp4") == 0 and predict("a.mkv") == 1
    assert "the result of another input" in capsys.readouterr().err
