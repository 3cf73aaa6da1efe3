"""One frame's answer from the network, and all that can be made of it."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.frames import Frame
from dqpfp_jax.io.inputs import Inputs, scaled_inputs
from dqpfp_jax.io.pixels import Window
from dqpfp_jax.predict.cutouts.backgrounds import Background, checked_background, on_background
from dqpfp_jax.predict.cutouts.cutting import cut_out
from dqpfp_jax.predict.maps import to_grey_levels, to_probabilities
from dqpfp_jax.predict.objects.measuring import SalientObject, find_objects


@dataclasses.dataclass(eq=False)
class Prediction:
    frame: Frame
    inputs: Inputs
    logits: NDArray[np.float32]  # at the network's size
    network: Callable[[Inputs], NDArray[np.float32]] | None = None  # for a cut-out's closer look
    _objects: dict[float, list[SalientObject]] = dataclasses.field(default_factory=dict, init=False)  # by threshold

    def probabilities(self) -> NDArray[np.float32]:
        return to_probabilities(self.logits, self.inputs.shape)

    @functools.cached_property
    def grey_levels(self) -> NDArray[np.uint8]:
        return to_grey_levels(self.probabilities())

    def mask(self, threshold: float) -> NDArray[np.bool_]:
        """From the map as it is saved, so that the two agree in every pixel."""
        return self.grey_levels > int(255 * checked_threshold(threshold))

    def cutout(self, threshold: float, background: Background) -> NDArray[np.uint8]:
        picture, background = self.frame.picture, checked_background(background)
        bar = math.log(checked_threshold(threshold) / (1 - threshold))
        look_closer = functools.partial(self._closer_logits, self.network, bar) if self.network else None
        return on_background(cut_out(picture, self.logits - bar, look_closer), picture, background)

    def objects(self, threshold: float) -> list[SalientObject]:
        if threshold not in self._objects:
            self._objects[threshold] = find_objects(self.frame, self.grey_levels, self.mask(threshold))
        return self._objects[threshold]

    def _closer_logits(self, network: Callable[[Inputs], np.ndarray], bar: float, window: Window) -> np.ndarray:
        """Mirrored, so that even where the window is the whole picture its errors are not the first look's."""
        rgb, depth, shape = scaled_inputs(self.frame.picture, self.frame.depth, size=len(self.logits), window=window)
        return network(Inputs(rgb[:, ::-1], depth[:, ::-1], shape))[:, ::-1] - bar


def checked_threshold(threshold: float) -> float:
    if not 0 < threshold < 1:
        raise InputError(f"{setting('threshold')} is a probability between 0 and 1, not {threshold:g}")
    return threshold
