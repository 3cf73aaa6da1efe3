"""One run, from its config to its weights and results."""

import functools
import json
import math
import os
from typing import Any

import jax
from clu import parameter_overview
from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.errors import InputError
from dqpfp_jax.evaluate import evaluate
from dqpfp_jax.files import write_atomically, write_json
from dqpfp_jax.models.networks import Network, Variables, architecture, random_variables
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.scores import format_table
from dqpfp_jax.settings import network_of
from dqpfp_jax.training import workdir as files
from dqpfp_jax.training.checkpoints import Best, Snapshot, restore_checkpoint
from dqpfp_jax.training.checks import check_config
from dqpfp_jax.training.devices import choose_devices
from dqpfp_jax.training.loop import run_steps
from dqpfp_jax.training.sources import GENERATED_NOTICE, Sources, describe_sources, open_sources
from dqpfp_jax.training.step import TrainState
from dqpfp_jax.weights import Weights, load_weights, save_weights
from dqpfp_jax.weights.imagenet import with_imagenet_backbones

_say = functools.partial(print, flush=True)  # in order with the progress bar, also in a log file


def run_training(config: ConfigDict, workdir: str | os.PathLike | None = None) -> dict[str, Any]:
    """The body of `dqpfp_jax.train`."""
    check_config(config)
    if not config.data.train:
        _say(GENERATED_NOTICE)
    devices, line = choose_devices(jax.local_devices(), config)
    _say(line)
    sources = open_sources(config)
    _say(describe_sources(sources))
    folder = epath.Path(workdir or files.default_workdir(config)).expanduser()
    _say(f"Work directory: {folder}")

    with (
        files.locked(folder),
        formulation(config.ops),
        jax.default_matmul_precision(None if config.precision == "default" else config.precision),
    ):
        files.refuse_another_run(folder, config, sources.record)
        if (folder / files.RESULTS).exists() and (folder / files.WEIGHTS).exists():
            _say("This run has finished.")
            results = json.loads((folder / files.RESULTS).read_bytes())
        else:
            end = run_steps(config, sources, devices, _start(config, sources, folder), folder)
            results = _finish(config, sources, end, folder)

    if results["generated_scenes"]:
        _say("Results of training on generated scenes, not real pictures:")
    _say(format_table(results["test"]) if results["test"] else "No test set was named (--config.data.test=DIR).")
    _say(f"Weights: {folder / files.WEIGHTS}")
    return results


def _start(config: ConfigDict, sources: Sources, folder: epath.Path) -> Snapshot:
    """The newest checkpoint, or else the state before the first step."""
    network = network_of(config)

    def beginning(variables: Variables) -> Snapshot:
        return Snapshot(
            0, TrainState.starting_from(variables), Best(variables, math.inf, 0) if sources.held_out else None
        )

    variables = random_variables(network, config.seed)
    if start := restore_checkpoint(folder / files.CHECKPOINTS, beginning(variables)):
        _say(f"Resuming from step {start.step}.")
    elif config.initial_weights:
        start = beginning(_initial_variables(config.initial_weights, network))
    elif config.pretrained == "none":
        _say("The backbones start from scratch, as config.pretrained=none asks.")
        start = beginning(variables)
    else:
        start = beginning(with_imagenet_backbones(network, variables, config.pretrained))

    files.record_run(folder, config, sources.record)
    overview = parameter_overview.get_parameter_overview(start.state.params, include_stats=False)
    write_atomically(folder / "parameters.txt", f"{overview}\n".encode())
    count = parameter_overview.count_parameters(start.state.params)
    _say(f"{config.network}, {count:,} parameters, {config.epochs * sources.steps_per_epoch:,} steps. Compiling...")
    return start


def _initial_variables(path: str, network: Network) -> Variables:
    weights = load_weights(path)
    if weights.network != network:
        found, wanted = (f"{type(each).__name__} {architecture(each)}" for each in (weights.network, network))
        raise InputError(f"{path} holds {found}, but the config builds {wanted}")
    return weights.variables


def _finish(config: ConfigDict, sources: Sources, end: Snapshot, folder: epath.Path) -> dict[str, Any]:
    network, variables = network_of(config), (end.best or end.state).variables
    training = {"datasets": sources.record["train"], "config": _without_paths(config)}
    save_weights(folder / files.WEIGHTS, Weights(network, variables, config.image_size, training))
    results = {
        "format_version": 1,
        "recipe": config.recipe,
        "generated_scenes": not config.data.train,
        "steps": end.step,
        "held_out": {"step": end.best.step, "mae": end.best.mae} if end.best else None,
        "data": sources.record,
        "test": {dataset.name: evaluate(network, variables, dataset) for dataset in sources.tests},
    }
    write_json(folder / files.RESULTS, results)
    return results


def _without_paths(config: ConfigDict) -> dict[str, Any]:
    """Weights get shared, and should not tell how their author's disk is laid out."""
    public = config.to_dict()
    for name in ("pretrained", "initial_weights"):
        public[name] = epath.Path(public[name]).name
    del public["data"]["train"], public["data"]["test"]
    return public
