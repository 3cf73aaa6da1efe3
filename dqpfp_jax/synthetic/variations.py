"""Training pictures that are drawn anew at each use: with simulated depth, remixed, and with their depth degraded."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dqpfp_jax.datasets.dataset import Batch, Dataset
from dqpfp_jax.io.depth import FULL_SCALE
from dqpfp_jax.synthetic.degradations import DEGRADATIONS, WITHOUT_DEGREES, degrade
from dqpfp_jax.synthetic.remixes import REMIXES, Scene, remix
from dqpfp_jax.synthetic.simulated_depth import simulate_depth

MOST_STRENGTH = 0.25
ALL_OR_NOTHING = {"other_scene", *WITHOUT_DEGREES}
ERASE_THE_OBJECT = {"other_scene", "none"}
NEED_THE_DEPTH = {"transplant", "camouflage"}


@dataclasses.dataclass(frozen=True)
class Variations:
    """`rounds` variations of each picture. Each follows from the seed and its index alone."""

    pictures: Dataset
    rounds: int
    seed: int
    lacks_depth: NDArray[np.bool_]  # for each picture
    remixes: Mapping[str, float]  # the probability of each
    degradations: Mapping[str, float]

    @property
    def name(self) -> str:
        return self.pictures.name

    def __len__(self) -> int:
        return self.rounds * len(self.pictures)

    def take(self, indices: NDArray[np.int64]) -> Batch:
        return Batch(*map(np.stack, zip(*map(self._vary, indices), strict=True)))

    def mask(self, index: int) -> NDArray[np.uint8]:
        raise TypeError("variations are for training, and are never scored")

    def describe(self) -> dict[str, Any]:
        return self.pictures.describe()

    def _vary(self, index: int) -> Batch:
        rng = np.random.default_rng([self.seed, index])

        def draw() -> Scene:
            return self._scene(int(rng.integers(len(self.pictures))), rng)

        degradations = [name for name in DEGRADATIONS if rng.random() < self.degradations[name]]
        scene = self._scene(index % len(self.pictures), rng, needs_depth="none" not in degradations)
        is_depth_useless = ERASE_THE_OBJECT.intersection(degradations) or not scene.depth.any()
        for name in REMIXES:
            if rng.random() < self.remixes[name] and not (is_depth_useless and name in NEED_THE_DEPTH):
                scene = remix(scene, name, rng=rng, draw=draw)
        depth = _integers(scene)
        for name in degradations:
            strength = 1 if name in ALL_OR_NOTHING else MOST_STRENGTH * rng.random() ** 2
            depth = degrade(depth, name, strength, rng=rng, other=_integers(draw()) if name == "other_scene" else depth)
        return Batch(scene.rgb, depth, scene.mask)

    def _scene(self, picture: int, rng: Generator, *, needs_depth: bool = True) -> Scene:
        rgb, depth, mask = (rows[0] for rows in self.pictures.take(np.array([picture])))
        is_simulated = needs_depth and self.lacks_depth[picture]
        return Scene(rgb, simulate_depth(rgb, mask, rng) if is_simulated else depth / np.float32(FULL_SCALE), mask)


def _integers(scene: Scene) -> NDArray[np.uint16]:
    return np.rint(scene.depth * FULL_SCALE).astype(np.uint16)
