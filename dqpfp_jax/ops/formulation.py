"""The one setting that picks the form of the operations. All forms give the same results, up to rounding.

stock   JAX's own operations, which define the results
plain   few kernels, for a GPU or TPU
tuned   kernels of our own, for a CPU
"""

import contextlib
import importlib.util
import os
from collections.abc import Iterator

import jax

FORMULATIONS = ("auto", "stock", "plain", "tuned")
CAN_BUILD_KERNELS = os.name == "posix" and importlib.util.find_spec("llvmlite") is not None

# A JAX context is part of every `jit` cache key, so a compiled function never outlives the choice it was traced with.
_formulation = jax.make_user_context(default_value="auto")


@contextlib.contextmanager
def formulation(name: str) -> Iterator[None]:
    """Within this context operations have that form. Where the kernels cannot run, `auto` and `tuned` are plain."""
    if name not in FORMULATIONS:
        raise ValueError(f"unknown formulation {name!r}: choose from {', '.join(FORMULATIONS)}")
    with _formulation(name):
        yield


def is_tuned() -> bool:
    return _formulation.value in ("auto", "tuned") and CAN_BUILD_KERNELS and jax.default_backend() == "cpu"


def is_stock() -> bool:
    return _formulation.value == "stock"
