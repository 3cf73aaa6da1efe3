"""Weights files for other frameworks, and the way back. PyTorch is imported only by the functions that need it."""

import importlib.util
import os

import jax
import numpy as np
from etils import epath

from dqpfp_jax.data.scenes import Scenes
from dqpfp_jax.errors import InputError
from dqpfp_jax.files import write_atomically
from dqpfp_jax.models.networks import Network
from dqpfp_jax.predict import predict_logits, to_probabilities
from dqpfp_jax.weights import Weights, load_weights, save_weights

ONNX_TOLERANCE = 1e-4
ONNX_EXTRA = ("onnx", "onnxruntime", "onnxscript", "torch")

File = str | os.PathLike


def to_jax(weights: File, out: File, *, float16: bool = False) -> Weights:
    """Writes a weights file, or a run's, again: to halve its size, or to widen it. Returns what it read."""
    file, loaded = _new_file(out), load_weights(weights)
    save_weights(_with_folder(file), loaded, float16=float16)
    return loaded


def to_pytorch(weights: File, out: File) -> Weights:
    """Writes a weights file, or a run's, as the twin's state dict. Returns what it read."""
    from dqpfp_jax.pytorch.checkpoint import write_state_dict
    from dqpfp_jax.pytorch.convert import to_twin

    file = _new_file(out)
    if file.suffix == ".safetensors":
        raise InputError(f"a state dict is written with torch.save, so {file} would mislead. End its name in .pt.")
    loaded = load_weights(weights)
    twin = to_twin(loaded.network, loaded.variables)
    write_state_dict(_with_folder(file), twin)
    return loaded


def from_pytorch(state_dict: File, out: File, network: Network, image_size: int, *, float16: bool = False) -> Weights:
    """Writes the twin's state dict as a weights file. A state dict records neither its network nor its input's size."""
    from dqpfp_jax.pytorch.checkpoint import read_state_dict
    from dqpfp_jax.pytorch.convert import from_state_dict

    file, source = _new_file(out), epath.Path(state_dict).expanduser()
    variables = from_state_dict(network, read_state_dict(source), str(source))
    weights = Weights(network, variables, image_size, {"converted_from": source.name})
    save_weights(_with_folder(file), weights, float16=float16)
    return weights


def to_onnx(weights: File, out: File) -> Weights:
    """Writes a weights file, or a run's, as an ONNX model, once that has given JAX's maps. Returns what it read."""
    if missing := [name for name in ONNX_EXTRA if importlib.util.find_spec(name) is None]:
        raise InputError(
            f'ONNX export needs {", ".join(missing)}. Add the `onnx` extra: pip install ".[onnx]" in the project\'s'
            " folder, or put EXTRAS=onnx before ./run."
        )
    from dqpfp_jax.pytorch.onnx_graph import onnx_model

    file, loaded = _new_file(out), load_weights(weights)
    model = onnx_model(loaded)
    if not (difference := onnx_difference(model, loaded)) <= ONNX_TOLERANCE:
        raise InputError(
            f"ONNX Runtime's maps differ from JAX's by {difference:.2g}, which is more than {ONNX_TOLERANCE:g}, so"
            " nothing was written. dqpfp parity --weights FILE shows whether the twin is at fault."
        )
    write_atomically(_with_folder(file), model)
    return loaded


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


def _new_file(out: File) -> epath.Path:
    file = epath.Path(out).expanduser()
    if file.is_dir():
        raise InputError(f"{file} is a folder. Name the file to write.")
    if file.exists():
        raise InputError(f"{file} exists already. Delete it, or name another file to write.")
    return file


def _with_folder(file: epath.Path) -> epath.Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file
