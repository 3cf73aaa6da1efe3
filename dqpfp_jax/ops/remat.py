"""Rematerialisation that XLA's CPU scheduler cannot undo."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import lax

from dqpfp_jax.ops.formulation import is_tuned


def recomputed(block: nn.Module, *inputs: Any) -> Any:
    """`block(*inputs)`, keeping only the inputs for the backward pass.

    On a CPU, XLA runs the recomputations of independent blocks side by side, so all their memory is in use at once.
    It runs a conditional's branch from start to end, so the block goes into one that is always taken.
    """
    call = nn.remat(lambda block, *inputs: block(*inputs))
    if not is_tuned() or block.is_mutable_collection("intermediates"):  # the other branch would record none
        return call(block, *inputs)
    shapes, _ = jax.eval_shape(functools.partial(block.clone().apply, mutable=True), block.variables, *inputs)
    return nn.cond(
        lax.optimization_barrier(True), call, lambda *_: jax.tree.map(jnp.zeros_like, shapes), block, *inputs
    )
