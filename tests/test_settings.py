"""Advice names a setting as its reader would write it."""

import json
import shutil

import cv2
import pytest

from dqpfp_jax.cli import main
from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions


@pytest.fixture
def dataset(tmp_path, write_scenes, monkeypatch):
    monkeypatch.setattr("dqpfp_jax.commands.train.tune_process", lambda **_: None)
    monkeypatch.setattr("dqpfp_jax.commands.train.keep_compiled_programs", lambda: None)
    return write_scenes(tmp_path / "set", 4)


def complaint(command, dataset, capsys):
    out = dataset.parent / "out"
    arguments = {
        "check": [dataset],
        "report": [dataset / "GT", "--test", dataset, "--out", out],
        "train": [
            f"--config.data.train={dataset}",
            "--config.image_size=32",
            "--config.pretrained=none",
            f"--workdir={out}",
        ],
    }
    assert main([command, *map(str, arguments[command])]) == 1
    return "".join(capsys.readouterr())


def test_a_problem_found_on_a_thread(dataset, capsys):
    file = str(next((dataset / "depth").iterdir()))
    cv2.imwrite(file, cv2.imread(file, cv2.IMREAD_UNCHANGED).repeat(3, axis=1))
    flags = {"check": "--aspect stretch", "report": "--aspect stretch", "train": "--config.data.aspect=stretch"}
    for command, flag in flags.items():
        assert f"set {flag}." in complaint(command, dataset, capsys)
    main(["check", str(dataset), "--json"])
    assert "set --aspect stretch." in json.loads(capsys.readouterr().out)["problems"][0]
    with pytest.raises(InputError, match=r"set aspect='stretch'\."):
        open_datasets(str(dataset), split="test", size=32, options=DepthOptions())


def test_a_switch(dataset, capsys):
    shutil.rmtree(dataset / "depth")
    assert "set --simulate-depth." in complaint("check", dataset, capsys)
    assert "set --config.data.simulate_depth." in complaint("train", dataset, capsys)
    with pytest.raises(InputError, match=r"set config\.data\.simulate_depth=True\."):
        open_datasets(str(dataset), split="train", size=32, options=DepthOptions())


def test_a_field_of_the_config_that_another_command_has_a_flag_for(dataset, capsys):
    small = ["--config.network=tests.own_code:StockLayers", "--config.image_size=16", "--config.batch_size=2"]
    data = [f"--config.data.train={dataset}", "--config.data.near=low", "--config.epochs=1"]
    assert main(["train", *small, *data, f"--workdir={dataset.parent / 'run'}"]) == 0
    assert "No test set was named (--config.data.test=DIR)." in capsys.readouterr().out
