"""The one setting that picks the form of the operations. All forms give the same results, up to rounding.

stock   JAX's own operations, which define the results
plain   few kernels, for a GPU or TPU
tuned   every trick that makes them fast on a CPU
"""

from contextlib import AbstractContextManager

import jax

FORMULATIONS = ("auto", "stock", "plain", "tuned")

# A JAX context is part of every `jit` cache key, so a compiled function never outlives the choice it was traced with.
_formulation = jax.make_user_context(default_value="auto")


def formulation(name: str) -> AbstractContextManager[None]:
    """Within this context operations have that form. `auto` is tuned on a CPU and plain elsewhere."""
    if name not in FORMULATIONS:
        raise ValueError(f"unknown formulation {name!r}: choose from {', '.join(FORMULATIONS)}")
    return _formulation(name)


def is_tuned() -> bool:
    if _formulation.value == "auto":
        return jax.default_backend() == "cpu"
    return _formulation.value == "tuned"


def is_stock() -> bool:
    return _formulation.value == "stock"
