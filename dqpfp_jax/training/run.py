"""One run, from its config to its weights and results."""

import contextlib
import os
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.evaluate import evaluate
from dqpfp_jax.files import wait_for_disk, write_json
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.scores import format_table
from dqpfp_jax.settings import network_of
from dqpfp_jax.training import workdir as files
from dqpfp_jax.training.checkpoints import Snapshot
from dqpfp_jax.training.checks import check_config
from dqpfp_jax.training.devices import choose_devices
from dqpfp_jax.training.hosts import from_each_host, is_first_host, require_equal_hosts, say, together
from dqpfp_jax.training.loop import run_steps
from dqpfp_jax.training.profiling import profiled_steps, require_steps_to_profile
from dqpfp_jax.training.sources import GENERATED_NOTICE, Sources, describe_sources, open_sources
from dqpfp_jax.training.start import start_run
from dqpfp_jax.weights import WEIGHTS_FILE, Weights, save_weights


def run_training(config: ConfigDict, workdir: str | os.PathLike | None = None) -> dict[str, Any]:
    """The body of `dqpfp_jax.train`."""
    require_equal_hosts()
    with together():  # CPU hosts connect in their first exchange, which cannot wait as long as datasets may take.
        check_config(config)
        profiled = profiled_steps(config.profile_steps)
        devices, line = choose_devices(jax.devices(), config)
    if not config.data.train:
        say(GENERATED_NOTICE)
    say(line)
    with together():
        sources = open_sources(config)
        require_steps_to_profile(profiled, config.epochs * sources.steps_per_epoch)
    files.refuse_different_hosts(from_each_host(files.settings_of(config, sources.record)))
    say(describe_sources(sources))
    folder = epath.Path(workdir or files.default_workdir(config)).expanduser()
    say(f"Work directory: {folder}")

    with (
        contextlib.ExitStack() as lock,
        formulation(config.ops),
        jax.default_matmul_precision(None if config.precision == "default" else config.precision),
    ):
        stored = None
        with together():
            if is_first_host():
                lock.enter_context(files.locked(folder))
                files.refuse_another_run(folder, config, sources.record)
                stored = files.finished_results(folder)
        if results := from_each_host(stored)[0]:
            say("This run has finished.")
        else:
            end = run_steps(config, sources, devices, start_run(config, sources, folder), folder)
            results = _finish(config, sources, end, folder)

    if results["generated_scenes"]:
        say("Results of training on generated scenes, not real pictures:")
    say(format_table(results["test"]) if results["test"] else "No test set was named (--config.data.test=DIR).")
    say(f"Weights: {folder / WEIGHTS_FILE}")
    return results


def _finish(config: ConfigDict, sources: Sources, end: Snapshot, folder: epath.Path) -> dict[str, Any]:
    network, variables = network_of(config), (end.best or end.state).variables
    training = {"datasets": sources.record["train"], "config": _without_paths(config)}
    with together():
        if is_first_host():
            save_weights(folder / WEIGHTS_FILE, Weights(network, variables, config.image_size, training))
            wait_for_disk(folder / WEIGHTS_FILE)  # before the results say that the run has finished
    results = {
        "format_version": 1,
        "recipe": config.recipe,
        "generated_scenes": not config.data.train,
        "steps": end.step,
        "held_out": {"step": end.best.step, "mae": end.best.mae} if end.best else None,
        "data": sources.record,
        "test": {dataset.name: evaluate(network, variables, dataset) for dataset in sources.tests},
    }
    with together():
        if is_first_host():
            write_json(folder / files.RESULTS, results)
    return results


def _without_paths(config: ConfigDict) -> dict[str, Any]:
    """Weights get shared, and should not tell how their author's disk is laid out."""
    public = config.to_dict()
    for name in ("pretrained", "initial_weights"):
        public[name] = epath.Path(public[name]).name
    del public["data"]["train"], public["data"]["test"]
    return public
