"""What every format shares: the guard is asked before the work, and again at the write."""

from collections.abc import Callable, Sequence

from dqpfp_jax.models.networks import OwnClasses
from dqpfp_jax.runtime.guard import Guard
from dqpfp_jax.runtime.paths import UserPath
from dqpfp_jax.weights import Weights, load_weights
from dqpfp_jax.weights.file import weights_file


def checked_guard(source: UserPath, out: UserPath, overwrite: bool, other_inputs: Sequence[UserPath] = ()) -> Guard:
    guard = Guard([weights_file(source), *other_inputs], overwrite=overwrite)
    guard.check(out)
    return guard


def write_encoded(
    encode: Callable[[Weights], bytes],
    weights: UserPath,
    out: UserPath,
    network: OwnClasses,
    overwrite: bool,
    other_inputs: Sequence[UserPath] = (),
) -> Weights:
    """`encode` must keep `weights.file.describe`, which holds the terms, credit and ancestry."""
    guard, loaded = checked_guard(weights, out, overwrite, other_inputs), load_weights(weights, network=network)
    guard.write(out, encode(loaded))
    return loaded
