"""Weights, statistics and inputs from a formula, so that DFM-Net's own code can be given the same ones."""

import zlib

import numpy as np


def _stream(name):
    """NumPy never changes the legacy generator's numbers."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def seeded_tensor(key, shape):
    """It depends on the key, so a variable that is read from the wrong key changes the result."""
    stream = _stream(key)
    if len(shape) == 4:
        values = stream.normal(0, np.sqrt(1.1 / np.prod(shape[1:])), shape)
    elif shape == (1,) and key.endswith("bias"):
        values = stream.uniform(2, 3, shape)  # Or the depth head's ReLU could hide its whole map.
    elif key.endswith(("weight", "running_var")):
        values = stream.uniform(0.6, 1.4, shape)
    else:
        values = stream.normal(0.1 if key.endswith("bias") else 0, 0.2, shape)
    return values.astype(np.float32)


def seeded_inputs(height=256, width=256):
    """Two pictures of squares under noise, so that coarse levels vary as well as fine ones."""
    stream = _stream("inputs")
    squares = stream.uniform(size=(2, height // 32, width // 32, 4)).repeat(32, axis=1).repeat(32, axis=2)
    pixels = (0.8 * squares + 0.2 * stream.uniform(size=squares.shape)).astype(np.float32)
    return 5 * pixels[..., :3] - 2.5, pixels[..., 3:]
