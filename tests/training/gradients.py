"""The step's gradients themselves: Adam would hide a wrong scale."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

from dqpfp_jax.config.building import network_of
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.training.loop import step_options
from dqpfp_jax.training.step import AXIS, gradients, lay_out

SCENES = Scenes("step", 8, 32, seed=0)
BATCH = SCENES.take(np.arange(8))


def results_of(config, variables, laid_out, dtype, **changes):
    """The loss, gradient and running statistics, each as one vector."""
    options = dataclasses.replace(step_options(config), dtype=dtype, **changes)
    function = functools.partial(gradients, network_of(config), options)
    with jax.enable_x64(dtype == "float64"):
        variables = jax.tree.map(lambda array: array.astype(dtype), variables)
        parts = jax.pmap(function, AXIS, in_axes=(None, 0, None), out_axes=None)(variables, laid_out, jax.random.key(1))
        return [np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(part)]) for part in jax.device_get(parts)]


def results(config, devices, batch=BATCH, **changes):
    if devices > jax.device_count():
        pytest.skip(f"there are not {devices} devices")
    laid_out = jax.tree.map(lambda rows: lay_out(rows, devices, changes.get("accumulation", 1)), batch)
    return results_of(config, random_variables(network_of(config), seed=0), laid_out, "float64", **changes)


def largest_gap(ours, reference):
    return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(ours, reference, strict=True))
