"""DQPFPNet, the first paper's network."""

from dqpfp_jax.models.dqpfpnet.network import DQPFPNet

__all__ = ["DQPFPNet"]
