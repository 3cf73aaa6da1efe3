import functools
import hashlib

import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import linen as nn
from flax.traverse_util import flatten_dict

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.backbones import BACKBONES, IMAGENET_TERMS, Checkpoint
from dqpfp_jax.models.networks import CFDNet, DQPFPNet, variable_shapes
from dqpfp_jax.weights.imagenet import _download, checkpoint_digests, with_imagenet_backbones
from dqpfp_jax.weights.terms import NOT_MIT, terms_of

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
# The same from timm 1.1.0.
TIMM_RESNET18 = [
    [1.11182, 0.98209, 0.86394, 0.29838],
    [2.59443, 2.77614, 2.11307, 0.64002],
    [2.05684, 6.32344, 1.89791, 0.43238],
    [1.79751, 2.34412, 1.13755, 0.28670],
    [24.07688, 23.28729, 22.10571, 2.51656],
]
# With dynamic_img_size=True, forward_intermediates(indices=[8, 11], norm=True) of the left 48 columns, resized
# bilinearly to 56 x 42.
TIMM_DINOV2 = [[34.90656, 31.29943, 32.10513, 3.44403], [10.54096, 8.86546, 9.14041, 2.39294]]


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


@functools.partial(jax.jit, static_argnums=0)
def features(name, variables, x):
    return BACKBONES[name]().apply(variables, x, train=False)


@pytest.fixture
def mobilenet_arrays():
    file = _download(BACKBONES["mobilenetv2"].checkpoint.repository)
    return safetensors.numpy.load_file(file)


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def test_mobilenetv2_gives_timms_features():
    variables = with_imagenet_backbones(DQPFPNet(), unset(DQPFPNet()))
    ours = features("mobilenetv2", backbone(variables, "rgb_backbone"), picture())
    np.testing.assert_allclose([landmarks(each) for each in ours], TIMM_MOBILENETV2, rtol=0, atol=1e-4)


def test_both_resnets_give_timms_features():
    variables = with_imagenet_backbones(CFDNet(), unset(CFDNet()))
    for name in ("rgb_backbone", "depth_backbone"):
        ours = features("resnet50", backbone(variables, name), picture())
        np.testing.assert_allclose([landmarks(each) for each in ours], TIMM_RESNET50, rtol=0, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "columns", "timm"), [("resnet18", 64, TIMM_RESNET18), ("dinov2_small", 48, TIMM_DINOV2)]
)
def test_a_backbone_restored_from_shapes_alone_gives_timms_features(name, columns, timm):
    network = DQPFPNet(backbone=name)
    restored = backbone(with_imagenet_backbones(network, variable_shapes(network)), "rgb_backbone")
    variables = jax.tree.map(lambda x: x if isinstance(x, np.ndarray) else np.full(x.shape, np.nan, x.dtype), restored)
    ours = features(name, variables, picture()[:, :, :columns])[-len(timm) :]
    np.testing.assert_allclose([landmarks(each) for each in ours], timm, rtol=0, atol=1e-4)


def test_a_users_checkpoint_fills_flaxs_own_layers_by_name_or_by_rule(tmp_path):
    class Mine(nn.Module):
        @property
        def pretrained(self):
            return {"trunk": Checkpoint("lab/mine", "", "", {"Dense_0": "head"})}

    square = np.arange(4, dtype=np.float32).reshape(2, 2)
    theirs = {"head.weight": square, "norms.1.weight": np.float32([5, 6]), "table": square}
    safetensors.numpy.save_file(theirs, file := tmp_path / "model.safetensors")
    trunk = {"Dense_0": {"kernel": 0 * square}, "norms_1": {"scale": np.zeros(2)}, "table": 0 * square}
    filled = with_imagenet_backbones(Mine(), {"params": {"trunk": trunk}}, str(file))["params"]["trunk"]
    np.testing.assert_equal(filled, {"Dense_0": {"kernel": square.T}, "norms_1": {"scale": [5, 6]}, "table": square})
    with pytest.raises(InputError, match="Mine has no module trunk"):
        with_imagenet_backbones(Mine(), {"params": {"trunk_2": trunk}}, str(file))


def test_a_network_that_names_no_checkpoint_is_left_alone():
    assert with_imagenet_backbones(nn.Dense(1), {"params": {"bias": 1}}) == {"params": {"bias": 1}}
    assert checkpoint_digests(nn.Dense(1), "hub") == {}


def test_each_repository_brings_its_own_terms():
    def terms(repository, own=()):
        first, second = terms_of([{"pretrained": {repository: ""}}], own)[0]
        assert first == NOT_MIT
        return second

    assert terms("timm/resnet18.tv_in1k") == IMAGENET_TERMS
    assert "Apache" in terms("timm/vit_small_patch14_dinov2.lvd142m")
    assert terms("lab/mine") == "They descend from lab/mine, whose own terms apply."
    assert terms("lab/mine", [Checkpoint("lab/mine", "", "Ask the lab.")]) == "Ask the lab."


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
    with pytest.raises(InputError, match=r"cannot get the pretrained weights.*mobilenetv2_100.*pretrained='FILE'"):
        with_imagenet_backbones(DQPFPNet(), unset(DQPFPNet()))


def test_a_hub_file_with_another_digest_is_refused_and_a_named_one_recorded(mobilenet_arrays, monkeypatch, tmp_path):
    mobilenet_arrays["bn1.bias"] = mobilenet_arrays["bn1.bias"] + 1
    safetensors.numpy.save_file(mobilenet_arrays, file := tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: str(file))
    with pytest.raises(InputError, match="is not the checkpoint of timm/mobilenetv2_100"):
        with_imagenet_backbones(DQPFPNet(), unset(DQPFPNet()))
    assert [*checkpoint_digests(DQPFPNet(), str(file)).values()] == [hashlib.sha256(file.read_bytes()).hexdigest()]
