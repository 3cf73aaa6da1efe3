import dataclasses

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from dqpfp_jax.cli import main
from dqpfp_jax.errors import InputError
from dqpfp_jax.weights import WEIGHTS_FILE, load_weights, save_weights


@pytest.fixture
def weights():
    """Between float16's values, so that rounding shows."""
    starter = load_weights(check_fit=False)
    return dataclasses.replace(starter, variables=jax.tree.map(lambda x: x * np.float32(1.0001), starter.variables))


def test_float16_halves_the_file_and_spares_what_it_cannot_hold(weights, tmp_path):
    weights.variables["batch_stats"]["ppm"]["merge"]["bn"]["var"][:2] = 1e-9, 1e6
    weights.variables["params"]["decoder"]["logit"]["kernel"][0, 0, 0] = -1e5
    save_weights(tmp_path / WEIGHTS_FILE, weights)
    assert main(["export", f"--weights={tmp_path}", "--to=jax", "--float16", f"--out={tmp_path / 'half'}"]) == 0
    assert (tmp_path / "half").stat().st_size < 0.55 * (tmp_path / WEIGHTS_FILE).stat().st_size

    halved = load_weights(tmp_path / "half", check_fit=False)
    assert (halved.network, halved.training) == (weights.network, weights.training)
    arrays = flatten_dict(halved.variables)
    for key, array in flatten_dict(weights.variables).items():
        rtol, atol = (2**-11, 2**-25) if array.ndim > 1 else (0, 0)
        np.testing.assert_allclose(arrays[key], array, rtol, atol, strict=True)


def test_weights_that_are_not_finite_are_refused(weights, tmp_path):
    weights.variables["params"]["decoder"]["logit"]["bias"][0] = np.nan
    save_weights(tmp_path / "nan", weights)
    with pytest.raises(InputError, match="NaN or infinity"):
        load_weights(tmp_path / "nan")


@pytest.mark.parametrize("flags", ["--to=onnx --float16", "--to=jax --config=cfd"])
def test_flags_that_would_do_nothing_are_refused(flags, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["export", f"--out={tmp_path / 'out'}", *flags.split()])
    assert "goes with" in capsys.readouterr().err


def test_starter_names_the_shipped_weights_unless_a_run_has_that_name(weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_weights("starter", check_fit=False).image_size == weights.image_size
    (tmp_path / "starter").mkdir()
    save_weights(tmp_path / "starter" / WEIGHTS_FILE, dataclasses.replace(weights, image_size=32))
    assert load_weights("starter", check_fit=False).image_size == 32
