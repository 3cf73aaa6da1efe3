"""Pictures of any size to saliency maps."""

import functools
import os
from typing import cast

import cv2
import jax
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from dqpfp_jax.data.inputs import DepthOptions, Source, read_inputs
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.interface import Output
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.models.preprocessing import network_inputs, to_unit
from dqpfp_jax.weights import Weights, load_weights


@functools.partial(jax.jit, static_argnums=0)
def predict_logits(network: Network, variables: Variables, rgb: jax.Array, depth: jax.Array) -> jax.Array:
    """[N, size, size] logits from the integers of a `Batch`."""
    output = network.apply(variables, *network_inputs(to_unit(rgb), to_unit(depth)), train=False)
    return cast(Output, output).logits


def to_probabilities(logits: np.ndarray, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """One map at its picture's size. It is not stretched to 0..1, or an empty scene would grow an object."""
    return expit(cv2.resize(logits, shape[::-1], interpolation=cv2.INTER_LINEAR))


def to_grey_levels(probabilities: np.ndarray) -> NDArray[np.uint8]:
    """The 8-bit map that is saved and scored."""
    return np.rint(probabilities * 255).astype(np.uint8)


class Predictor:
    """Finds the salient object in a picture and its depth. It compiles once, whatever the pictures' sizes.

    `weights` is a weights file, the directory of the run that wrote it, or `Weights`.
    """

    def __init__(self, weights: str | os.PathLike | Weights | None = None) -> None:
        if weights is None:
            raise InputError("no weights were given. Train first, then pass the run's weights.safetensors (--weights).")
        self.weights = weights if isinstance(weights, Weights) else load_weights(weights)
        self._variables = jax.device_put(self.weights.variables)

    def __call__(
        self, rgb: Source, depth: Source, near: str | None = None, *, zero: str = "auto", aspect: str = "match"
    ) -> NDArray[np.float32]:
        """Probabilities at the picture's size, from paths or arrays.

        `near` is "low" for a sensor's distances and "high" for disparity. docs/data.md explains `zero` and `aspect`.
        """
        options = DepthOptions(near or "auto", zero, aspect)
        inputs = read_inputs(rgb, depth, size=self.weights.image_size, options=options)
        logits = predict_logits(self.weights.network, self._variables, inputs.rgb[None], inputs.depth[None])
        return to_probabilities(np.asarray(logits)[0], inputs.shape)
