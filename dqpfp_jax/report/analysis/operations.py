"""Counts a network's multiply-adds, as PyTorch's `FlopCounterMode` does: in convolutions and matrix products only."""

import math

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Var, jaxprs_in_params

from dqpfp_jax.models.contract import Network, Variables, blank_inputs, forward, variable_shapes
from dqpfp_jax.ops.formulation import formulation


def multiply_adds(network: Network, image_size: int) -> int:
    """For one picture's map. Side outputs, which only training uses, do not count."""

    def logits(variables: Variables) -> jax.Array:
        return forward(network, variables, *blank_inputs(image_size, batch_size=1), train=False)[0].logits

    shapes = variable_shapes(network, image_size)
    with formulation("stock"):
        return multiply_adds_in(jax.make_jaxpr(logits)(shapes).jaxpr)


def multiply_adds_in(program: Jaxpr) -> int:
    total, needed = 0, {each for each in program.outvars if isinstance(each, Var)}
    for equation in reversed(program.eqns):
        if needed.intersection(equation.outvars):
            needed.update(each for each in equation.invars if isinstance(each, Var))
            total += _in_equation(equation)
    return total


def _in_equation(equation: JaxprEqn) -> int:
    name, params = equation.primitive.name, equation.params
    shapes = [getattr(each.aval, "shape", ()) for each in (*equation.invars, *equation.outvars)]
    if name == "dot_general":
        (contracted, _), _ = params["dimension_numbers"]
        return math.prod(shapes[-1]) * math.prod(shapes[0][axis] for axis in contracted)
    if name == "conv_general_dilated":
        per_output = math.prod(shapes[1]) // shapes[1][params["dimension_numbers"].rhs_spec[0]]
        return math.prod(shapes[-1]) * per_output // math.prod(params["lhs_dilation"])  # without the inserted zeros
    if params.get("name") == "_resize":  # JAX writes interpolation as products with matrices that are nearly all zero.
        return 0
    inner = [multiply_adds_in(each) for each in jaxprs_in_params(params)]
    return max(inner) if name == "cond" else sum(inner) * (params["length"] if name == "scan" else 1)
