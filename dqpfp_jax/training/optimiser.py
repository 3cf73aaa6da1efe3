"""Adam as both papers use it, and their learning-rate schedules."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from dqpfp_jax.models.contract import is_inside
from dqpfp_jax.training.packing import for_each_array


def _adam(clip: float) -> optax.GradientTransformation:
    # The moments are one long vector each, and so one kernel to compile and launch instead of hundreds.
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
    weight_decay: float = 0,
) -> tuple[Any, optax.OptState]:
    """One step, with each gradient element clipped to `clip` first, unless that is 0.

    `factors` multiply the rate of the modules whose paths they name. `params` and `grads` may both be packed.
    """
    directions, moments = _adam(clip).update(grads, moments)
    if weight_decay:  # AdamW, on kernels only: biases and scales have no size to keep down.
        decays = for_each_array(params, lambda _, param: weight_decay * (param.ndim > 1))
        directions = optax.tree.add(directions, optax.tree.mul(decays, params))

    def factor_for(names: list[str], _: Array) -> float:
        return next((factor for module, factor in (factors or {}).items() if is_inside(names, [module])), 1)

    def moved(param: Array, factor: ArrayLike, direction: Array) -> Array:
        return (param - jnp.multiply(learning_rate, factor) * direction).astype(param.dtype)

    return jax.tree.map(moved, params, for_each_array(params, factor_for), directions), moments


def moving_average(average: Any, new: Any, *, decay: float, step: ArrayLike) -> Any:
    """The decay starts low, so that a short run's average is not mostly its random start. Counters are not averaged."""
    share = 1 - jnp.minimum(decay, (1 + step) / (10 + step))

    def moved(old: Array, now: Array) -> Any:
        is_float = jnp.issubdtype(now.dtype, jnp.floating)
        return jnp.asarray(optax.incremental_update(now, old, share), now.dtype) if is_float else now

    return jax.tree.map(moved, average, new)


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
    cosine: bool,
) -> float:
    """The rate after `step` updates: a linear warm-up, times DQPFPNet's polynomial decay, times CFDNet's staircase.

    `cosine` takes the place of both decays. It is optax's `cosine_decay_schedule`, which would run on the device.
    """
    warmup = min(1, (step + 1) / max(warmup_steps, 1))
    if cosine:
        return learning_rate * warmup * (1 + math.cos(math.pi * step / steps)) / 2
    polynomial = (1 - step / steps) ** decay_power
    staircase = decay_factor ** (step // (decay_epochs * steps_per_epoch))
    return learning_rate * warmup * polynomial * staircase
