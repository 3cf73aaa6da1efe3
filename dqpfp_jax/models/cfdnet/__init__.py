"""CFDNet, the second paper's network."""

from dqpfp_jax.models.cfdnet.network import CFDNet

__all__ = ["CFDNet"]
