"""The step's loss and gradients, for comparing one kind of device with another."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from benchmarks.ours.training import config_of
from dqpfp_jax.config.building import network_of
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.process import tune_process
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.training.batches import batch_at
from dqpfp_jax.training.loop import step_options
from dqpfp_jax.training.step import AXIS, gradients


def loss_and_gradients(changes: Mapping[str, Any], on_cpu: bool) -> Iterator[tuple[float, np.ndarray]]:
    """Of the first batch, from the same random weights on every device, and without TF32's rounding."""
    if on_cpu:
        jax.config.update("jax_platforms", "cpu")
    config = config_of(changes)
    tune_process()
    network = network_of(config)
    batch = batch_at(0, config, Scenes("benchmark", config.batch_size, config.image_size, seed=0), devices=1)
    function = jax.pmap(functools.partial(gradients, network, step_options(config)), AXIS, in_axes=(None, 0, None))
    with formulation(config.ops), jax.default_matmul_precision("highest"):
        losses, grads, _ = function(random_variables(network, 0, config.image_size), batch, jax.random.key(0))
    yield float(np.ravel(losses)[0]), np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(grads)])
