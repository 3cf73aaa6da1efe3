"""Every ablation and every built-in backbone passes parity and exports to ONNX.

Compiling takes the time, so what a variant does not change is cut down, on both sides alike. The papers' own networks
are compared whole, with the tuned operations, in `test_parity.py`.
"""

import jax
import pytest

pytest.importorskip("onnxscript")

from dqpfp_jax import export, recipes
from dqpfp_jax.config.building import network_of
from dqpfp_jax.models.backbones import mobilenet
from dqpfp_jax.models.cfdnet import cfd, ddg
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.parity import compare
from dqpfp_jax.parity.inputs import lifelike_variables
from dqpfp_jax.pytorch import backbones as twin_backbones
from dqpfp_jax.pytorch import cfdnet as twin_cfdnet
from dqpfp_jax.weights import Weights, save_weights

pytestmark = pytest.mark.slow

SMALLEST = {"image_size": 32, "batch_size": 4, "pretrained": "none", "ops": "plain", "remat": False}
# Table 3's baseline_ddm_rrelu is Table 5's loss_bce.
assert recipes.ABLATIONS["baseline_ddm_rrelu"] == recipes.ABLATIONS["loss_bce"]
CHEAPER = {"dqpfp": {}, "cfd": {"model.backbone": "resnet18"}}
VARIANTS = {
    **{name: (name, CHEAPER[paper]) for name, (paper, _) in recipes.ABLATIONS.items() if name != "baseline_ddm_rrelu"},
    # As `dqpfp parity` has it: 50 untrained layers that end in maps of one pixel magnify rounding past the tolerances.
    "dqpfp-resnet50": ("dqpfp", {"model.backbone": "resnet50", "pretrained": "hub", "image_size": 64}),
    "dqpfp-dinov2_small": ("dqpfp", {"model.backbone": "dinov2_small"}),
    "large": ("large", {}),
    "dqpfp-resnet18-frozen": ("dqpfp", {"model.backbone": "resnet18", "model.freeze_backbone": True}),
    "cfd-mobilenetv2": ("no_side_decoders", {"model.backbone": "mobilenetv2"}),
    "cfd-dinov2_small-frozen": ("no_side_decoders", {"model.backbone": "dinov2_small", "model.freeze_backbone": True}),
}


@pytest.fixture(autouse=True)
def cut_down(monkeypatch):
    """MobileNetV2 and the depth backbone get one thin block a level, and CFDNet's decoders get narrow."""

    def one_block(stages):
        return mobilenet.Stage(1, stages[-1][1], 1, stages[0][3])

    level = twin_backbones._level
    monkeypatch.setattr(
        twin_backbones,
        "_level",
        lambda inputs, stages, activation, **_: level(inputs, [one_block(stages)[:4]], activation),
    )
    monkeypatch.setattr(mobilenet, "RGB_LEVELS", [(one_block(stages),) for stages in mobilenet.RGB_LEVELS])
    monkeypatch.setattr(mobilenet, "DEPTH_LEVELS", [one_block([stage]) for stage in mobilenet.DEPTH_LEVELS])
    for module in (cfd, ddg, twin_cfdnet):
        monkeypatch.setattr(module, "WIDTH", 32)


@pytest.fixture(autouse=True)
def unoptimised():
    """Each program runs three times at most, so optimising it would take longer than it saves."""
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", True)
    jax.clear_caches()
    with formulation("plain"):
        yield
    jax.config.update("jax_disable_most_optimizations", before)
    jax.clear_caches()


@pytest.fixture(scope="module")
def exported():
    """Some ablations differ only in their loss, which an export does not hold."""
    return set()


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_passes_parity_and_exports_to_onnx(variant, exported, tmp_path):
    name, changes = VARIANTS[variant]
    config = recipes.override(recipes.recipe(name), SMALLEST | changes)
    network = network_of(config)
    weights = Weights(network, lifelike_variables(network, config), config.image_size)
    comparison = compare(config, weights)
    print(variant, {check.name: check.worst for check in comparison.checks})
    assert comparison.ok, str(comparison)
    assert all(check.worst > 0 for check in comparison.checks if check.name != "loss")
    if network not in exported:
        save_weights(tmp_path / "weights", weights)
        export.to_onnx(tmp_path / "weights", tmp_path / "model.onnx")
        difference = export.onnx_difference((tmp_path / "model.onnx").read_bytes(), weights)
        print(variant, "in ONNX", difference)
        assert 0 < difference < 1e-4
    exported.add(network)
