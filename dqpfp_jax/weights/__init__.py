"""The portable weights file, and the backbones' ImageNet weights."""

from dqpfp_jax.weights.file import Weights, load_weights, save_weights

__all__ = ["Weights", "load_weights", "save_weights"]
