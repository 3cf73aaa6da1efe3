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
from dqpfp_jax.errors import InputError
from dqpfp_jax.parity.inputs import lifelike_variables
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
