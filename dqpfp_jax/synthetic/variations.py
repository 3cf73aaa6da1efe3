"""Training pictures that are drawn anew at each use: composed or remixed, and with their depth degraded."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dqpfp_jax.datasets.dataset import Dataset, GradedBatch
from dqpfp_jax.io.depth import FULL_SCALE
from dqpfp_jax.synthetic.backdrops import Backdrop, view_of_room
from dqpfp_jax.synthetic.compositions import COMPOSITIONS, Stock
from dqpfp_jax.synthetic.degradations import DEGRADATIONS, WITHOUT_DEGREES, degrade
from dqpfp_jax.synthetic.planes import Scene, resized
from dqpfp_jax.synthetic.remixes import REMIXES, remix
from dqpfp_jax.synthetic.simulated_depth import simulate_depth

MILD, SEVERE = 0.25, 0.5  # the most and the least strength of each
ALL_OR_NOTHING = {"other_scene", *WITHOUT_DEGREES}
NEED_THE_DEPTH = {"transplant", "camouflage", "distractors"}
MOST_DEGRADED_SIDE = 256  # Degraded depth has no finer detail, and a wide blur is slow.


@dataclasses.dataclass(frozen=True)
class Variations:
    """`rounds` variations of each picture. Each follows from the seed and its index alone."""

    pictures: Dataset
    rounds: int
    seed: int
    lacks_depth: NDArray[np.bool_]  # for each picture
    remixes: Mapping[str, float]  # the probability of each
    degradations: Mapping[str, float]
    severe: float = 0  # the probability that a degradation is severe
    compositions: Mapping[str, float] = dataclasses.field(default_factory=dict)  # the share of each
    rooms: Dataset | None = None

    @property
    def name(self) -> str:
        return self.pictures.name

    def __len__(self) -> int:
        return self.rounds * len(self.pictures)

    def take(self, indices: NDArray[np.int64]) -> GradedBatch:
        return GradedBatch(*map(np.stack, zip(*map(self._vary, indices), strict=True)))

    def mask(self, index: int) -> NDArray[np.uint8]:
        raise TypeError("variations are for training, and are never scored")

    def describe(self) -> dict[str, Any]:
        return self.pictures.describe()

    def _vary(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.float32]:
        rng = np.random.default_rng([self.seed, index])
        strengths = {name: self._strength(name, rng) for name in DEGRADATIONS if rng.random() < self.degradations[name]}
        quality = math.prod(1 - strength for name, strength in strengths.items() if name != "inversion")
        scene = self._scene(index % len(self.pictures), rng, quality)
        if "none" in strengths:
            return scene.rgb, np.zeros(scene.mask.shape, np.uint16), scene.mask, np.float32(0)

        side = min(len(scene.mask), MOST_DEGRADED_SIDE) if strengths.keys() - {"inversion"} else len(scene.mask)
        depth = other = _integers(scene, side)
        if "other_scene" in strengths:
            other = _integers(self._scene(self._any_picture(rng), rng, quality=1), side)
        for name, strength in strengths.items():
            depth = degrade(depth, name, strength, rng=rng, other=other)
        return scene.rgb, resized(depth, len(scene.mask)), scene.mask, np.float32(quality * depth.any())

    def _strength(self, degradation: str, rng: Generator) -> float:
        if degradation in ALL_OR_NOTHING:
            return 1
        return rng.uniform(SEVERE, 1) if rng.random() < self.severe else MILD * rng.random() ** 2

    def _scene(self, picture: int, rng: Generator, quality: float) -> Scene:
        """`quality` is what will be left of its depth. No scene is made that only lost depth could solve."""
        shares = {name: share for name, share in self.compositions.items() if self.rooms or name != "room"}
        if (kind := int(np.searchsorted(np.cumsum([*shares.values()]), rng.random(), "right"))) < len(shares):
            first = self._picture(picture, rng, needs_depth=False)
            stock = Stock(
                lambda: self._picture(self._any_picture(rng), rng, needs_depth=False),
                (lambda: self._room(len(first.mask), rng)) if self.rooms else None,
            )
            return COMPOSITIONS[list(shares)[kind]](first, stock, rng)

        scene = self._picture(picture, rng, needs_depth=quality > 0)
        is_depth_useless = quality <= 1 - SEVERE or not scene.depth.any()
        for name in REMIXES:
            if rng.random() < self.remixes[name] and not (is_depth_useless and name in NEED_THE_DEPTH):
                scene = remix(scene, name, rng=rng, draw=lambda: self._picture(self._any_picture(rng), rng))
        return scene

    def _any_picture(self, rng: Generator) -> int:
        return int(rng.integers(len(self.pictures)))

    def _picture(self, picture: int, rng: Generator, *, needs_depth: bool = True) -> Scene:
        rgb, depth, mask = (rows[0] for rows in self.pictures.take(np.array([picture])))
        is_simulated = needs_depth and self.lacks_depth[picture]
        return Scene(rgb, simulate_depth(rgb, mask, rng) if is_simulated else depth / np.float32(FULL_SCALE), mask)

    def _room(self, side: int, rng: Generator) -> Backdrop:
        assert self.rooms
        room = self.rooms.take(rng.integers(len(self.rooms), size=1))
        return view_of_room(room.rgb[0], room.depth[0], side, rng)


def _integers(scene: Scene, side: int) -> NDArray[np.uint16]:
    return np.rint(resized(scene.depth, side) * FULL_SCALE).astype(np.uint16)
