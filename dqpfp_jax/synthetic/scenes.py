"""Generated RGB-D scenes, for when no dataset is named. Neither the picture nor the depth solves them all."""

import dataclasses
import zlib
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dqpfp_jax.datasets.dataset import Batch
from dqpfp_jax.synthetic.planes import smooth_noise

# plain: the object is near and has a colour of its own. Colourful patches lie flat on the background.
# camouflaged: it has the background's pattern, so only the depth shows it.
# bad_depth: the depth is noise around a false object, so only the picture shows it.
KINDS = {"plain": 0.55, "camouflaged": 0.25, "bad_depth": 0.2}


@dataclasses.dataclass(frozen=True)
class Scenes:
    """A set of `count` generated RGB-D scenes of `size` x `size` pixels, with their masks.

    Each scene depends only on the name, the seed and its index, so sets with different names share no scenes.
    """

    name: str
    count: int
    size: int
    seed: int

    def __len__(self) -> int:
        return self.count

    def take(self, indices: NDArray[np.int64]) -> Batch:
        """Returns these scenes' uint8 images, uint16 depth maps (with near high) and uint8 masks."""
        return Batch(*map(np.stack, zip(*(self._draw(index)[1] for index in indices), strict=True)))

    def mask(self, index: int) -> NDArray[np.uint8]:
        return self._draw(index)[1].mask

    def kind(self, index: int) -> str:
        return self._draw(index)[0]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "count": self.count, "generated": True}

    def _draw(self, index: int) -> tuple[str, Batch]:
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), self.seed, index])
        kind = str(rng.choice(list(KINDS), p=list(KINDS.values())))
        return kind, _scene(rng, kind, self.size)


def _scene(rng: Generator, kind: str, size: int) -> Batch:
    backdrop = rng.uniform(30, 225, 3)
    rgb, depth = _pattern(rng, size, backdrop), _ground(rng, size)
    for _ in range(rng.integers(0, 3)):  # things of the background's colour that stand out only a little
        depth += rng.uniform(0.05, 0.15) / 255 * _blob(rng, size, spread=0.45, radii=(0.06, 0.16)).astype(np.float32)
    for _ in range(0 if kind == "bad_depth" else rng.integers(1, 3)):
        _paint(rng, rgb, _blob(rng, size, spread=0.35, radii=(0.1, 0.22)), backdrop)

    mask = _blob(rng, size, spread=0.2, radii=(0.17, 0.33))
    if kind == "camouflaged":
        cv2.copyTo(_pattern(rng, size, backdrop), mask, rgb)
    else:
        _paint(rng, rgb, mask, backdrop)
    if kind == "bad_depth":
        false_object = _blob(rng, size, spread=0.4, radii=(0.1, 0.3))
        depth += 0.25 * smooth_noise(rng, size, rng.integers(16, 48)) + (false_object > 0) * np.float32(0.3)
    else:
        depth = np.where(mask > 0, rng.uniform(0.7, 1.0) + 0.03 * smooth_noise(rng, size, 4), depth)
        depth = cv2.GaussianBlur(depth, (0, 0), rng.uniform(0.001, 0.006) * size)
    return Batch(rgb, ((depth - depth.min()) * (65535 / np.ptp(depth))).round().astype(np.uint16), mask)


def _ground(rng: Generator, size: int) -> np.ndarray:
    """A bumpy plane that comes nearer towards the bottom."""
    ramp = np.linspace(0, 1, size, dtype=np.float32)
    return rng.uniform(0.1, 0.4) * ramp[:, None] + rng.uniform(-0.1, 0.1) * ramp + 0.02 * smooth_noise(rng, size, 6)


def _pattern(rng: Generator, size: int, colour: np.ndarray) -> np.ndarray:
    """Broad stains and fine grain around one colour."""
    stains = cv2.resize(rng.normal(colour, 12, (5, 5, 3)), (64, 64), interpolation=cv2.INTER_CUBIC)
    return cv2.resize((stains + rng.normal(0, 10, (64, 64, 1))).clip(0, 255).astype(np.uint8), (size, size))


def _paint(rng: Generator, rgb: np.ndarray, where: np.ndarray, backdrop: np.ndarray) -> None:
    """In a colour that is at least 70 levels from the backdrop's in each channel."""
    cv2.copyTo(_pattern(rng, len(rgb), (backdrop + rng.uniform(70, 186, 3)) % 256), where, rgb)


def _blob(rng: Generator, size: int, *, spread: float, radii: tuple[float, float]) -> np.ndarray:
    """A mask whose radius is a few harmonics of the angle. `spread` and `radii` are shares of the size."""
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    harmonics = np.arange(2, 7)[:, None]
    waves = rng.uniform(0, 0.45, (5, 1)) / harmonics * np.cos(harmonics * angles + rng.uniform(0, 2 * np.pi, (5, 1)))
    radius = rng.uniform(*radii) * (1 + waves.sum(0))
    outline = 0.5 + rng.uniform(-spread, spread, 2) + radius[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
    return cv2.fillPoly(np.zeros((size, size), np.uint8), [(outline * size).round().astype(np.int32)], (255,))
