"""The state that a run starts from: its newest checkpoint, a weights file, or fresh variables."""

import jax
import numpy as np
from clu import parameter_overview
from etils import epath
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from dqpfp_jax.config.building import as_record, network_of
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.models.contract import Network, Variables, pretrained_modules, random_variables, variable_shapes
from dqpfp_jax.models.networks import architecture, classes_in
from dqpfp_jax.runtime.files import write_atomically
from dqpfp_jax.training.checkpoints.manager import restore_checkpoint
from dqpfp_jax.training.checkpoints.snapshot import Snapshot, with_plain_numbers
from dqpfp_jax.training.distributed.hosts import from_first_host, host_barrier, is_first_host, say
from dqpfp_jax.training.origin import Origin
from dqpfp_jax.training.revisions import copy_own_code, reopen
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.step import TrainState
from dqpfp_jax.training.validation import Validation
from dqpfp_jax.training.workdir import CHECKPOINTS, PARAMETERS, record_run
from dqpfp_jax.weights import load_weights
from dqpfp_jax.weights.file import read_variables
from dqpfp_jax.weights.imagenet import with_imagenet_backbones
from dqpfp_jax.weights.matching import require_match


def start_run(config: ConfigDict, sources: Sources, origin: Origin, workdir: epath.Path) -> Snapshot:
    """The first host finds the state and records the run. The others get that state, and need no files for it."""
    network, validation = network_of(config), Validation.of(config, sources)

    def beginning(variables: Variables) -> Snapshot:
        state = TrainState.starting_from(variables, network, averaged=bool(config.optimiser.average))
        return Snapshot(0, state, validation.before_any(variables) if validation else None)

    start = beginning(blank_variables(config))
    with host_barrier():
        if is_first_host():
            if restored := restore_checkpoint(workdir / CHECKPOINTS, start):
                say(f"Resuming from step {restored.step}.")
            start = restored or beginning(_first_variables(config, network))
            reopen(workdir, origin)
            record_run(workdir, as_record(config), sources.record, origin)
            copy_own_code(workdir, config, origin)
            overview = parameter_overview.get_parameter_overview(start.state.params, include_stats=False)
            write_atomically(workdir / PARAMETERS, f"{overview}\n".encode())
    count = parameter_overview.count_parameters(start.state.params)
    frozen = parameter_overview.count_parameters(start.state.frozen.get("params", {}))
    sizes = f"{count:,} parameters" + f" and {frozen:,} frozen ones" * bool(frozen)
    say(f"{type(network).__name__}, {sizes}, {config.epochs * sources.steps_per_epoch:,} steps.")
    say("Compiling, which can take a few minutes.")
    return with_plain_numbers(from_first_host(start))


def blank_variables(config: ConfigDict) -> Variables:
    shapes = variable_shapes(network_of(config), config.image_size)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def _first_variables(config: ConfigDict, network: Network) -> Variables:
    if config.initial_weights and not config.partial_start:
        return _whole_start(config, network)
    variables = random_variables(network, config.seed, config.image_size)
    if pretrained_modules(network) and config.pretrained != "none":
        variables = with_imagenet_backbones(network, variables, config.pretrained)
    elif pretrained_modules(network) and not config.initial_weights:
        say("The backbones start from scratch, as config.pretrained=none asks.")
    return _partial_start(config, network, variables) if config.initial_weights else variables


def _whole_start(config: ConfigDict, network: Network) -> Variables:
    weights = load_weights(config.initial_weights, network=classes_in(network))
    advice = f"{setting('config.partial_start', True)} takes the layers that fit."
    found, wanted = ({**architecture(each), "freeze_backbone": None} for each in (weights.network, network))
    if type(weights.network) is not type(network) or found != wanted:
        ours, theirs = (f"{type(each).__name__} {architecture(each)}" for each in (network, weights.network))
        raise InputError(f"{config.initial_weights} holds {theirs}, but the config builds {ours}. {advice}")
    given, expected = (flatten_dict(each, sep="/") for each in (weights.variables, blank_variables(config)))
    require_match(given, expected, f"{config.initial_weights} does not fit at this image size. {advice}")
    say(f"Initial weights: {config.initial_weights}, trained at {weights.image_size} pixels.")
    return weights.variables


def _partial_start(config: ConfigDict, network: Network, fresh: Variables) -> Variables:
    """A layer is taken whole or not at all: a kernel without its bias would mean nothing."""
    given, own = flatten_dict(read_variables(config.initial_weights, classes_in(network))), flatten_dict(fresh)
    new = {_layer(path) for path in own if path not in given or given[path].shape != own[path].shape}
    taken = {path: given[path].astype(own[path].dtype) for path in own if _layer(path) not in new}
    if not taken:
        raise InputError(f"no layer of {config.initial_weights} has the name and shape of one of this network's")
    used = set(map(_layer, taken))
    say(f"Took {len(used)} layers from {config.initial_weights}.")
    for what, layers in {"Not taken from it": new, "Left unused in it": set(map(_layer, given)) - used - new}.items():
        if layers:
            say(f"{what}: {', '.join(_outermost(layers, used))}")
    return unflatten_dict(own | taken)


def _layer(path: tuple[str, ...]) -> tuple[str, ...]:
    """Without its collection. A variable of the network itself is a layer of its own."""
    return path[1:-1] or path[1:]


def _outermost(layers: set[tuple[str, ...]], others: set[tuple[str, ...]]) -> list[str]:
    """The names of the largest modules that hold these layers and none of the others."""
    mixed = {layer[:length] for layer in others for length in range(1, len(layer))}
    prefixes = ([layer[:length] for length in range(1, len(layer) + 1)] for layer in layers)
    return sorted({"/".join(next((each for each in chain if each not in mixed), chain[-1])) for chain in prefixes})
