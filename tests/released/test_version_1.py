"""Files that the first release wrote. `version-1/` holds two runs of the tiny network, with a hold-out."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from dqpfp_jax import DQPFPNet, Predictor, train
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import NETWORKS
from dqpfp_jax.runtime.files import sha256
from dqpfp_jax.weights import load_weights
from dqpfp_jax.weights.archive import parse_safetensors
from tests.samples import motorcycle
from tests.training import tiny
from tests.training.runs import logged

RUNS = Path(__file__).with_name("version-1")
RELEASED_STARTER = "176e9378c6e93eea6ea118ceb0bd89877eccb23896bfdb83791e1326f638a619"


@pytest.fixture
def config(monkeypatch):
    monkeypatch.setitem(NETWORKS, "Tiny", tiny.Tiny)
    config = tiny.get_config()
    config.data.holdout = 0.2
    return config


@pytest.fixture(scope="module")
def released_starter():
    content = (RUNS / "starter.safetensors").read_bytes()
    assert sha256(content) == RELEASED_STARTER
    return content


def test_the_released_starter_opens_gains_its_terms_and_finds_the_motorcycle(released_starter, tmp_path):
    (tmp_path / "old").write_bytes(released_starter)
    old = load_weights(tmp_path / "old")
    assert (old.network, old.image_size) == (DQPFPNet(), 224) and old.takes_either_polarity
    assert "Shi, Yan, Xu and Jia" in " ".join(old.credit) and "Research only" in " ".join(old.terms)
    probabilities = Predictor(old)(*motorcycle())
    assert probabilities[230:300, 320:420].mean() > 0.5 > probabilities[:60].mean()  # the engine, and the shelves


def test_zeros_at_the_end_of_a_file_without_a_checksum_are_refused(released_starter, tmp_path):
    tenth = len(released_starter) // 10
    (tmp_path / "old").write_bytes(released_starter[:-tenth] + bytes(tenth))
    with pytest.raises(InputError, match="is damaged"):
        load_weights(tmp_path / "old")


def test_weights_that_were_fine_tuned_from_the_starter_gain_its_credit(config, tmp_path):
    arrays, metadata = parse_safetensors((RUNS / "finished/weights.safetensors").read_bytes(), "")
    fine_tuned = metadata["dqpfp_jax"].replace('"initial_weights": ""', '"initial_weights": "starter"')
    safetensors.numpy.save_file(arrays, tmp_path / "tuned", {"dqpfp_jax": fine_tuned})
    assert "Shi, Yan, Xu and Jia" in " ".join(load_weights(tmp_path / "tuned").credit)
    assert not load_weights(RUNS / "finished").credit


def test_a_finished_run_gives_its_results_and_its_weights(config, tmp_path):
    run = shutil.copytree(RUNS / "finished", tmp_path / "run")
    assert train(config, run) == json.loads((RUNS / "finished/results.json").read_text())
    assert (run / "weights.safetensors").read_bytes() == (RUNS / "finished/weights.safetensors").read_bytes()
    stored = safetensors.numpy.load_file(run / "weights.safetensors")
    variables = load_weights(run).variables
    np.testing.assert_array_equal(variables["params"]["logit"]["kernel"], stored["params/logit/kernel"], strict=True)


def test_a_stopped_run_resumes_to_the_released_result(config, tmp_path, capsys):
    run = shutil.copytree(RUNS / "stopped", tmp_path / "[2027] run")
    results, expected = train(config, run), json.loads((RUNS / "finished/results.json").read_text())
    assert "Resuming from step 7" in capsys.readouterr().out
    assert [line["loss"] for line in logged(run)] == pytest.approx(
        [line["loss"] for line in logged(RUNS / "finished")], rel=1e-4
    )
    assert {key: results["held_out"][key] for key in ("step", "mae")} == pytest.approx(expected["held_out"], rel=1e-3)


def test_a_stopped_run_whose_parameter_was_renamed_is_refused(config, tmp_path):
    run = shutil.copytree(RUNS / "stopped", tmp_path / "run")
    (run / "parameters.txt").write_text((run / "parameters.txt").read_text().replace("| stem/", "| root/"))
    with pytest.raises(InputError, match=r"(?s)missing: stem/.*extra: root/"):
        train(config, run)
    assert (run / "checkpoints/7").exists()
