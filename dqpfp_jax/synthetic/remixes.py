"""Rearranges a scene so that the picture alone no longer gives its object away, and the depth has to be read."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from dqpfp_jax.synthetic.planes import Scene, pasted, stretched
from dqpfp_jax.synthetic.sensor import measure


def _moved(scene: Scene, rng: Generator, scale: float, spread: float) -> Scene:
    """Scaled, squeezed, and with its centre up to `spread` of the side away. The mask is 0 beyond its old frame."""
    side = len(scene.mask)
    scales = scale * np.exp(rng.uniform(-0.2, 0.2) * np.array([1, -1]))
    shift = side * (0.5 + spread * rng.uniform([-1, -0.4], [1, 0.6]) - scales / 2)
    matrix = np.column_stack([np.diag(scales), shift])
    rgb, depth = (cv2.warpAffine(each, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE) for each in scene[:2])
    return Scene(rgb, depth, cv2.warpAffine(scene.mask, matrix, (side, side)))  # type: ignore[arg-type]


def _level(scene: Scene) -> float:
    """The object's mean depth."""
    return cv2.mean(scene.depth, scene.mask)[0]  # type: ignore[index]


def _zoom(scene: Scene, rng: Generator, draw: Callable[[], Scene]) -> Scene:
    return _moved(scene, rng, rng.uniform(0.75, 1.35), spread=0.12)


def _transplant(scene: Scene, rng: Generator, draw: Callable[[], Scene]) -> Scene:
    """The object, often smaller, before another scene, whose own object is then background."""
    figure, backdrop = _moved(scene, rng, rng.uniform(0.45, 1), spread=0.22), draw()
    behind = backdrop.depth * np.float32(rng.uniform(0.15, 0.7))
    near = 1 + 0.5 * (figure.depth - np.float32(_level(figure)))
    return Scene(pasted(figure.rgb, backdrop.rgb, figure.mask), pasted(near, behind, figure.mask), figure.mask)


def _distractors(scene: Scene, rng: Generator, draw: Callable[[], Scene]) -> Scene:
    """Copies of the object, or other scenes' objects, that are farther away and so background."""
    rgb, depth = scene.rgb, scene.depth
    for _ in range(rng.integers(1, 4)):
        other = _moved(scene if rng.random() < 0.4 else draw(), rng, rng.uniform(0.3, 0.8), spread=0.45)
        where = cv2.subtract(other.mask, scene.mask).astype(np.uint8)
        behind = cv2.mean(scene.depth, where)[0]  # type: ignore[index]
        level = behind + rng.uniform(0, 0.6) * max(_level(scene) - behind, 0)
        far = np.maximum(depth, np.float32(level) + 0.3 * (other.depth - np.float32(_level(other))))
        rgb, depth = pasted(other.rgb, rgb, where), pasted(far, depth, where)
    return Scene(rgb, depth, scene.mask)


def _camouflage(scene: Scene, rng: Generator, draw: Callable[[], Scene]) -> Scene:
    """The object takes on its background's mean colour and contrast."""
    (mean, deviation), (new_mean, new_deviation) = (
        cv2.meanStdDev(scene.rgb, mask=m) for m in (scene.mask, ~scene.mask)
    )
    gain = ((new_deviation + 10) / (deviation + 10)).ravel()
    recoloured = cv2.transform(scene.rgb, np.column_stack([np.diag(gain), new_mean.ravel() - gain * mean.ravel()]))
    return scene._replace(rgb=pasted(recoloured, scene.rgb, scene.mask))


def _sensor(scene: Scene, rng: Generator, draw: Callable[[], Scene]) -> Scene:
    """The depth as a depth camera would measure it, in a scene that is up to ten times as deep as it is near."""
    if not scene.depth.any():
        return scene
    return scene._replace(depth=measure(1 / (scene.depth + np.float32(rng.uniform(0.11, 1))), rng))


REMIXES: dict[str, Callable[[Scene, Generator, Callable[[], Scene]], Scene]] = {
    function.__name__.removeprefix("_"): function
    for function in (_zoom, _transplant, _distractors, _camouflage, _sensor)
}


def remix(scene: Scene, name: str, *, rng: Generator, draw: Callable[[], Scene]) -> Scene:
    """`draw` gives another scene at random."""
    remixed = REMIXES[name](scene, rng, draw)
    return remixed._replace(depth=stretched(remixed.depth))
