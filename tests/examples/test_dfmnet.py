"""The worked example: against its authors' code, through its loader, and from the command line."""

import ast
import functools
import json
import subprocess
import sys
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
import torch

from dqpfp_jax.weights import load_weights
from examples.dfmnet import DFMNet
from examples.dfmnet.checkpoint import DEPTH_HEAD, entries, to_variables
from examples.dfmnet.convert import CREDIT, main
from tests.examples.seeded import seeded_inputs, seeded_tensor

ROOT = Path(__file__).parents[2]
PUBLIC = {
    "dqpfp_jax.Output",
    "dqpfp_jax.ops.convolution.convolve",
    "dqpfp_jax.weights.Weights",
    "dqpfp_jax.weights.save_weights",
}

# From github.com/zwbx/DFM-Net at 3e148cb with its depth head uncommented, on the seeded state dict and inputs.
# Each has its shape, its range, and its values at `places`.
THEIRS = {
    "logits": ((2, 256, 256), 1.3268, [2.998376, 2.999901, 3.080185, 2.94996, 3.214929, 3.088563, 3.054913, 2.9598]),
    "side": ((2, 256, 256), 1.5653, [1.350587, 1.486919, 1.558547, 1.665926, 1.747608, 1.548245, 1.520434, 1.49812]),
    "alpha": ((2, 5), 0.2482, [0.550288, 0.677159, 0.563985, 0.562662, 0.430416, 0.428915, 0.548458, 0.674778]),
    "beta": ((2, 128, 128, 5), 0.969, [0.31465, 0.383439, 0.895964, 0.572057, 0.431551, 0.558338, 0.353876, 0.364293]),
}


def places(array):
    return np.random.RandomState(0).choice(array.size, 8, replace=False)


@pytest.fixture(scope="module")
def state():
    return {key: seeded_tensor(key, entry.torch_shape) for key, entry in entries().items()}


@pytest.fixture(scope="module")
def released(state):
    """As the released code saves it."""
    return {key: value for key, value in state.items() if not key.startswith(DEPTH_HEAD)}


def save(state, file):
    torch.save({key: torch.as_tensor(value) for key, value in state.items()}, file)
    return str(file)


@pytest.fixture(scope="module")
def converted(state, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dfmnet")
    unused = ["rgb.base.features.0.0.weight", "rgb.conv_sgate2.conv.0.weight", "rgb.mlp.0.conv.1.num_batches_tracked"]
    checkpoint = save(state | dict.fromkeys(unused, 0), folder / "theirs.pth")
    assert main([checkpoint, str(folder / "new" / "dfmnet.safetensors")]) == 0
    return folder / "new" / "dfmnet.safetensors"


@pytest.fixture(scope="module")
def weights(converted):
    return load_weights(converted, network=DFMNet)


@pytest.fixture(scope="module")
def evaluate(weights):
    return jax.jit(functools.partial(weights.network.apply, train=False))


@pytest.mark.parametrize("name", THEIRS)
def test_it_computes_what_the_authors_code_does(weights, evaluate, name):
    output = evaluate(weights.variables, *seeded_inputs())
    ours = np.asarray({"logits": output.logits, "side": output.side_logits[0], **output.gates}[name])
    shape, spread, theirs = THEIRS[name]
    assert ours.shape == shape
    np.testing.assert_allclose(ours.ravel()[places(ours)], theirs, rtol=0, atol=1e-4 * spread)


def test_a_channel_that_is_silent_in_both_features_gives_no_nan(state, evaluate):
    silenced = {f"rgb.conv_{branch}1_tran.conv.1.bias": np.full(16, -1e6) for branch in "rd"}
    assert np.isfinite(evaluate(to_variables(state | silenced), *seeded_inputs()).logits).all()


def test_the_released_codes_checkpoint_needs_no_depth_head(released, weights, evaluate):
    variables = to_variables(released)
    without, whole = (evaluate(each, *seeded_inputs()) for each in (variables, weights.variables))
    np.testing.assert_array_equal(without.logits, whole.logits)
    assert variables["params"]["depth_head"]["kernel"].all()


def test_the_weights_say_whose_they_are_and_what_they_learnt_from(weights):
    assert weights.image_size == 256
    assert [dataset["name"] for dataset in weights.training["datasets"]] == ["NJU2K", "NLPR"]
    assert "Wenbo Zhang" in weights.credit[0]
    assert "MIT License" in weights.terms[0]


def test_the_loader_names_every_key_that_does_not_fit(state, tmp_path, capsys):
    faulty = state | {"rgb.focus.weight": np.ones(3), "rgb.ca1.1.weight": np.ones((32, 32))}
    del faulty["rgb.ppm.out.conv.1.running_var"], faulty["depth.conv_s_d.conv.1.bias"]
    assert main([save(faulty, tmp_path / "faulty.pth"), str(tmp_path / "out.safetensors")]) == 2
    assert {line.strip() for line in capsys.readouterr().err.splitlines()[1:]} == {
        "missing: rgb.ppm.out.conv.1.running_var",
        "missing: depth.conv_s_d.conv.1.bias",
        "extra: rgb.focus.weight",
        "misshapen: rgb.ca1.1.weight is (32, 32), and should be (32, 32, 1, 1)",
    }
    assert not (tmp_path / "out.safetensors").exists()


def test_the_loader_keeps_an_existing_file(converted, tmp_path, capsys):
    (out := tmp_path / "mine.safetensors").write_text("mine")
    assert main([str(converted.parents[1] / "theirs.pth"), str(out)]) == 2
    assert "exists already" in capsys.readouterr().err
    assert out.read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "message"),
    [(torch.nn.ReLU(), "holds tensors alone"), ({"epoch": 300}, "not a state dict"), (None, "No such file")],
)
def test_the_loader_reads_nothing_but_a_state_dict(tmp_path, capsys, content, message):
    if content is not None:
        torch.save(content, tmp_path / "other.pth")
    assert main([str(tmp_path / "other.pth"), str(tmp_path / "out.safetensors")]) == 2
    assert message in capsys.readouterr().err


def test_the_examples_import_public_names_alone():
    imported = set()
    for file in (ROOT / "examples").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported.update(prefix + alias.name for alias in node.names)
    assert {name for name in imported if name.startswith("dqpfp_jax")} == PUBLIC


def dqpfp(*arguments):
    # -P leaves the current folder off the import path, as the installed command does.
    command = [sys.executable, "-P", "-c", "import sys, dqpfp_jax.cli as cli; sys.exit(cli.main())", *arguments]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.slow
def test_it_trains_and_predicts_from_the_command_line(write_scenes, tmp_path, released):
    converted = tmp_path / "dfmnet.safetensors"
    assert main([save(released, tmp_path / "theirs.pth"), str(converted)]) == 0
    data, run, maps = write_scenes(tmp_path / "data", 8), tmp_path / "run", tmp_path / "maps"
    dqpfp(
        "train",
        "--config=configs/dqpfp.py",
        f"--workdir={run}",
        "--config.network=examples.dfmnet:DFMNet",
        f"--config.initial_weights={converted}",
        f"--config.data.train={data}",
        "--config.loss=bce",
        "--config.image_size=64",
        "--config.batch_size=4",
        "--config.epochs=10",
        "--config.log_every=2",
        "--config.optimiser.learning_rate=1e-2",
    )
    records = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    losses = [record["loss"] for record in records if "loss" in record]
    assert losses[-1] < 0.5 * losses[0]
    assert set(CREDIT) <= set(load_weights(run, network=DFMNet).credit)

    inputs = [str(data / "RGB"), str(data / "depth"), "--near=low"]
    dqpfp("predict", *inputs, f"--out={maps}", f"--weights={run}", "--network=examples.dfmnet:DFMNet")
    written = [cv2.imread(str(maps / f"{index}.png"), cv2.IMREAD_UNCHANGED) for index in range(8)]
    assert all(each.shape == (60, 80) and each.std() > 0 for each in written)
