"""The exported network in ONNX Runtime, with its default settings."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime

from dqpfp_jax.io.inputs import DepthOptions, read_inputs


def passes(frame: tuple[np.ndarray, np.ndarray], file: Path, size: int) -> Iterator[np.ndarray]:
    """The graph includes the normalisation, which the twin is spared."""
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    inputs = read_inputs(*frame, size=size, options=DepthOptions("low"))
    feed = {"rgb": inputs.rgb[None], "depth": inputs.depth[None].astype(np.float32)}
    while True:
        yield session.run(None, feed)[0][0]
