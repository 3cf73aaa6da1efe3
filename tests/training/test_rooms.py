"""Training with real rooms, a supervised gate, and batches from worker processes."""

import shutil

import cv2
import jax
import numpy as np
import pytest
import torch
from flax import linen as nn

from dqpfp_jax import recipes, train
from dqpfp_jax.config.checks import check_config
from dqpfp_jax.errors import InputError
from dqpfp_jax.losses import gate_loss
from dqpfp_jax.models.interface import Output
from dqpfp_jax.training.sources import describe_sources, open_sources
from dqpfp_jax.weights import load_weights
from dqpfp_jax.weights.terms import terms_of
from examples.nyu_rooms import PERSON, write_rooms
from tests.training.runs import logged

FLOOR = np.linspace(4000, 1000, 60).astype(np.uint16)[:, None].repeat(80, 1)


@pytest.fixture
def starter(write_scenes, tmp_path):
    rooms = write_scenes(tmp_path / "NYUv2", 3, seed=1)
    shutil.rmtree(rooms / "GT")
    for file in (rooms / "depth").iterdir():
        cv2.imwrite(str(file), FLOOR)
    changes = {"data.train": str(write_scenes(tmp_path / "photos", 6)), "data.rooms": str(rooms), "image_size": 64}
    return recipes.override(recipes.starter(), changes)


def test_rooms_are_used_recorded_and_credited(starter):
    sources, indices = open_sources(starter), np.arange(60)
    assert "Rooms: NYUv2, 3 pictures" in describe_sources(sources) and len(sources.hashes) == 9
    assert "Silberman" in " ".join(terms_of([{"rooms": sources.record["rooms"]}])[1])
    without = open_sources(recipes.override(starter, {"data.rooms": ""}))
    assert "rooms" not in without.record
    assert 0.2 < (sources.stream.take(indices).mask != without.stream.take(indices).mask).any((1, 2)).mean() < 0.55


def test_workers_give_the_same_batches(starter):
    indices = np.random.default_rng(0).permutation(50)[:19]
    alone, shared = (open_sources(recipes.override(starter, {"data.workers": count})).stream for count in (0, 2))
    assert len(alone) == len(shared)
    jax.tree.map(np.testing.assert_array_equal, alone.take(indices), shared.take(indices))


def test_a_room_that_is_a_test_picture_is_refused(starter, write_scenes, tmp_path):
    starter.data.test = str(write_scenes(tmp_path / "test", 2, seed=1))
    with pytest.raises(InputError, match="2 of the test pictures are also training pictures"):
        open_sources(starter)


def test_rooms_of_the_other_polarity_must_say_so(starter, tmp_path):
    expected = open_sources(starter).stream.take(np.arange(20)).depth
    for file in (tmp_path / "NYUv2/depth").iterdir():
        cv2.imwrite(str(file), 5000 - FLOOR)
    with pytest.raises(InputError, match=r"near does not seem to be low.*NYUv2=high"):
        open_sources(starter)
    starter.data.near = "NYUv2=high"
    np.testing.assert_array_equal(open_sources(starter).stream.take(np.arange(20)).depth, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.rooms": "nowhere"}, "does not exist"),
        ({"data.rooms": "docs"}, "holds no rooms"),
        ({"compose.room": 0.99}, "add up to 1 or less"),
        ({"compose.room": 0.0, "compose.table": 0.0}, "needs config.compose.room"),
    ],
)
def test_mistakes_are_named(starter, changes, message):
    with pytest.raises(InputError, match=message):
        check_config(recipes.override(starter, changes))
        open_sources(starter)


def test_the_gates_loss_is_pytorchs_cross_entropy_and_survives_a_saturated_gate():
    alpha, quality = np.random.default_rng(0).uniform(0.1, 0.9, (2, 6, 5)).astype(np.float32)
    expected = torch.nn.functional.binary_cross_entropy(torch.tensor(alpha), torch.tensor(quality[:, :1]).expand(6, 5))
    assert gate_loss(alpha, quality[:, 0]) == pytest.approx(expected.item(), rel=2e-3)
    value, gradient = jax.value_and_grad(gate_loss)(np.float32([[1], [0]]), np.float32([0, 1]))
    assert np.isfinite(value) and gradient[0] > 0 > gradient[1]


class Gated(nn.Module):
    """Its gate sees whether there is any depth, and has no bearing on the map."""

    @nn.compact
    def __call__(self, rgb, depth, *, train):
        alpha = nn.sigmoid(nn.Dense(1, kernel_init=nn.initializers.zeros, name="gate")(2 * depth.max((1, 2)) - 1))
        return Output(nn.Dense(1)(rgb)[..., 0], gates={"alpha": alpha})


@pytest.mark.parametrize("weight", [0, 0.5])
def test_the_gate_learns_the_depths_quality_only_if_its_loss_has_weight(config, tmp_path, weight):
    changes = {"gate_weight": weight, "degrade.none": 0.3, "optimiser.learning_rate": 0.3}
    train(recipes.override(recipes.with_network(config, Gated), changes), tmp_path)
    for line in logged(tmp_path):
        assert line["loss"] == pytest.approx(line["map_loss"] + weight * line["gate_loss"])
    slope = load_weights(tmp_path, network=Gated).variables["params"]["gate"]["kernel"].item()
    assert slope > 1 if weight else slope == 0


def test_nyus_frames_with_people_and_their_neighbours_are_left_out(tmp_path):
    for folder, suffix in (("nyu_images", "jpg"), ("nyu_depths", "png"), ("nyu_labels40", "png")):
        (tmp_path / folder).mkdir()
        for number in range(12):
            cv2.imwrite(str(tmp_path / folder / f"{number}.{suffix}"), np.full((48, 64), PERSON * (number == 9), "u1"))
    assert write_rooms(tmp_path, tmp_path / "rooms") == 7
    assert {file.name for file in (tmp_path / "rooms/depth").iterdir()} == {f"{number}.png" for number in range(7)}
