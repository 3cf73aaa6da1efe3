"""Per-channel sums, which bound the speed of BatchNorm and of depthwise kernel gradients on a CPU."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dqpfp_jax.ops.formulation import is_tuned

# LLVM unrolls a reduction this short, and can then vectorise over channels. At 16 rows it gives up.
MOST_ROWS = 8


def at_least_float32(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def channel_sums(terms: Sequence[Array]) -> list[Array]:
    """Sums each [N, H, W, C] term to [C], in one pass over the arrays that the terms are computed from.

    One variadic reduction keeps the terms out of memory, but on a CPU a long one is scalar code. There it only
    adds a few rows, and the small remainder goes to XLA's vectorised library sum.
    """
    if not is_tuned():
        return _sums(terms, (0, 1, 2))
    batch, height, width, channels = terms[0].shape
    rows = max(n for n in range(1, MOST_ROWS + 1) if height % n == 0)
    partial_sums = _sums([term.reshape(batch, height // rows, rows, width, channels) for term in terms], (2,))
    return [partial_sum.sum((0, 1, 2)) for partial_sum in partial_sums]


def _sums(terms: Sequence[Array], axes: tuple[int, ...]) -> list[Array]:
    zeros = [np.zeros((), term.dtype) for term in terms]
    return lax.reduce(list(terms), zeros, lambda left, right: list(map(lax.add, left, right)), axes)
