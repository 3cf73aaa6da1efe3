"""The portable weights file, and the backbones' pretrained weights."""

from dqpfp_jax.weights.file import STARTER, WEIGHTS_FILE, Weights, load_weights, save_weights

__all__ = ["STARTER", "WEIGHTS_FILE", "Weights", "load_weights", "save_weights"]
