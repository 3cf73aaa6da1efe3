"""The state that a run starts from: its newest checkpoint, a weights file, or fresh variables."""

import math

import jax
import numpy as np
from clu import parameter_overview
from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.errors import InputError
from dqpfp_jax.files import write_atomically
from dqpfp_jax.models.networks import Network, Variables, architecture, random_variables, variable_shapes
from dqpfp_jax.settings import network_of
from dqpfp_jax.training.checkpoints import Best, Snapshot, restore_checkpoint, share_snapshot
from dqpfp_jax.training.hosts import is_first_host, say, together
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.step import TrainState
from dqpfp_jax.training.workdir import CHECKPOINTS, PARAMETERS, record_run
from dqpfp_jax.weights import load_weights
from dqpfp_jax.weights.imagenet import with_imagenet_backbones


def start_run(config: ConfigDict, sources: Sources, workdir: epath.Path) -> Snapshot:
    """The first host finds the state and records the run. The others get that state, and need no files for it."""
    network = network_of(config)

    def beginning(variables: Variables) -> Snapshot:
        best = Best(variables, math.inf, 0) if sources.held_out else None
        return Snapshot(0, TrainState.starting_from(variables), best)

    start = beginning(jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), variable_shapes(network)))
    with together():
        if is_first_host():
            if restored := restore_checkpoint(workdir / CHECKPOINTS, start):
                say(f"Resuming from step {restored.step}.")
            start = restored or beginning(_first_variables(config, network))
            record_run(workdir, config, sources.record)
            overview = parameter_overview.get_parameter_overview(start.state.params, include_stats=False)
            write_atomically(workdir / PARAMETERS, f"{overview}\n".encode())
    count = parameter_overview.count_parameters(start.state.params)
    say(f"{config.network}, {count:,} parameters, {config.epochs * sources.steps_per_epoch:,} steps. Compiling...")
    return share_snapshot(start)


def _first_variables(config: ConfigDict, network: Network) -> Variables:
    if config.initial_weights:
        weights = load_weights(config.initial_weights)
        if weights.network != network:
            found, wanted = (f"{type(each).__name__} {architecture(each)}" for each in (weights.network, network))
            raise InputError(f"{config.initial_weights} holds {found}, but the config builds {wanted}")
        return weights.variables
    variables = random_variables(network, config.seed)
    if config.pretrained == "none":
        say("The backbones start from scratch, as config.pretrained=none asks.")
        return variables
    return with_imagenet_backbones(network, variables, config.pretrained)
