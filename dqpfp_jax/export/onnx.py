"""An ONNX model, which is kept only once ONNX Runtime has given JAX's maps with it."""

import importlib.util
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.export.calibration import calibration_feeds, calibration_pairs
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
INT8_TOLERANCE = 0.03


def assurance(*, int8: bool = False, **_: object) -> str:
    if int8:
        return f"On the calibration pictures, its maps are within {INT8_TOLERANCE:g} of float32's on average."
    return f"ONNX Runtime gave JAX's maps within {ONNX_TOLERANCE:g}."


def to_onnx(
    weights: UserPath,
    out: UserPath,
    *,
    network: OwnClasses = None,
    twin: "OwnTwin" = None,
    int8: bool = False,
    calibration: Sequence[UserPath] = (),
    overwrite: bool = False,
) -> Weights:
    """Exports weights as an ONNX model, after checking that it gives the same maps as JAX. Returns the weights.

    With `int8`, the model is quantised to 8 bits. It is calibrated on generated scenes, or on `calibration`, which is
    the path of some images and, optionally, the path of their depth maps.
    """
    if calibration and not int8:
        raise InputError(f"{setting('calibration')} works only with {setting('int8', True)}")
    pairs = calibration_pairs(calibration)
    if missing := [name for name in ONNX_EXTRA if importlib.util.find_spec(name) is None]:
        raise InputError(
            f'ONNX export needs {", ".join(missing)}. Add the `onnx` extra: pip install ".[onnx]" in the project\'s'
            " folder, or put EXTRAS=onnx before ./run."
        )
    from dqpfp_jax.export.onnx_graph import onnx_model
    from dqpfp_jax.export.onnx_int8 import mean_difference, quantised

    def encode(loaded: Weights) -> bytes:
        feeds = calibration_feeds(pairs, loaded.image_size) if int8 else []  # first, since a picture may be unreadable
        model = onnx_model(loaded, twin)
        if not (difference := onnx_difference(model, loaded)) <= ONNX_TOLERANCE:
            raise InputError(
                f"ONNX Runtime's maps differ from JAX's by {difference:.2g}, which is more than {ONNX_TOLERANCE:g}, so"
                " nothing was written. A parity check of these weights shows whether the twin is at fault."
            )
        if not int8:
            return model
        small = quantised(model, feeds)
        if not (difference := mean_difference(model, small, feeds)) <= INT8_TOLERANCE:
            raise InputError(
                f"in 8 bits, these weights' maps would move by {difference:.2g} on average, which is more than"
                f" {INT8_TOLERANCE:g}, so nothing was written. Export them without {setting('int8', True)}."
            )
        return small

    pictures = [*calibration, *(file for pair in pairs for file in pair[1:] if file)]
    return write_encoded(encode, weights, out, network, overwrite, pictures)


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
