"""How any network is called: a Linen module with `__call__(rgb, depth, *, train)` that gives logits or an `Output`."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.interface import Execution, Output
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.runtime.importing import brief_errors

Network = nn.Module
Variables = dict[str, Any]  # Flax's nested collections: "params", and any others, such as "batch_stats"

USUAL_SIZE = 64  # for networks whose variables do not depend on it


def forward(
    network: Network,
    variables: Variables,
    rgb: Array,
    depth: Array,
    *,
    train: bool,
    key: Array | None = None,
    execution: Execution = Execution(),
) -> tuple[Output, Variables]:
    """The output, and the collections other than "params" as the pass leaves them. Training needs a `key`."""
    collections = [name for name in variables if name != "params"]
    options: dict[str, Any] = {"execution": execution} if takes_execution(network) else {}
    rngs = {} if key is None else random_streams(key, execution)
    with _synchronised(execution) if train else contextlib.nullcontext():
        returned, updated = network.apply(
            variables, rgb, depth, train=train, **options, rngs=rngs, mutable=collections if train else []
        )
    return as_output(network, returned, rgb), {name: updated.get(name, variables[name]) for name in collections}


def takes_execution(network: Network) -> bool:
    return "execution" in inspect.signature(type(network).__call__).parameters


def random_streams(key: Array, execution: Execution) -> dict[str, Array]:
    """RReLU counts a picture's place in the global batch itself. Flax gives "params" for any stream that is missing."""
    own = jax.random.fold_in(key, jax.lax.axis_index(execution.axis_name) if execution.axis_name else 0)
    return {"rrelu": key, "dropout": jax.random.fold_in(own, 1), "params": jax.random.fold_in(own, 2)}


def _synchronised(execution: Execution) -> contextlib.AbstractContextManager:
    """Has Flax's own BatchNorm take its statistics over all devices, as ours does."""

    def over_devices(call: Callable[..., Any], args: Any, keywords: Any, context: nn.module.InterceptorContext) -> Any:
        if isinstance(context.module, nn.BatchNorm) and context.module.axis_name is None:
            object.__setattr__(context.module, "axis_name", execution.axis_name)  # on this pass's own clone
        return call(*args, **keywords)

    is_shared = execution.axis_name and execution.sync_batch_norm
    return nn.intercept_methods(over_devices) if is_shared else contextlib.nullcontext()


def as_output(network: Network, returned: Any, rgb: Array) -> Output:
    """Whatever a network returned, checked, and with its maps in at least float32."""
    name, shape = type(network).__name__, list(rgb.shape[:3])
    output = returned if isinstance(returned, Output) else Output(returned)
    if not isinstance(output.side_logits, tuple | list) or not isinstance(output.gates, Mapping):
        raise InputError(f"{name} must give its side_logits as a tuple of maps, and its gates as a dict")
    maps = [output.logits, *output.side_logits]
    for each in maps:
        if not isinstance(each, Array) or list(each.shape) != shape or not jnp.issubdtype(each.dtype, jnp.floating):
            found = f"{each.dtype} {list(each.shape)}" if isinstance(each, Array) else f"a {type(each).__name__}"
            raise InputError(
                f"{name} must return float logits [N, H, W], here {shape}, or an Output of such maps, not {found}"
            )
    if misfits := [gate for gate, values in output.gates.items() if jnp.shape(values)[:1] != rgb.shape[:1]]:
        raise InputError(f"{name}'s gate {misfits[0]!r} must be an array with the batch as its first axis")
    logits, *side_logits = (each.astype(jnp.promote_types(each.dtype, jnp.float32)) for each in maps)
    return Output(logits, tuple(side_logits), dict(output.gates))


def blank_inputs(image_size: int, batch_size: int = 2, dtype: str = "float32") -> tuple[Array, Array]:
    square = (batch_size, image_size, image_size)
    return jnp.zeros((*square, 3), dtype), jnp.zeros((*square, 1), dtype)


def _init(network: Network, key: Array, image_size: int) -> Variables:
    """In training mode, which has every layer. What a module only sows is not a variable."""
    rgb, depth = blank_inputs(image_size)
    returned, variables = network.init_with_output({"params": key, "rrelu": key}, rgb, depth, train=True)
    as_output(network, returned, rgb)
    flat = flatten_dict(nn.unbox(dict(variables)))
    return unflatten_dict({path: leaf for path, leaf in flat.items() if not isinstance(leaf, tuple)})


@formulation("stock")  # All forms have the same variables and shapes, and this one builds no kernels.
def variable_shapes(network: Network, image_size: int = USUAL_SIZE) -> Variables:
    return jax.jit(_init, static_argnums=(0, 2)).eval_shape(network, jax.eval_shape(jax.random.key, 0), image_size)


@formulation("stock")
def random_variables(network: Network, seed: int, image_size: int = USUAL_SIZE) -> Variables:
    """Fresh variables as NumPy arrays, with the backbones untrained too."""
    # This runs once, so optimising it would take longer than it saves.
    init = jax.jit(_init, static_argnums=(0, 2), compiler_options={"xla_backend_optimization_level": 0})
    return jax.device_get(init(network, jax.random.key(seed), image_size))


@formulation("stock")
def output_shapes(network: Network, image_size: int, batch_size: int = 1) -> Output:
    """Of evaluation, without computing anything."""

    def evaluation(variables: Variables) -> Output:
        return forward(network, variables, *blank_inputs(image_size, batch_size), train=False)[0]

    return jax.eval_shape(evaluation, variable_shapes(network, image_size))


@functools.lru_cache(maxsize=16)
def require_contract(network: Network, image_size: int) -> None:
    """Traces both modes, so that a module that cannot train or predict is refused before any time is spent."""
    name = type(network).__name__
    with brief_errors(f"{name} cannot be called as (rgb, depth, *, train) on pictures of {image_size} x {image_size}"):
        shapes = variable_shapes(network, image_size)
        output_shapes(network, image_size)
    if not split_by_module(shapes.get("params", {}), frozen_modules(network))[1]:
        raise InputError(f"{name} has no parameters to train")


def frozen_modules(network: Network) -> tuple[str, ...]:
    """The paths, such as `rgb_backbone/vit`, of the modules that training leaves as they are."""
    return _paths(getattr(network, "frozen", ()))


def pretrained_modules(network: Network) -> tuple[str, ...]:
    """The paths of the modules that start from a published checkpoint."""
    return _paths(getattr(network, "pretrained", ()))


def _paths(attribute: Any) -> tuple[str, ...]:
    """A user's module may have a field of the same name, such as `pretrained: bool`."""
    return tuple(attribute) if isinstance(attribute, tuple | list | Mapping) else ()


def is_inside(path: Iterable[str], modules: Iterable[str]) -> bool:
    return f"{'/'.join(path)}/".startswith(tuple(f"{module}/" for module in modules))


def split_by_module(tree: Variables, modules: Iterable[str], *, levels_above: int = 0) -> tuple[Variables, Variables]:
    """What is inside these modules, and the rest. Whole variables have one level, the collection, above the modules."""
    flat, modules = flatten_dict(tree), tuple(modules)
    inside = {path: leaf for path, leaf in flat.items() if is_inside(path[levels_above:], modules)}
    return unflatten_dict(inside), unflatten_dict({path: leaf for path, leaf in flat.items() if path not in inside})


def merged(*trees: Variables) -> Variables:
    return unflatten_dict({path: leaf for tree in trees for path, leaf in flatten_dict(tree).items()})
