"""Keeps a traced network on disk. JAX's own cache spares a later process the compiling, but not the tracing."""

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
from dqpfp_jax.ops.formulation import is_tuned
from dqpfp_jax.predict.maps import predict_logits
from dqpfp_jax.weights import Weights

TRACED_CODE = ("ops", "models", "predict")


def kept_trace(weights: Weights) -> Callable[..., jax.Array]:
    """`predict_logits` of this network, for one picture. The file is StableHLO, and holds no weights."""
    file = cache_folder() / "traced" / digest_of(_all_that_shapes_the_trace(weights))
    try:
        content = zlib.decompress(file.read_bytes())
    except (OSError, zlib.error):  # absent or damaged
        content = _trace(weights)
        with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, zlib.compress(content, level=1))
    return jax.jit(jax.export.deserialize(bytearray(content)).call)


def _trace(weights: Weights) -> bytes:
    square = (1, weights.image_size, weights.image_size)
    inputs = jax.ShapeDtypeStruct((*square, 3), np.uint8), jax.ShapeDtypeStruct(square, np.uint16)
    function = jax.jit(functools.partial(predict_logits, weights.network))
    return bytes(jax.export.export(function)(weights.variables, *inputs).serialize())


def _all_that_shapes_the_trace(weights: Weights) -> list[object]:
    package = Path(__file__).parents[1]
    sources = [file.read_text("utf-8") for part in TRACED_CODE for file in sorted((package / part).glob("*.py"))]
    settings = [jax.config.values[name] for name in ("jax_default_matmul_precision", "jax_enable_x64")]
    versions = [jax.__version__, flax.__version__]
    return [repr(weights.network), weights.image_size, jax.default_backend(), is_tuned(), settings, versions, sources]
