"""Training on flat depth learns from the pictures, and its weights bear any depth."""

import json
import shutil
from typing import ClassVar

import cv2
import numpy as np
import pytest
from flax import linen as nn

from dqpfp_jax import recipes, train
from dqpfp_jax.evaluate import evaluate
from dqpfp_jax.models.backbones.mobilenet import InvertedResidual
from dqpfp_jax.models.interface import Execution, Mode, Output, logit_map
from dqpfp_jax.models.layers import Conv, ConvBN
from dqpfp_jax.models.networks import NETWORKS
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.weights import load_weights
from tests.training.gradients import BATCH, largest_gap, results


class TwoStreams(nn.Module):
    """The depth has layers of its own, as in both papers: two blocks as in DQPFPNet's depth backbone."""

    activation: str = "rrelu"

    pretrained: ClassVar = {}

    @nn.compact
    def __call__(self, rgb, depth, *, train, execution=Execution()):
        mode = Mode.of(self, train, execution)
        for stride in (2, 1):
            depth = InvertedResidual(3, 8, stride, 1, "relu")(depth, mode)
        x = ConvBN(8, 3, self.activation, stride=2)(rgb, mode) + depth
        return Output(logit_map(Conv(1)(ConvBN(8, 3, self.activation)(x, mode)), rgb), (), {})


class BrightObjects(Scenes):
    """The picture alone solves these, even for a few layers."""

    def take(self, indices):
        batch = super().take(indices)
        return batch._replace(rgb=batch.rgb // 2 + batch.mask[..., None] // 2)


class WithoutDepth(BrightObjects):
    def take(self, indices):
        batch = super().take(indices)
        return batch._replace(depth=np.zeros_like(batch.depth))


def write_set(folder, scenes, with_depth=0):
    for index, (rgb, depth, mask) in enumerate(zip(*scenes.take(np.arange(len(scenes))), strict=True)):
        depth = depth if index < with_depth else np.full_like(depth, 1000)
        for role, pixels in {"RGB": rgb[..., ::-1], "depth": depth, "GT": mask}.items():
            (folder / role).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / role / f"{index}.png"), pixels)
    return str(folder)


@pytest.mark.slow
@pytest.mark.parametrize("with_depth", [0, 1])
def test_weights_from_flat_depth_find_objects_with_flat_depth_and_with_real(config, monkeypatch, tmp_path, with_depth):
    monkeypatch.setitem(NETWORKS, "TwoStreams", TwoStreams)
    folder = write_set(tmp_path / "set", BrightObjects("training", 200, 32, seed=0), with_depth)
    changes = {"network": "TwoStreams", "epochs": 3, "augment": False, "data.train": folder, "data.near": "high"}
    train(recipes.override(config, changes), tmp_path / "run")

    weights = load_weights(tmp_path / "run")
    tests = [kind("test", 16, 32, seed=0) for kind in (WithoutDepth, BrightObjects)]
    scores = [evaluate(weights.network, weights.variables, test)["s_measure"] for test in tests]
    print(scores)
    assert min(scores) > 0.85


def test_decoys_do_not_depend_on_the_device_count(config):
    depth = np.zeros_like(BATCH.depth)
    depth[1] = BATCH.depth[1]
    batch, config.augment = BATCH._replace(depth=depth), False
    assert largest_gap(results(config, 2, batch), results(config, 1, batch)) < 1e-9


def copy_with_flat_depth(pictures, folder):
    for picture in pictures:
        (mask,) = (picture.parents[1] / "GT").glob(f"{picture.stem}.*")
        for role in ("RGB", "GT", "depth"):
            (folder / role).mkdir(parents=True, exist_ok=True)
        shutil.copy(picture, folder / "RGB")
        shutil.copy(mask, folder / "GT")
        cv2.imwrite(str(folder / "depth" / f"{picture.stem}.png"), np.full_like(cv2.imread(str(mask), 0), 128))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("initial_weights", "rate", "epochs"), [("starter", 1e-4, 1), ("", 1e-3, 3)])
def test_dqpfpnet_on_real_pictures(real_data, processes, tmp_path, initial_weights, rate, epochs):
    pictures = sorted((real_data / "ECSSD" / "RGB").iterdir())
    training = copy_with_flat_depth(pictures[::3], tmp_path / "training")
    flat = copy_with_flat_depth(pictures[1::12], tmp_path / "flat")
    settings = {
        "initial_weights": initial_weights,
        "image_size": 64,
        "batch_size": 8,
        "epochs": epochs,
        "optimiser.learning_rate": rate,
        "data.train": training,
        "data.test": f"{flat},{real_data / 'real' / 'NJU2K'}",
        "data.near": "high",
    }
    flags = [f"--config.{name}={value}" for name, value in settings.items()]
    processes.train(tmp_path / "run", "--config=dqpfp", *flags).finish()

    tests = json.loads((tmp_path / "run" / "results.json").read_text())["test"]
    scores = {name: test["s_measure"] for name, test in tests.items()}
    print(scores)
    assert scores["flat"] > 0.55 and scores["NJU2K"] > 0.55
