"""A config's training step, traced and compiled from shapes alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Compiled, Traced
from ml_collections import ConfigDict

from dqpfp_jax.config.building import network_of
from dqpfp_jax.datasets.dataset import Batch, GradedBatch
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.training.batches import batch_indices, step_numbers
from dqpfp_jax.training.loop import matmul_precision, step_options
from dqpfp_jax.training.start import blank_variables
from dqpfp_jax.training.step import AXIS, Progress, TrainState, make_step


def traced_step(config: ConfigDict, devices: Sequence[jax.Device], ops: str) -> Traced:
    mesh, network = Mesh(devices, AXIS), network_of(config)

    def shapes(tree: Any, *axes: str) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding), tree)

    numbers = step_numbers(range(1), config.steps_per_dispatch)
    pictures = batch_indices(numbers, config, 1, len(devices)).shape
    one: Batch | GradedBatch = Scenes("plan", 1, config.image_size, seed=0).take(np.arange(1))
    if config.gate_weight:
        one = GradedBatch(one.rgb, one.depth, one.mask, np.ones(1, np.float32))
    # A real batch may be larger than the memory of the machine that plans.
    batch = jax.tree.map(lambda row: np.broadcast_to(row[0], (*pictures, *row.shape[1:])), one)
    progress = Progress(numbers.flat[0], numbers, numbers.astype("float32"))
    with formulation(ops), matmul_precision(config):
        state = TrainState.starting_from(blank_variables(config), network, averaged=bool(config.optimiser.average))
        step = jax.jit(make_step(network, step_options(config), devices), donate_argnums=0)
        return step.trace(shapes(state.packed()), shapes(batch, AXIS), shapes(progress))


def compiled_step(config: ConfigDict, devices: Sequence[jax.Device], options: Mapping[str, Any]) -> Compiled:
    ops = "plain" if config.ops != "stock" and devices[0].platform != "cpu" else config.ops
    return traced_step(config, devices, ops).lower().compile(compiler_options=dict(options))


def memory_bytes(compiled: Compiled) -> int:
    """On each device: the state, the batch and the step's scratch memory."""
    sizes = compiled.memory_analysis()
    assert sizes is not None
    kept = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return kept + sizes.temp_size_in_bytes
