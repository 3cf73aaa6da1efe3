import re
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

import onnx
import onnxruntime

from dqpfp_jax import CFDNet, Predictor, export, recipes
from dqpfp_jax.cli import main
from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.errors import InputError
from dqpfp_jax.export.calibration import calibration_feeds
from dqpfp_jax.export.onnx_int8 import mean_difference, quantised
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.parity.inputs import lifelike_variables
from dqpfp_jax.predict import to_grey_levels
from dqpfp_jax.scores import score_map
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.weights import Weights, load_weights, save_weights

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("onnx") / "dqpfp.onnx"
    assert main(["export", "--to=onnx", f"--out={file}"]) == 0
    return file


@pytest.fixture(scope="module")
def predictor():
    return Predictor()


def assert_gives_the_predictors_maps(model, predictor):
    rgb, depth, _ = Scenes("onnx", 3, predictor.weights.image_size, seed=1).take(np.arange(3))
    depth[1] = 0
    expected = predictor(rgb, depth, near="high")
    assert expected.std() > 0.01
    in_other_units = (depth * np.array([[[1e-3]], [[1]], [[7]]]) - 20).astype(np.float32)
    session = onnxruntime.InferenceSession(model)
    for count in (1, 3):
        (maps,) = session.run(["probabilities"], {"rgb": rgb[:count], "depth": in_other_units[:count]})
        np.testing.assert_allclose(maps, expected[:count], rtol=0, atol=1e-4, strict=True)


@pytest.mark.slow
def test_dqpfpnet_gives_jaxs_maps_at_any_batch_size(model, predictor):
    assert_gives_the_predictors_maps(model, predictor)


@pytest.mark.slow
@pytest.mark.parametrize("size", [80, 352])
def test_cfdnet_gives_jaxs_maps_at_any_batch_size(size, tmp_path):
    config = recipes.override(recipes.recipe("cfd"), {"image_size": 80})
    weights = Weights(CFDNet(), lifelike_variables(CFDNet(), config), size)
    save_weights(tmp_path / "weights", weights)
    export.to_onnx(tmp_path / "weights", tmp_path / "cfd.onnx")
    assert_gives_the_predictors_maps(tmp_path / "cfd.onnx", Predictor(weights))


@pytest.mark.slow
def test_the_file_is_valid_whole_and_names_no_path(model, predictor):
    onnx.checker.check_model(model, full_check=True)
    assert list(model.parent.iterdir()) == [model]
    assert b"dqpfp_jax/" not in model.read_bytes() and b"site-packages" not in model.read_bytes()
    session = onnxruntime.InferenceSession(model)
    assert [each.shape[0] for each in session.get_inputs() + session.get_outputs()] == ["batch"] * 3
    near = "either" if predictor.weights.takes_either_polarity else "high"
    metadata = session.get_modelmeta().custom_metadata_map
    assert metadata["near"] == near and "MIT licence" in metadata["terms"]
    assert ("Shi, Yan, Xu and Jia" in metadata["credit"]) == ("ECSSD" in metadata["dqpfp_jax"]) == (near == "either")


@pytest.mark.slow
def test_a_model_that_differs_from_jax_is_not_kept(model, tmp_path, monkeypatch):
    weights = load_weights(check_fit=False)
    weights.variables["params"]["decoder"]["logit"]["bias"] += 0.01
    save_weights(tmp_path / "other", weights)
    monkeypatch.setattr("dqpfp_jax.export.onnx_graph.onnx_model", lambda *_: model.read_bytes())
    with pytest.raises(InputError, match="nothing was written"):
        export.to_onnx(tmp_path / "other", tmp_path / "new" / "other.onnx")
    assert not (tmp_path / "new").exists()


DEPTH_FILES = {
    "holes are 0": lambda millimetres: (".png", millimetres.astype(np.uint16)),
    "holes are 65535": lambda millimetres: (".png", np.where(millimetres, millimetres, 65535).astype(np.uint16)),
    "holes are NaN": lambda millimetres: (".tiff", np.where(millimetres, millimetres / 1000, np.nan)),
    "three channels": lambda millimetres: (".png", np.dstack([millimetres.astype(np.uint16)] * 3)),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", DEPTH_FILES)
def test_the_documented_example_gives_the_predictors_mask(form, model, predictor, tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "deployment.md").read_text(), re.DOTALL)
    assert set(re.findall(r"import (\w+)", example)) == {"cv2", "numpy", "onnxruntime"}
    rgb, _, disparity = pytest.importorskip("skimage.data").stereo_motorcycle()
    monkeypatch.chdir(tmp_path)
    Path("dqpfp.onnx").symlink_to(model)
    cv2.imwrite("picture.jpg", rgb[..., ::-1])
    millimetres = 192_000 / (disparity + 31)  # 0 in the holes
    Path("depth.png").write_bytes(cv2.imencode(*DEPTH_FILES[form](millimetres))[1])
    exec(example, {})
    mask, expected = cv2.imread("mask.png", cv2.IMREAD_UNCHANGED), predictor("picture.jpg", millimetres, "low") > 0.5
    assert expected.mean() > 0.02
    assert (mask != 255 * expected).mean() < 0.002


def s_measure(model, folder):
    session, scores = onnxruntime.InferenceSession(model), []
    for dataset in open_datasets(str(folder), split="test", size=224, options=DepthOptions()):
        for index in range(len(dataset)):
            (rgb, depth, _), mask = dataset.take(np.array([index])), dataset.mask(index)
            (probabilities,) = session.run(None, {"rgb": rgb, "depth": depth.astype(np.float32)})[0]
            grey = to_grey_levels(cv2.resize(probabilities, mask.shape[::-1]))
            scores.append(score_map(grey, mask, weighted=False).s_measure)
    return np.mean(scores)


@pytest.mark.slow
@pytest.mark.parametrize("calibration", [[], ["sensor/rooms/RGB", "sensor/rooms/depth"]])
def test_int8_is_small_and_loses_little_on_real_pictures(model, real_data, tmp_path, calibration):
    named = ["--calibration", *(str(real_data / each) for each in calibration)] if calibration else []
    assert main(["export", "--to=onnx", "--int8", f"--out={tmp_path / 'int8.onnx'}", *named]) == 0
    sizes = [file.stat().st_size for file in (model, tmp_path / "int8.onnx")]
    before, after = (s_measure(file, real_data / "real") for file in (model, tmp_path / "int8.onnx"))
    print(sizes, before, after)
    assert sizes[1] < 0.45 * sizes[0] and after >= before - 0.005


@pytest.mark.slow
def test_a_quantised_model_takes_depth_in_any_unit_and_keeps_its_terms(model):
    feeds = calibration_feeds([], 224)
    small = quantised(model.read_bytes(), feeds)
    assert 0 < mean_difference(model.read_bytes(), small, feeds) < 0.03
    session = onnxruntime.InferenceSession(small)
    assert "Research only" in session.get_modelmeta().custom_metadata_map["terms"]
    both = {name: np.concatenate([each, each]) for name, each in feeds[0].items()}
    both["depth"][1] /= 1024
    np.testing.assert_allclose(*session.run(None, both)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--calibration", "a.png"], "--calibration works only with --int8"),
        (["--int8", "--calibration", "b.png"], "b.png does not exist"),
        (["--int8", "--calibration", "a.png"], "a.png is not in a format"),
        (["--int8", "--calibration", "a.png", "--out=a.png", "--overwrite"], "is an input"),
    ],
)
def test_bad_calibration_is_refused_before_the_export(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.png").write_text("no picture")
    assert main(["export", "--to=onnx", "--out=a.onnx", *flags]) == 1
    assert message in capsys.readouterr().err and [file.name for file in tmp_path.iterdir()] == ["a.png"]
