"""The table of formats. A new one is a row here and a file beside this one."""

from collections.abc import Callable
from typing import NamedTuple

from dqpfp_jax.export import jax_weights, onnx, pytorch
from dqpfp_jax.weights import Weights


class Format(NamedTuple):
    write: Callable[..., Weights]  # (weights, out, *, network, overwrite, **options), which returns what it read
    options: tuple[str, ...]
    package: str = ""  # where the class of a built-in network that loads the file is
    assurance: Callable[..., str] | None = None  # from the options: what was checked before the file was kept


FORMATS = {
    "onnx": Format(onnx.to_onnx, ("twin", "int8", "calibration"), assurance=onnx.assurance),
    "pytorch": Format(pytorch.to_pytorch, ("twin",), "dqpfp_jax.pytorch."),
    "jax": Format(jax_weights.to_jax, ("float16",), "dqpfp_jax."),
}
