"""The project's own weights file."""

import functools

from dqpfp_jax.export.writing import write_encoded
from dqpfp_jax.models.networks import OwnClasses
from dqpfp_jax.runtime.paths import UserPath
from dqpfp_jax.weights import Weights
from dqpfp_jax.weights.file import encode_weights


def to_jax(
    weights: UserPath, out: UserPath, *, network: OwnClasses = None, float16: bool = False, overwrite: bool = False
) -> Weights:
    """Writes a copy of a weights file, in float32 or with float16 kernels. Returns the weights that it read."""
    return write_encoded(functools.partial(encode_weights, float16=float16), weights, out, network, overwrite)
