import json

import jax
import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.nn import functional as F

from dqpfp_jax import export, recipes
from dqpfp_jax.cli import main
from dqpfp_jax.parity.inputs import lifelike_variables
from dqpfp_jax.weights import Weights, load_weights, save_weights
from tests.parity import pairs

NETWORK, TWIN = "--network=tests.parity.pairs:ViT", "--twin=tests.parity.pairs:TorchViT"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    network, config = pairs.ViT(width=4), recipes.override(recipes.dqpfp(), {"image_size": 16, "pretrained": "none"})
    file = tmp_path_factory.mktemp("own") / "weights.safetensors"
    save_weights(file, Weights(network, lifelike_variables(network, config, pairs.TorchViT), 16, terms=["Mine."]))
    return file


def run(weights, to, out, *flags):
    return main(["export", f"--weights={weights}", f"--to={to}", f"--out={out}", *flags])


def assert_same(one, other):
    one, other = (load_weights(each, network=pairs.ViT) for each in (one, other))
    assert (one.network, one.image_size) == (other.network, other.image_size)
    jax.tree.map(np.testing.assert_array_equal, one.variables, other.variables)


def test_there_and_back_returns_the_same_bits_and_terms(file, tmp_path):
    assert run(file, "pytorch", tmp_path / "a.pt", NETWORK, TWIN) == 0
    assert run(tmp_path / "a.pt", "jax", tmp_path / "back", NETWORK, TWIN) == 0
    assert_same(tmp_path / "back", file)
    assert "Mine." in load_weights(tmp_path / "back", network=pairs.ViT).terms

    twin = pairs.TorchViT(4, 16)
    twin.load_state_dict(torch.load(tmp_path / "a.pt", weights_only=True), strict=True)
    torch.save(torch.nn.DataParallel(twin).state_dict(), tmp_path / "b.pt")
    export.from_pytorch(tmp_path / "b.pt", tmp_path / "unrecorded", pairs.ViT(width=4), 16, twin=twin)
    assert_same(tmp_path / "unrecorded", file)


def test_a_state_dict_that_records_nothing_takes_the_classs_defaults(tmp_path):
    torch.save(pairs.TorchViT(8, 20).state_dict(), tmp_path / "a.pt")
    assert run(tmp_path / "a.pt", "jax", tmp_path / "back", NETWORK, TWIN, "--config.image_size=20") == 0
    back = load_weights(tmp_path / "back", network=pairs.ViT)
    assert (back.network, back.image_size) == (pairs.ViT(), 20)


def test_a_weights_file_needs_no_twin(file, tmp_path):
    assert run(file, "jax", tmp_path / "again", NETWORK) == 0
    assert_same(tmp_path / "again", file)


@pytest.mark.parametrize(
    ("to", "flags", "message"),
    [("pytorch", [NETWORK], "--twin"), ("pytorch", [TWIN], "--network"), ("jax", [], "--network")],
)
def test_a_missing_class_is_a_short_error(to, flags, message, file, tmp_path, capsys):
    assert run(file, to, tmp_path / "out", *flags) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()


def test_onnx_gives_jaxs_maps_and_keeps_the_terms(file, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert run(file, "onnx", tmp_path / "a.onnx", NETWORK, TWIN) == 0
    metadata = onnxruntime.InferenceSession(tmp_path / "a.onnx").get_modelmeta().custom_metadata_map
    assert "Mine." in metadata["terms"] and json.loads(metadata["dqpfp_jax"])["network"].endswith(":ViT")


@pytest.mark.slow
def test_operators_that_only_other_twins_use_keep_their_meaning():
    onnxruntime = pytest.importorskip("onnxruntime")
    from dqpfp_jax.export.onnx_graph import quiet_exporter
    from dqpfp_jax.export.onnx_operators import OPSET, TRANSLATIONS

    class Operators(torch.nn.Module):
        def forward(self, x):
            return (
                F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
                F.interpolate(x, scale_factor=1.3, mode="bilinear"),
                x.unflatten(1, (2, 2)).mean((2, 3), keepdim=True),
                x.amax(),
            )

    x = torch.randn(1, 4, 6, 6, generator=torch.Generator().manual_seed(0))
    with quiet_exporter():
        options = {"opset_version": OPSET, "custom_translation_table": TRANSLATIONS, "verbose": False}
        program = torch.onnx.export(Operators().eval(), (x,), dynamo=True, **options)
    found = onnxruntime.InferenceSession(program.model_proto.SerializeToString()).run(None, {"x": x.numpy()})
    for ours, theirs in zip(found, Operators()(x), strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-5, strict=True)
