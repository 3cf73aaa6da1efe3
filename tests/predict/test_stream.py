import itertools
import tracemalloc

import cv2
import numpy as np
import pytest

from benchmarks.beyond_maps.edges import iou
from benchmarks.beyond_maps.steadiness import fast_object
from dqpfp_jax.datasets.finding.recordings import time_order
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.pixels import resize
from dqpfp_jax.io.video import Video
from dqpfp_jax.predict.recordings.steadying import Steadier
from tests.recordings import write_video
from tests.samples import make_triple, save

PAIRS = [make_triple(seed)[:2] for seed in range(6)]
SHAKY = [(np.roll(PAIRS[0][0], shift, 1), np.roll(PAIRS[0][1], shift, 1)) for shift in (0, 1, 0, 2, 1)]


def test_maps_come_in_order_even_from_a_buffer_that_is_filled_again(predictor):
    def camera():
        buffers = np.empty_like(PAIRS[0][0]), np.empty_like(PAIRS[0][1])
        for buffers[0][:], buffers[1][:] in PAIRS:
            yield buffers

    np.testing.assert_array_equal(list(predictor.stream(camera())), [predictor(*pair) for pair in PAIRS])
    pictures = [rgb for rgb, _ in PAIRS]
    np.testing.assert_array_equal(list(predictor.stream(pictures)), predictor(pictures))


def test_steady_maps_use_only_the_past_and_start_afresh_at_a_cut(predictor):
    frames = [*SHAKY, (PAIRS[1][0][::-1, ::-1], PAIRS[1][1][::-1, ::-1])]
    plain, steady = (list(predictor.stream(frames, steady=each)) for each in (False, True))
    assert [np.array_equal(*two) for two in zip(plain, steady, strict=True)] == [True, *[False] * 4, True]
    np.testing.assert_array_equal(list(predictor.stream(frames[:3], steady=True, ahead=0)), steady[:3])


@pytest.mark.parametrize("steady", [False, True])
def test_an_endless_source_is_read_only_as_far_as_asked_in_flat_memory(predictor, steady):
    taken = itertools.count()
    maps = predictor.stream((SHAKY[next(taken) % 5] for _ in itertools.count()), steady=steady, ahead=0)
    tracemalloc.start()
    held = [tracemalloc.get_traced_memory()[0] for _ in itertools.islice(maps, 40)]
    tracemalloc.stop()
    assert next(taken) == 40 and held[-1] - held[9] < 30 * PAIRS[0][0].nbytes


@pytest.mark.parametrize("steady", [False, True])
@pytest.mark.parametrize(("bad", "message"), [("absent.png", r"absent\.png"), ((1, 2, 3), "has 3 items")])
def test_the_maps_before_a_bad_frame_are_all_given(predictor, bad, message, steady):
    maps = predictor.stream([*PAIRS[:3], bad, PAIRS[4]], steady=steady)
    assert len(list(itertools.islice(maps, 3))) == 3
    with pytest.raises(InputError, match=message):
        next(maps)


def test_a_video_is_paired_with_its_depth_by_number(predictor, tmp_path):
    video = write_video(tmp_path / "a.mkv", [rgb for rgb, _ in PAIRS])
    for number, (_, depth) in enumerate(PAIRS, 7):
        save(tmp_path / "depth" / f"{number}.png", depth)
    expected = [predictor(frame.picture.pixels, depth) for frame, (_, depth) in zip(Video(video), PAIRS, strict=True)]
    np.testing.assert_array_equal(list(predictor.stream(video, tmp_path / "depth")), expected)
    (tmp_path / "depth" / "9.png").unlink()
    with pytest.raises(InputError, match=r"has 6 frames and .* has 5 depth maps"):
        predictor.stream(video, tmp_path / "depth")


def test_frames_are_ordered_by_their_numbers():
    for stems in (["1", "2", "10", "a_2", "a_10"], ["t9.9", "t10.25", "t10.5"]):
        assert sorted(stems[1:] + stems[:1], key=time_order) == stems


def test_flicker_under_a_moving_camera_is_more_than_halved():
    rng, steadier, changes, past = np.random.default_rng(0), Steadier(), [], None
    rgb, _, mask = make_triple(0, 128, 192)
    for shift in range(0, 48, 3):
        flicker = cv2.resize(rng.normal(0, 2.5, (8, 8)), (128, 128))
        logits = (np.where(mask[:, shift : shift + 128], 2, -2) + flicker).astype(np.float32)
        masks = logits > 0, steadier(rgb[:, shift : shift + 128].copy(), logits) > 0
        changes += [[1 - iou(new[:, :-3], old[:, 3:]) for new, old in zip(masks, past, strict=True)]] if past else []
        past = masks
    plain, steady = np.mean(changes, axis=0)
    assert steady < plain / 2


@pytest.mark.parametrize("speed", [0.01, 0.03, 0.08, 0.2])
@pytest.mark.parametrize("size", [224, pytest.param(448, marks=pytest.mark.slow)])
def test_a_fast_object_leaves_no_trail(speed, size):
    steadier, costs = Steadier(), []
    for (rgb, _), mask in fast_object(speed, 12):
        logits = cv2.GaussianBlur(resize(np.where(mask, 8, -8).astype(np.float32), size), (0, 0), 1.5)
        plain, steady = (cv2.resize(each, (320, 240)) > 0 for each in (logits, steadier(resize(rgb, size), logits)))
        costs.append(iou(plain, mask) - iou(steady, mask))
    assert np.mean(costs) < 0.01
