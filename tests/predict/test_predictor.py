import dataclasses
import io
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ExifTags, Image
from scipy.special import expit

from dqpfp_jax import Predictor
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions, read_inputs
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.predict import predict_logits, to_probabilities
from dqpfp_jax.runtime.threads import MOST_THREADS, map_in_threads
from dqpfp_jax.synthetic.scenes import Scenes

RGB, DISPARITY, _ = (array[:, :72] for array in Scenes("predictor", 5, 96, seed=0).take(np.arange(5)))
MILLIMETRES = 4000 - DISPARITY // 32
MILLIMETRES[:, 10:20, 30:50] = 0


@pytest.fixture(scope="module")
def maps(predictor):
    maps = np.array([predictor(*pair, near="low") for pair in zip(RGB, MILLIMETRES, strict=True)])
    assert np.ptp(maps, axis=0).max() > 0.01  # or a mix-up could not show
    return maps


def test_the_tuned_program_gives_the_plain_networks_map(small_weights, maps):
    rgb, depth, shape = read_inputs(RGB[0], MILLIMETRES[0], size=64, options=DepthOptions("low"))
    with formulation("plain"):
        logits = predict_logits(small_weights.network, small_weights.variables, rgb[None], depth[None])
    np.testing.assert_allclose(maps[0], expit(cv2.resize(np.asarray(logits[0]), shape[::-1])), atol=1e-4)


@given(arrays(np.float32, (3, 4), elements=st.floats(-1e4, 1e4, width=32)))
def test_probabilities_are_the_sigmoid_of_any_logits(logits):
    np.testing.assert_allclose(
        to_probabilities(logits, logits.shape), expit(logits), rtol=1e-6, atol=1e-37, strict=True
    )


def test_batches_give_each_pictures_own_map(predictor, maps):
    np.testing.assert_array_equal(predictor(RGB, MILLIMETRES), maps, strict=True)
    np.testing.assert_array_equal(predictor(jnp.asarray(RGB), jnp.asarray(MILLIMETRES[..., None])), maps, strict=True)
    small, whole = predictor([RGB[1, ::2, ::2], RGB[2]], (MILLIMETRES[1], MILLIMETRES[2]))
    assert small.shape == (36, 48)
    np.testing.assert_array_equal(whole, maps[2])
    assert predictor([], []) == [] and predictor(RGB[:0], MILLIMETRES[:0]).shape == (0, 72, 96)


@pytest.mark.parametrize(
    ("depths", "message"),
    [
        (MILLIMETRES[:4], "each of its 5 pictures"),
        (MILLIMETRES[0, :5], "each of its 5 pictures"),
        ("a.png", "each of its 5 pictures"),
        ([*MILLIMETRES[:3], "absent.png", MILLIMETRES[4]], r"index 3 .* absent\.png"),
    ],
)
def test_a_bad_batch_is_explained(predictor, depths, message):
    with pytest.raises(InputError, match=message):
        predictor(RGB, depths)


def test_threads_may_share_it(predictor, maps):
    indices = [*range(5)] * 8
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda index: predictor(RGB[index], MILLIMETRES[index]), indices))
    np.testing.assert_array_equal(results, maps[indices])


def test_only_a_few_items_are_taken_ahead():
    items = iter(range(1000))
    results = map_in_threads(str, items)
    assert [next(results), next(results)] == ["0", "1"]
    assert next(items) <= 2 * MOST_THREADS + 2


def opened(pixels, kind="PNG", **options):
    Image.fromarray(pixels).save(content := io.BytesIO(), kind, **options)
    return Image.open(content)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_pillow_images_are_upright_and_keep_16_bits(predictor, maps, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture, depth = opened(np.rot90(RGB[0]), kind, exif=exif), opened(MILLIMETRES[0], kind)
    np.testing.assert_array_equal(predictor([picture] * 4, [depth] * 4), [maps[0]] * 4)


def test_a_closed_pillow_image_is_explained(predictor, tmp_path):
    Image.fromarray(RGB[0]).save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as picture:
        pass
    with pytest.raises(InputError, match="closed before it was read"):
        predictor(picture, MILLIMETRES[0])


def test_jax_arrays_of_any_float_type_are_read(predictor, maps):
    metres = jnp.asarray(MILLIMETRES[0] / 1000, jnp.bfloat16)
    expected = predictor(RGB[0], np.asarray(metres, np.float32))
    np.testing.assert_array_equal(predictor(jnp.asarray(RGB[0]) / 255, metres), expected)


@pytest.mark.parametrize("hole", [0, -1, np.nan, np.inf])
def test_without_near_a_sensors_holes_are_holes(predictor, maps, hole):
    metres = np.where(MILLIMETRES[0] == 0, hole, MILLIMETRES[0] / 1000)
    np.testing.assert_allclose(predictor(RGB[0], metres), maps[0], atol=1e-3)


@pytest.mark.parametrize("training", [{}, {"config": {}}, {"config": {"degrade": {"inversion": 0.1}}}])
def test_other_weights_need_near(small_weights, training):
    with pytest.raises(InputError, match="near='low' or near='high'"):
        Predictor(dataclasses.replace(small_weights, training=training))(RGB[0], MILLIMETRES[0])


@pytest.mark.parametrize("near", ["Low", "SSD=low", "", True])
def test_near_is_low_or_high(predictor, near):
    with pytest.raises(InputError, match=f"^near must be 'low' or 'high', not {near!r}$"):
        predictor(RGB[0], MILLIMETRES[0], near)


def test_a_kept_trace_is_reused_and_a_damaged_one_replaced(small_weights, maps, tmp_path, monkeypatch):
    monkeypatch.setenv("DQPFP_CACHE", str(tmp_path))
    Predictor(small_weights, keep_trace=True)
    (file,) = (tmp_path / "traced").iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    Predictor(small_weights, keep_trace=True)
    monkeypatch.setattr("jax.export.export", None)
    np.testing.assert_allclose(Predictor(small_weights, keep_trace=True)(RGB[0], MILLIMETRES[0]), maps[0], atol=1e-5)

    relu = small_weights.network.clone(activation="relu")
    for change in ({"image_size": 32}, {"network": relu}):
        with pytest.raises(TypeError, match="not callable"):  # it would be traced anew
            Predictor(dataclasses.replace(small_weights, **change), keep_trace=True)


def test_a_map_may_be_closed_on_one_of_its_own_threads():
    may_close, closed = threading.Event(), threading.Event()

    def work(item):
        if item and may_close.wait(60):
            results.close()
            closed.set()

    results = map_in_threads(work, range(2), threads=2)
    next(results)
    may_close.set()
    assert closed.wait(60)


def test_it_pickles(predictor, maps):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(predictor))(RGB[0], MILLIMETRES[0]), maps[0])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_it_says_so_instead_of_hanging(predictor, maps):
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(InputError, match="forked"):
        pool.apply_async(predictor, (RGB[0], MILLIMETRES[0])).get(timeout=120)


def test_a_map_of_several_megapixels_is_the_sigmoid_in_every_strip():
    logits = np.random.default_rng(0).normal(0, 40, (1500, 1501)).astype(np.float32)
    np.testing.assert_allclose(to_probabilities(logits, logits.shape), expit(logits), rtol=1e-6, atol=1e-37)
