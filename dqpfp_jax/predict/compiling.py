"""The network compiled for one picture, and its trace kept on disk. JAX's own cache spares only the compiling."""

import functools
from collections.abc import Callable
from typing import Any

import flax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dqpfp_jax.models.networks import Network, Variables, classes_in, variable_shapes
from dqpfp_jax.ops.cpu.native.calling import lanes_of, load_kernels_of, loaded_names
from dqpfp_jax.ops.formulation import is_tuned
from dqpfp_jax.predict.maps import predict_logits
from dqpfp_jax.runtime.files import digest_of, keep_in_cache, read_from_cache, source_digest
from dqpfp_jax.runtime.paths import cache_folder
from dqpfp_jax.weights import Weights
from dqpfp_jax.weights.file import require_fit

TRACED_CODE = ("ops", "models", "predict")
CPU_OPTIONS = {
    "xla_cpu_enable_fast_min_max": True,  # integer inputs and finite weights leave no NaN for a ReLU to pass on
    "xla_disable_hlo_passes": "cse_barrier_expander",  # which drops the operations' barriers before fusion
}


def compiled(weights: Weights, *, keep_trace: bool) -> Callable[[np.ndarray, np.ndarray], Array]:
    """`predict_logits` with these weights, for a batch of one."""
    is_kept = keep_trace and not classes_in(weights.network)  # Nothing would show that a user's code has changed.
    if keep_trace and not is_kept:
        require_fit(weights, "the weights file")
    function = _from_kept_trace(weights) if is_kept else _from_source(weights.network)
    return functools.partial(function, jax.device_put(_packed(weights.variables)))


def _is_packed(leaf: Any) -> bool:
    return leaf.ndim == 1 and leaf.dtype == np.float32


def _packed(variables: Variables) -> list[np.ndarray]:
    """All vectors as one, then the kernels. Passing some 500 vectors singly takes a tenth of a prediction."""
    leaves = jax.tree.leaves(variables)
    vectors = np.concatenate([*filter(_is_packed, leaves), np.zeros(0, np.float32)])
    return [vectors, *(leaf for leaf in leaves if not _is_packed(leaf))]


def _logits_of_packed(network: Network, packed: list[Array], rgb: Array, depth: Array) -> Array:
    leaves, structure = jax.tree.flatten(variable_shapes(network, rgb.shape[1]))
    ends = np.cumsum([leaf.size for leaf in filter(_is_packed, leaves)], dtype=int)
    vectors, kernels = iter(jnp.split(packed[0], ends[:-1])), iter(packed[1:])
    variables = jax.tree.unflatten(structure, [next(vectors if _is_packed(leaf) else kernels) for leaf in leaves])
    return predict_logits(network, variables, rgb, depth)


@functools.cache
def _from_source(network: Network) -> Callable[..., Array]:
    return _jit(functools.partial(_logits_of_packed, network))


def _from_kept_trace(weights: Weights) -> Callable[..., Array]:
    """The file is StableHLO, and holds no weights. Its name vouches that weights of these shapes fit the network."""
    file = cache_folder() / "traced" / digest_of(_all_that_shapes_the_trace(weights))
    content = read_from_cache(file)
    if content is None or not load_kernels_of(content):
        keep_in_cache(file, content := _trace(weights))
    return _jit(jax.export.deserialize(bytearray(content)).call)


def _jit(function: Callable[..., Array]) -> Callable[..., Array]:
    return jax.jit(function, compiler_options=CPU_OPTIONS if jax.default_backend() == "cpu" else None)


def _trace(weights: Weights) -> bytes:
    require_fit(weights, "the weights file")
    square = (1, weights.image_size, weights.image_size)
    inputs = jax.ShapeDtypeStruct((*square, 3), np.uint8), jax.ShapeDtypeStruct(square, np.uint16)
    function = jax.jit(functools.partial(_logits_of_packed, weights.network))
    arguments = _packed(weights.variables), *inputs
    function.trace(*arguments)  # which builds the kernels
    ours = [jax.export.DisabledSafetyCheck.custom_call(name) for name in loaded_names()]
    return bytes(jax.export.export(function, disabled_checks=ours)(*arguments).serialize())


def _all_that_shapes_the_trace(weights: Weights) -> list[object]:
    settings = [jax.config.values[name] for name in ("jax_default_matmul_precision", "jax_enable_x64")]
    platform = [jax.__version__, flax.__version__, jax.default_backend(), is_tuned() and lanes_of("float32")]
    shapes = jax.tree.map(np.shape, weights.variables)
    return [repr(weights.network), weights.image_size, shapes, platform, settings, source_digest(*TRACED_CODE)]
