"""An ONNX model, which is kept only once ONNX Runtime has given JAX's maps with it."""

import importlib.util
from typing import TYPE_CHECKING

import jax
import numpy as np

from dqpfp_jax.errors import InputError
from dqpfp_jax.export.writing import write_encoded
from dqpfp_jax.models.networks import OwnClasses
from dqpfp_jax.predict import predict_logits, to_probabilities
from dqpfp_jax.runtime.paths import UserPath
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.weights import Weights

if TYPE_CHECKING:
    from dqpfp_jax.pytorch.pairs import OwnTwin

ONNX_TOLERANCE = 1e-4
ONNX_EXTRA = ("onnx", "onnxruntime", "onnxscript", "torch")
ASSURANCE = f"ONNX Runtime gave JAX's maps within {ONNX_TOLERANCE:g}."


def to_onnx(
    weights: UserPath, out: UserPath, *, network: OwnClasses = None, twin: "OwnTwin" = None, overwrite: bool = False
) -> Weights:
    """Writes a weights file, or a run's, as an ONNX model, once that has given JAX's maps. Returns what it read."""
    if missing := [name for name in ONNX_EXTRA if importlib.util.find_spec(name) is None]:
        raise InputError(
            f'ONNX export needs {", ".join(missing)}. Add the `onnx` extra: pip install ".[onnx]" in the project\'s'
            " folder, or put EXTRAS=onnx before ./run."
        )
    from dqpfp_jax.export.onnx_graph import onnx_model

    def encode(loaded: Weights) -> bytes:
        model = onnx_model(loaded, twin)
        if not (difference := onnx_difference(model, loaded)) <= ONNX_TOLERANCE:
            raise InputError(
                f"ONNX Runtime's maps differ from JAX's by {difference:.2g}, which is more than {ONNX_TOLERANCE:g}, so"
                " nothing was written. A parity check of these weights shows whether the twin is at fault."
            )
        return model

    return write_encoded(encode, weights, out, network, overwrite)


def onnx_difference(model: bytes, weights: Weights) -> float:
    """The largest difference between ONNX Runtime's probabilities and JAX's on generated scenes, at batch 1 and 3."""
    import onnxruntime

    rgb, depth, _ = Scenes("export", 3, weights.image_size, seed=0).take(np.arange(3))
    with jax.default_matmul_precision("highest"):
        all_logits = np.asarray(predict_logits(weights.network, weights.variables, rgb, depth))
    expected = np.stack([to_probabilities(logits, logits.shape) for logits in all_logits])
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    maps = (session.run(None, {"rgb": rgb[:n], "depth": depth[:n].astype(np.float32)})[0] for n in (1, 3))
    return float(np.max([np.abs(each - expected[: len(each)]).max() for each in maps]))
