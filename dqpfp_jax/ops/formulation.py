"""The one setting that picks plain or tuned operations."""

from contextlib import AbstractContextManager

import jax

FORMULATIONS = ("auto", "plain", "tuned")

# A JAX context is part of every `jit` cache key, so a compiled function never outlives the choice it was traced with.
_formulation = jax.make_user_context(default_value="auto")


def formulation(name: str) -> AbstractContextManager[None]:
    """Within this context operations are `plain`, `tuned`, or (`auto`) tuned on a CPU and plain elsewhere."""
    if name not in FORMULATIONS:
        raise ValueError(f"unknown formulation {name!r}: choose from {', '.join(FORMULATIONS)}")
    return _formulation(name)


def is_tuned() -> bool:
    if _formulation.value == "auto":
        return jax.default_backend() == "cpu"
    return _formulation.value == "tuned"
