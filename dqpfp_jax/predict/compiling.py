"""The network compiled for one picture, and its trace kept on disk. JAX's own cache spares only the compiling."""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path

import flax
import jax
import numpy as np

from dqpfp_jax.data.cache import cache_folder, digest_of
from dqpfp_jax.files import write_atomically
from dqpfp_jax.models.networks import Network
from dqpfp_jax.ops.formulation import is_tuned
from dqpfp_jax.predict.maps import predict_logits
from dqpfp_jax.weights import Weights
from dqpfp_jax.weights.file import require_fit

Logits = Callable[..., jax.Array]  # `predict_logits` without its first argument

TRACED_CODE = ("ops", "models", "predict")
CPU_OPTIONS = {
    "xla_cpu_enable_fast_min_max": True,  # integer inputs and finite weights leave no NaN for a ReLU to pass on
    "xla_disable_hlo_passes": "cse_barrier_expander",  # which drops the operations' barriers before fusion
}


@functools.cache
def compiled(network: Network) -> Logits:
    return _jit(functools.partial(predict_logits, network))


def compiled_from_kept_trace(weights: Weights) -> Logits:
    """The file is StableHLO, and holds no weights. Its name vouches that weights of these shapes fit the network."""
    file = cache_folder() / "traced" / digest_of(_all_that_shapes_the_trace(weights))
    try:
        content = zlib.decompress(file.read_bytes())
    except (OSError, zlib.error):  # absent or damaged
        content = _trace(weights)
        with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, zlib.compress(content, level=1))
    return _jit(jax.export.deserialize(bytearray(content)).call)


def _jit(function: Logits) -> Logits:
    return jax.jit(function, compiler_options=CPU_OPTIONS if jax.default_backend() == "cpu" else None)


def _trace(weights: Weights) -> bytes:
    require_fit(weights, "the weights file")
    square = (1, weights.image_size, weights.image_size)
    inputs = jax.ShapeDtypeStruct((*square, 3), np.uint8), jax.ShapeDtypeStruct(square, np.uint16)
    function = jax.jit(functools.partial(predict_logits, weights.network))
    return bytes(jax.export.export(function)(weights.variables, *inputs).serialize())


def _all_that_shapes_the_trace(weights: Weights) -> list[object]:
    package = Path(__file__).parents[1]
    sources = [file.read_text("utf-8") for part in TRACED_CODE for file in sorted((package / part).glob("*.py"))]
    settings = [jax.config.values[name] for name in ("jax_default_matmul_precision", "jax_enable_x64")]
    platform = [jax.__version__, flax.__version__, jax.default_backend(), is_tuned()]
    shapes = jax.tree.map(np.shape, weights.variables)
    return [repr(weights.network), weights.image_size, shapes, platform, settings, sources]
