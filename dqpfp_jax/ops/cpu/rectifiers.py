"""The piecewise linear activations, which kernels apply to a vector while it is in a register."""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array
from jax.tree_util import Partial

from dqpfp_jax.ops.cpu.native.language import Value, minimum, where
from dqpfp_jax.ops.rrelu import MEAN_SLOPE, rrelu


class Rectifier(NamedTuple):
    slope: float = 1  # below zero
    ceiling: float | None = None

    def __call__(self, z: Value, slope: Value | None = None) -> Value:
        """`slope` stands in for the fixed one. A NaN stays one."""
        if self.slope != 1:
            z = where(z < 0, z * (self.slope if slope is None else slope) if self.slope else 0, z)
        return z if self.ceiling is None else minimum(z, self.ceiling)

    def gradient(self, z: Value, dy: Value, slope: Value | None = None) -> Value:
        if self.slope != 1:
            dy = where(z > 0, dy, dy * (self.slope if slope is None else slope) if self.slope else dy.alike(0))
        return dy if self.ceiling is None else where(z < self.ceiling, dy, dy.alike(0))


RECTIFIERS: dict[Callable[..., Array], Rectifier] = {
    jax.nn.identity: Rectifier(),
    jax.nn.relu: Rectifier(0),
    jax.nn.relu6: Rectifier(0, 6),
    rrelu: Rectifier(MEAN_SLOPE),
}


def split(activation: Partial) -> tuple[Partial, Partial]:
    """What a kernel applies, and what is left for XLA. One of the two is the identity."""
    identity = Partial(jax.nn.identity)
    return (activation, identity) if activation.func in RECTIFIERS else (identity, activation)
