"""What code a run was trained with: digests that an edit to a network or a loss changes, and a comment does not."""

import ast
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import flax
import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from dqpfp_jax.losses import LOSSES, Loss
from dqpfp_jax.models.contract import Network, blank_inputs, forward, variable_shapes
from dqpfp_jax.models.networks import classes_in
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.runtime.files import digest_of

if TYPE_CHECKING:
    from dqpfp_jax.weights.file import Weights

Code = Mapping[str, str]
PARTS = ("network", "loss")


def code_of(network: Network, losses: Sequence[Loss], image_size: int) -> Code:
    """The traced operations show every edit, in whatever file. Across JAX versions, the source stands in."""
    maps = jax.ShapeDtypeStruct((2, image_size, image_size), np.float32)
    return {
        "libraries": f"jax {jax.__version__}, flax {flax.__version__}",
        "network": _network_digest(network, image_size),
        "loss": digest_of([_traced_digest(lambda *arrays, loss=loss: loss(*arrays), maps, maps) for loss in losses]),
        "network_source": _source_digest(classes_in(network)),
        "loss_source": _source_digest([loss for loss in losses if loss not in LOSSES.values()]),
    }


def edited_parts(then: Code, now: Code) -> list[str]:
    suffix = "" if then.get("libraries") == now.get("libraries") else "_source"
    return [part for part in PARTS if then.get(part + suffix) != now.get(part + suffix)]


def is_same_code(first: Sequence[Code] | None, second: Sequence[Code] | None) -> bool:
    """Each has a record for every version of the code that its run went through."""
    first, second = first or (), second or ()
    return len(first) == len(second) and not any(map(edited_parts, first, second))


def network_code_changed(weights: "Weights") -> bool:
    recorded = weights.training.get("code", [])
    return any(
        "network" in edited_parts(last, code_of(weights.network, (), weights.image_size)) for last in recorded[-1:]
    )


def source_files(definitions: Sequence[Any]) -> list[Path]:
    """Of these classes and functions, where Python knows of one. A notebook's cells have none."""
    files = set()
    for defined in definitions:
        function = defined.__call__ if isinstance(defined, type) else getattr(defined, "func", defined)
        if code := getattr(inspect.unwrap(function), "__code__", None):
            files.add(Path(code.co_filename))
    return sorted(filter(Path.is_file, files))


def _source_digest(definitions: Sequence[Any]) -> str:
    return digest_of([ast.unparse(ast.parse(file.read_bytes())) for file in source_files(definitions)])


@functools.lru_cache(maxsize=16)
def _network_digest(network: Network, image_size: int) -> str:
    def training(variables: Any, key: jax.Array) -> Any:
        return forward(network, variables, *blank_inputs(image_size), train=True, key=key)

    return _traced_digest(training, variable_shapes(network, image_size), jax.eval_shape(jax.random.key, 0))


def _traced_digest(function: Callable[..., Any], *arguments: Any) -> str:
    with formulation("stock"), jax.default_matmul_precision(None):
        return hashlib.sha256("".join(_spelt(jax.make_jaxpr(function)(*arguments))).encode()).hexdigest()[:16]


def _spelt(value: Any) -> Iterator[str]:
    """A program's operations, wiring and constants, without the names and addresses that its own text has."""
    if isinstance(value, ClosedJaxpr) and value.jaxpr is not value:
        yield from _spelt([value.jaxpr, *value.consts])
    elif isinstance(value, Jaxpr):
        numbers = {variable: number for number, variable in enumerate([*value.constvars, *value.invars])}

        def operands(atoms: Sequence[Any]) -> Iterator[str]:
            return _spelt([atom.val if isinstance(atom, Literal) else f"%{numbers[atom]}" for atom in atoms])

        yield from _spelt(getattr(value, "consts", ()))
        for equation in value.eqns:
            yield f"{equation.primitive.name}{[each.aval.str_short() for each in equation.outvars]}"
            yield from operands(equation.invars)
            yield from _spelt([each for name, each in sorted(equation.params.items()) if name != "name"])
            for variable in equation.outvars:
                numbers[variable] = len(numbers)
        yield from operands(value.outvars)
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _spelt(each)
    elif isinstance(value, str | int | float | np.dtype):
        yield f"{value},"
    elif hasattr(value, "__array__") and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
