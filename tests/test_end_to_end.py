"""DQPFPNet through the commands that users type, from files to weights, maps and scores."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

from dqpfp_jax import Predictor
from dqpfp_jax.cli import main
from dqpfp_jax.errors import InputError
from dqpfp_jax.weights import load_weights
from dqpfp_jax.weights.archive import pack

ROOT = Path(__file__).parents[1]
SHIPPED = ROOT / "dqpfp_jax/weights/starter.safetensors"


def train_py(*flags, **environment):
    command = [sys.executable, "train.py", "--config=configs/dqpfp.py", *flags]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory, write_scenes):
    folder = tmp_path_factory.mktemp("run")
    finished = train_py(
        f"--workdir={folder}",
        f"--config.data.train={write_scenes(folder / 'seen', 60, seed=0)}",
        f"--config.data.test={write_scenes(folder / 'unseen', 7, seed=1)}",
        "--config.image_size=32",
        "--config.batch_size=4",
        "--config.epochs=12",
        "--config.optimiser.learning_rate=3e-3",
        JAX_NUM_CPU_DEVICES="2",
    )
    assert finished.returncode == 0, finished.stderr
    return folder


@pytest.fixture(scope="module")
def predictor(run):
    return Predictor(run / "weights.safetensors")


def predict(run, data, out, *flags):
    return main(["predict", str(data / "RGB"), str(data / "depth"), f"--out={out}", f"--weights={run}", *flags])


@pytest.mark.slow
def test_predict_then_evaluate_gives_the_runs_scores(run, tmp_path, capsys):
    assert predict(run, run / "unseen", tmp_path, "--near=low") == 0
    assert main(["evaluate", str(tmp_path), str(run / "unseen" / "GT"), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert scores == pytest.approx(json.loads((run / "results.json").read_text())["test"]["unseen"], abs=1e-5)
    assert scores["s_measure"] > 0.75


@pytest.mark.slow
def test_arrays_give_the_map_of_their_files_in_either_polarity(run, predictor):
    files = run / "unseen" / "RGB" / "0.png", run / "unseen" / "depth" / "0.png"
    rgb, depth = cv2.imread(str(files[0]))[..., ::-1], cv2.imread(str(files[1]), cv2.IMREAD_UNCHANGED)
    probabilities = predictor(*files, near="low")
    assert (probabilities.shape, probabilities.dtype) == ((60, 80), np.float32)
    assert 0 < probabilities.min() < 0.5 < probabilities.max() < 1
    np.testing.assert_array_equal(predictor(rgb, depth, "low"), probabilities)
    np.testing.assert_allclose(predictor(rgb, 9 - depth / 1000, "high"), probabilities, atol=1e-3)
    with pytest.raises(InputError, match="near is low or high"):
        predictor(rgb, depth)


@pytest.mark.slow
def test_a_bad_pair_is_named_and_the_rest_are_written(run, tmp_path, capsys):
    data = shutil.copytree(run / "unseen", tmp_path / "data")
    (data / "depth" / "3.png").write_bytes(b"")
    assert predict(run, data, tmp_path / "maps", "--near=low") == 1
    assert "3.png" in capsys.readouterr().err
    assert sorted(path.stem for path in (tmp_path / "maps").iterdir()) == list("012456")


@pytest.mark.slow
def test_predict_refuses_to_guess_polarity_and_replaces_only_its_own_maps(run, tmp_path, capsys):
    assert predict(run, run / "unseen", tmp_path) == 1
    assert "--near low or --near high" in capsys.readouterr().err
    for folder, objection in {"depth": "is an input", "GT": "holds the masks"}.items():
        before = (run / "unseen" / folder / "0.png").read_bytes()
        assert predict(run, run / "unseen", run / "unseen" / folder, "--near=low") == 1
        assert objection in capsys.readouterr().err
        assert (run / "unseen" / folder / "0.png").read_bytes() == before
    assert [predict(run, run / "unseen", tmp_path, f"--near={near}") for near in ("high", "low")] == [0, 0]


def description_of(weights):
    with safe_open(weights, "np") as file:
        return json.loads(file.metadata()["dqpfp_jax"])


@pytest.mark.slow
def test_the_weights_describe_themselves(run):
    description = description_of(run / "weights.safetensors")
    assert (description["format_version"], description["network"]) == (2, "DQPFPNet")
    assert (description["model"]["activation"], description["preprocessing"]["image_size"]) == ("rrelu", 32)
    assert [(each["name"], each["count"], each["near"]) for each in description["training"]["datasets"]] == [
        ("seen", 60, "low")
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "Upgrade dqpfp-jax"),
        ({"network": "Other"}, "needs the class"),
        ({"model": {"activation": "other"}}, "cannot interpret"),
        ({"model": {"dqpw": False}}, "extra: batch_stats/dqpw"),
        ({"preprocessing": {"image_size": 32}}, "needs preprocessing"),
        ({"preprocessing": {"image_size": 10**9}}, "its image size"),
        ({"preprocessing": {"image_size": "32"}}, "its image size"),
        ({"training": None}, "malformed"),
        ({"ancestry": [{"datasets": [7]}]}, "cannot interpret"),
    ],
)
def test_weights_that_would_be_misread_are_refused(tmp_path, change, message):
    arrays = safetensors.numpy.load_file(SHIPPED)
    description = {key: value for key, value in description_of(SHIPPED).items() if key != "checksum"}
    (tmp_path / "changed").write_bytes(pack(arrays, description | change))
    with pytest.raises(InputError, match=message):
        load_weights(tmp_path / "changed")
    with pytest.raises(InputError, match=message):
        Predictor(tmp_path / "changed", keep_trace=True)


def test_cut_off_weights_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes(SHIPPED.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        load_weights(tmp_path / "cut")


@pytest.mark.slow
def test_without_imagenet_weights_nothing_trains(tmp_path):
    refused = train_py(f"--workdir={tmp_path}", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "hub"))
    assert refused.returncode == 1 and "Traceback" not in refused.stderr
    assert "--config.pretrained=FILE" in refused.stderr
    assert not (tmp_path / "config.json").exists()


@pytest.mark.slow
def test_it_fits_real_pictures(real_data, tmp_path):
    data = [f"--config.data.train={real_data}/real/NJU2K", f"--config.data.test={real_data}/real"]
    changes = ["--config.data.allow_overlap", "--config.optimiser.learning_rate=1e-3", "--config.epochs=120"]
    assert train_py(f"--workdir={tmp_path}", *data, *changes).returncode == 0
    results = json.loads((tmp_path / "results.json").read_text())["test"]
    assert {name: scores["count"] for name, scores in results.items()} == {
        "NJU2K": 28,
        "NLPR": 2,
        "DUT-RGBD": 7,
        "SSD": 3,
    }
    assert results["NJU2K"]["s_measure"] >= 0.93


@pytest.mark.slow
def test_the_default_run_finds_unseen_objects(tmp_path):
    assert train_py(f"--workdir={tmp_path}").returncode == 0
    assert json.loads((tmp_path / "results.json").read_text())["test"]["generated scenes"]["s_measure"] >= 0.80
