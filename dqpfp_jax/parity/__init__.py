"""Compares a Flax network with its PyTorch twin, module by module."""

import dqpfp_jax.pytorch  # noqa: F401, first since it names the extra if PyTorch is missing
from dqpfp_jax.parity.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
