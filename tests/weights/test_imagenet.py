import functools

import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.interface import Mode
from dqpfp_jax.models.mobilenet import MobileNetV2
from dqpfp_jax.models.networks import CFDNet, DQPFPNet, variable_shapes
from dqpfp_jax.models.resnet import ResNet50
from dqpfp_jax.weights.imagenet import CHECKPOINTS, with_imagenet_backbones

# `landmarks` of the five features of `picture()`, from timm 1.0.32: create_model(NAME, pretrained=True,
# features_only=True).eval(), with output_stride=16 for MobileNetV2.
TIMM_MOBILENETV2 = [
    [11.77438, 24.88231, 11.45209, 5.79506],
    [11.95619, 19.97662, 11.80380, 9.97217],
    [27.57116, 34.96393, 25.41673, 11.71699],
    [20.37382, 24.78296, 21.44507, 6.81386],
    [10.97883, 7.55262, 9.26552, 2.82903],
]
TIMM_RESNET50 = [
    [1.38585, 0.84171, 1.37018, 0.30848],
    [1.58688, 1.40416, 0.71498, 0.21468],
    [2.03137, 3.47487, 0.89555, 0.22012],
    [1.49362, 1.16833, 1.18571, 0.13434],
    [14.31039, 21.67607, 15.72687, 1.58819],
]


def picture():
    y, x, channel = np.ogrid[:64, :64, :3]
    return (np.sin(0.11 * (channel + 1) * x + 0.07 * y) + np.cos(0.003 * x * y + channel))[None].astype(np.float32)


def landmarks(feature):
    """The strongest channel at three places where padding matters, and the deviation of the whole."""
    (feature,) = np.asarray(feature, np.float64)
    return [feature[0, 0].max(), feature[-1, -1].max(), feature[1, 0].max(), feature.std()]


@functools.cache
def unset(network):
    return jax.tree.map(lambda shape: np.full(shape.shape, np.nan, shape.dtype), variable_shapes(network))


def backbone(variables, name):
    return {collection: tree[name] for collection, tree in variables.items()}


@pytest.fixture
def mobilenet_arrays():
    file = huggingface_hub.hf_hub_download(CHECKPOINTS["mobilenetv2"].repository, "model.safetensors")
    return safetensors.numpy.load_file(file)


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def test_mobilenetv2_gives_timms_features():
    @jax.jit
    def features(variables, x):
        return [x := MobileNetV2().apply(variables, x, Mode(train=False), level=level) for level in range(5)]

    variables = with_imagenet_backbones(DQPFPNet(), unset(DQPFPNet()))
    ours = features(backbone(variables, "rgb_backbone"), picture())
    np.testing.assert_allclose([landmarks(each) for each in ours], TIMM_MOBILENETV2, rtol=0, atol=1e-4)


def test_both_resnets_give_timms_features():
    features = jax.jit(ResNet50().apply)
    variables = with_imagenet_backbones(CFDNet(), unset(CFDNet()))
    for name in ("rgb_backbone", "depth_backbone"):
        ours = features(backbone(variables, name), picture(), Mode(train=False))
        np.testing.assert_allclose([landmarks(each) for each in ours], TIMM_RESNET50, rtol=0, atol=1e-4)


def test_a_local_file_fills_the_backbone_and_nothing_else(mobilenet_arrays, offline, tmp_path):
    mobilenet_arrays["bn1.running_var"] = np.arange(32, dtype=np.float16)
    safetensors.numpy.save_file(mobilenet_arrays, tmp_path / "model.safetensors")
    flat = flatten_dict(with_imagenet_backbones(DQPFPNet(), unset(DQPFPNet()), str(tmp_path / "model.safetensors")))
    np.testing.assert_array_equal(flat["batch_stats", "rgb_backbone", "stem", "bn", "var"], np.arange(32))
    for (_, owner, *_), array in flat.items():
        assert array.dtype == np.float32
        assert (np.isfinite(array) == (owner == "rgb_backbone")).all()


def test_another_networks_file_is_refused_with_its_faults(mobilenet_arrays, tmp_path):
    safetensors.numpy.save_file(mobilenet_arrays, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"is not timm/resnet50.tv_in1k\n  missing: conv1.weight.*\n  misshapen: bn1"):
        with_imagenet_backbones(CFDNet(), unset(CFDNet()), str(tmp_path / "model.safetensors"))


@pytest.mark.parametrize(("content", "message"), [(None, "does not exist"), (b"<html>", "not a whole safetensors")])
def test_a_missing_or_broken_file_is_refused(content, message, tmp_path):
    if content:
        (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=message):
        with_imagenet_backbones(DQPFPNet(), unset(DQPFPNet()), str(tmp_path / "model.safetensors"))


def test_without_the_hub_a_cached_copy_serves(mobilenet_arrays, offline):
    variables = with_imagenet_backbones(DQPFPNet(), unset(DQPFPNet()))
    np.testing.assert_array_equal(
        variables["params"]["rgb_backbone"]["stem"]["bn"]["bias"], mobilenet_arrays["bn1.bias"]
    )


def test_without_the_hub_or_a_cache_it_stops_and_says_what_to_do(offline, monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"cannot get the ImageNet weights.*mobilenetv2_100.*--config.pretrained=FILE"):
        with_imagenet_backbones(DQPFPNet(), unset(DQPFPNet()))
