"""Adam as both papers use it, and their learning-rate schedules."""

from collections.abc import Mapping
from typing import Any

import jax
import optax
from jax import Array
from jax.typing import ArrayLike


def _adam(clip: float) -> optax.GradientTransformation:
    # On one long vector it is a single kernel to compile and launch, instead of one for each of hundreds of arrays.
    return optax.flatten(optax.chain(optax.clip(clip or float("inf")), optax.scale_by_adam()))


@jax.jit
def initial_moments(params: Any) -> optax.OptState:
    return _adam(clip=0).init(params)


def adam_update(
    params: Any,
    grads: Any,
    moments: optax.OptState,
    *,
    learning_rate: ArrayLike,
    clip: float,
    factors: Mapping[str, float] | None = None,
) -> tuple[Any, optax.OptState]:
    """One step, with each gradient element clipped to `clip` first, unless that is 0.

    `factors` multiply the rate of the top-level modules that they name.
    """
    directions, moments = _adam(clip).update(grads, moments)

    def moved(path: Any, param: Array, direction: Array) -> Array:
        return param - learning_rate * (factors or {}).get(path[0].key, 1) * direction

    return jax.tree.map_with_path(moved, params, directions), moments


def scheduled_rate(
    step: int,
    *,
    steps: int,
    steps_per_epoch: int,
    learning_rate: float,
    warmup_steps: int,
    decay_power: float,
    decay_factor: float,
    decay_epochs: int,
) -> float:
    """The rate after `step` updates: a linear warm-up, times DQPFPNet's polynomial decay, times CFDNet's staircase."""
    warmup = min(1, (step + 1) / max(warmup_steps, 1))
    polynomial = (1 - step / steps) ** decay_power
    staircase = decay_factor ** (step // (decay_epochs * steps_per_epoch))
    return learning_rate * warmup * polynomial * staircase
