import dataclasses

import jax
import numpy as np
import pytest
from etils import epath
from flax.traverse_util import flatten_dict
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax.cli import main
from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.weights import STARTER, WEIGHTS_FILE, load_weights, save_weights
from dqpfp_jax.weights.archive import pack, unpack
from dqpfp_jax.weights.leakage import trained_on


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


@pytest.mark.parametrize(
    ("flags", "cause"), [("--to=onnx --float16", "works only with"), ("--to=jax --config=cfd", "only for a state dict")]
)
def test_flags_that_would_do_nothing_are_refused(flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["export", f"--out={tmp_path / 'out'}", *flags.split()])
    assert cause in capsys.readouterr().err


def test_starter_names_the_shipped_weights_unless_a_run_has_that_name(weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_weights("starter", check_fit=False).image_size == weights.image_size
    (tmp_path / "starter").mkdir()
    save_weights(tmp_path / "starter" / WEIGHTS_FILE, dataclasses.replace(weights, image_size=32))
    assert load_weights("starter", check_fit=False).image_size == 32


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_any_changed_byte_is_refused(tmp_path_factory, place, bits):
    content = bytearray(pack({"a": np.arange(9, dtype=np.float32)}, {"format_version": 2, "note": "text"}))
    content[int(place * len(content))] ^= bits
    (file := epath.Path(tmp_path_factory.mktemp("archive")) / "file").write_bytes(bytes(content))
    with pytest.raises(InputError):
        unpack(file, newest_version=2)


def test_a_file_whose_last_tenth_is_zeros_is_refused(tmp_path):
    content = STARTER.read_bytes()
    (tmp_path / "zeros").write_bytes(content[: -len(content) // 10].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match="checksum is wrong"):
        load_weights(tmp_path / "zeros")


def test_the_starter_carries_its_terms_and_credit_and_knows_its_pictures(weights, real_data, tmp_path):
    assert "Research only" in " ".join(weights.terms) and "Shi, Yan, Xu and Jia" in " ".join(weights.credit)
    for role in ("RGB", "GT"):
        (tmp_path / role).mkdir()
        for file in sorted((real_data / "ECSSD" / role).iterdir())[:20]:
            (tmp_path / role / file.name).symlink_to(file)
    seen, unseen = open_datasets(
        f"{tmp_path},{real_data}/real/NJU2K", split="test", size=64, options=DepthOptions(), need_depth=False
    )
    assert (len(trained_on(weights.history, seen)), trained_on(weights.history, unseen)) == (20, set())


def test_an_export_replaces_a_file_only_on_request_and_never_its_input(tmp_path, capsys):
    def export(weights, *flags):
        return main(["export", f"--weights={weights}", "--to=jax", f"--out={tmp_path / 'out'}", *flags])

    (tmp_path / "out").write_text("precious")
    assert export("starter") == 1 and "--overwrite" in capsys.readouterr().err
    assert export("starter", "--overwrite") == 0 and "Research only" in capsys.readouterr().out
    assert export(tmp_path / "out", "--overwrite", "--float16") == 1 and "is an input" in capsys.readouterr().err
