"""Many small arrays as one vector. An accelerator launches a kernel for every array that it writes."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from dqpfp_jax.ops.cpu.barriers import unfused

VECTORS_IN_A_SOURCE = 32


class Packed(struct.PyTreeNode):
    vector: Any  # in the order of `ravel_pytree`, and so of Adam's moments
    structure: Any = struct.field(pytree_node=False)
    shapes: tuple[tuple[int, ...], ...] = struct.field(pytree_node=False)

    @property
    def ends(self) -> list[int]:
        return np.cumsum([*map(math.prod, self.shapes)]).tolist()


def pack(tree: Any) -> Any:
    """NumPy's arrays stay on the host. A tree without arrays, or with several types, is given back as it is."""
    arrays, structure = jax.tree.flatten(tree)
    if len({array.dtype for array in arrays}) != 1:
        return tree
    rows = [array.ravel() for array in arrays]
    return Packed(rows[0].__array_namespace__().concat(rows), structure, tuple(array.shape for array in arrays))


def unpack(tree: Any) -> Any:
    """A tree that is not packed is given back as it is."""
    if not isinstance(tree, Packed):
        return tree
    pieces = zip([0, *tree.ends], tree.ends, tree.shapes, strict=False)
    arrays = [tree.vector[start:end].reshape(shape) for start, end, shape in pieces]
    return jax.tree.unflatten(tree.structure, arrays)


def with_short_sources(tree: Any) -> Any:
    """The same arrays, with the vectors among them cut from a few short ones.

    XLA takes a slice to be as costly as its source, and would copy each bias out of the packed parameters by itself.
    """
    arrays, structure = jax.tree.flatten(tree)
    places = [place for place, array in enumerate(arrays) if array.ndim == 1]
    groups = [places[start : start + VECTORS_IN_A_SOURCE] for start in range(0, len(places), VECTORS_IN_A_SOURCE)]
    for group in groups:
        for place, array in zip(group, unpack(unfused(pack([arrays[place] for place in group]))), strict=True):
            arrays[place] = array
    return jax.tree.unflatten(structure, arrays)


def packed_like(model: Any, tree: Any) -> Any:
    return pack(tree) if isinstance(model, Packed) else tree


def for_each_array(tree: Any, number_for: Callable[[list[str], Any], float]) -> Any:
    """A tree like this one of `number_for(names, array)`. Packed, each number is spread over its array's elements."""
    numbers = jax.tree.map_with_path(lambda path, leaf: number_for([key.key for key in path], leaf), unpack(tree))
    if not isinstance(tree, Packed):
        return numbers
    # Comparisons fuse into the loop that reads them, where a constant would be as large as the network.
    values, places = jax.tree.leaves(numbers), jnp.arange(tree.ends[-1])
    spread = jnp.full_like(tree.vector, values[0])
    for start, before, value in zip(tree.ends, values, values[1:], strict=False):
        spread = spread if value == before else jnp.where(places >= start, value, spread)
    return tree.replace(vector=spread)
