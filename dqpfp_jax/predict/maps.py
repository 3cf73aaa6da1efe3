"""The network's input to logits, probabilities and grey levels."""

import functools

import cv2
import jax
import numpy as np
from numpy.typing import NDArray

from dqpfp_jax.models.contract import forward
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.models.preprocessing import network_inputs, to_unit
from dqpfp_jax.runtime.threads import map_in_threads

STRIP_PIXELS = 2**20


@functools.partial(jax.jit, static_argnums=0)
def predict_logits(network: Network, variables: Variables, rgb: jax.Array, depth: jax.Array) -> jax.Array:
    """[N, size, size] logits from the integers of a `Batch`."""
    return forward(network, variables, *network_inputs(to_unit(rgb), to_unit(depth)), train=False)[0].logits


def to_probabilities(logits: np.ndarray, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """One map at its picture's size. It is not stretched to 0..1, or an empty scene would grow an object."""
    values = np.asarray(cv2.resize(-logits, shape[::-1], interpolation=cv2.INTER_LINEAR), np.float32)
    strips = np.array_split(values, 1 + values.size // STRIP_PIXELS)
    list((map_in_threads if strips[1:] else map)(_sigmoid_of_negated, strips))
    return values


def _sigmoid_of_negated(values: NDArray[np.float32]) -> None:
    """In place, since a map may have many megapixels."""
    with np.errstate(over="ignore", under="ignore"):
        np.exp(values, out=values)
        values += 1
        np.divide(1, values, out=values)


def to_grey_levels(probabilities: np.ndarray) -> NDArray[np.uint8]:
    """The 8-bit map that is saved and scored."""
    return np.rint(probabilities * 255).astype(np.uint8)
