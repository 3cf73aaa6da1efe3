"""One run, from its config to its weights and results."""

import contextlib

import jax
from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax.config.building import as_record, network_of
from dqpfp_jax.config.checks import check_code, check_config
from dqpfp_jax.errors import setting
from dqpfp_jax.models.contract import Variables
from dqpfp_jax.models.networks import classes_in
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.runtime.paths import UserPath, user_path
from dqpfp_jax.training import workdir as files
from dqpfp_jax.training.distributed.devices import choose_devices
from dqpfp_jax.training.distributed.hosts import (
    from_each_host,
    from_first_host,
    host_barrier,
    is_first_host,
    require_equal_hosts,
    say,
)
from dqpfp_jax.training.logs.profiling import profiled_steps, require_steps_to_profile
from dqpfp_jax.training.logs.writer import Callback
from dqpfp_jax.training.loop import matmul_precision, run_steps
from dqpfp_jax.training.origin import Origin, find_origin, refuse_inherited_overlap
from dqpfp_jax.training.results import Results, describe_results, lacks_tests, results_of, with_tests
from dqpfp_jax.training.revisions import with_revisions
from dqpfp_jax.training.saves import Saves
from dqpfp_jax.training.sources import Sources, describe_sources, open_sources
from dqpfp_jax.training.start import blank_variables, start_run
from dqpfp_jax.weights import WEIGHTS_FILE, load_weights


def run_training(config: ConfigDict, workdir: UserPath | None = None, callback: Callback | None = None) -> Results:
    """The body of `dqpfp_jax.train`."""
    require_equal_hosts()
    with host_barrier():  # CPU hosts connect in their first exchange, which cannot wait as long as datasets may take.
        check_config(config)
        folder = user_path(workdir or files.default_workdir(config))
        profiled = profiled_steps(config.profile_steps)
        devices, line = choose_devices(jax.devices(), config)
    if not config.data.train:
        advice = f"Name a dataset with {setting('config.data.train', 'DIR')}."
        say(f"Training on generated scenes, not real pictures. {advice}")
    say(line)
    with host_barrier(), formulation(config.ops):
        check_code(config)
        sources = open_sources(config)
        require_steps_to_profile(profiled, config.epochs * sources.steps_per_epoch)
    files.refuse_different_hosts(from_each_host(files.settings_of(as_record(config), sources.record)))
    say(describe_sources(sources))
    say(f"Work directory: {folder}")

    with (
        contextlib.ExitStack() as lock,
        formulation(config.ops),
        matmul_precision(config),
    ):
        found = None
        with host_barrier():
            if is_first_host():
                lock.enter_context(files.locked(folder))
                found = _inspect(config, sources, folder)
        results, origin = from_each_host(found)[0]
        if results:
            say("This run has finished.")
            if lacks_tests(results, sources):
                results = with_tests(results, config, sources, _final_variables(config, folder), folder)
        else:
            saves = Saves(config, sources, origin, folder)
            start = start_run(config, sources, origin, folder)
            end = run_steps(config, sources, devices, start, folder, saves, callback)
            with host_barrier():
                if is_first_host():
                    saves.write_result(*end.kept)
            results = with_tests(results_of(config, sources, origin, end), config, sources, end.kept[0], folder)

    say(describe_results(results))
    say(f"Weights: {folder / WEIGHTS_FILE}")
    return results


def _inspect(config: ConfigDict, sources: Sources, folder: epath.Path) -> tuple[Results | None, Origin]:
    """The results, if the run has finished and is not to go on, and its origin. It changes nothing."""
    files.refuse_another_run(folder, config, sources.record)
    origin, results = with_revisions(find_origin(config, folder), config, sources, folder)
    if not config.data.allow_overlap and (not results or lacks_tests(results, sources)):
        refuse_inherited_overlap(origin, sources)
    return results, origin


def _final_variables(config: ConfigDict, folder: epath.Path) -> Variables:
    variables = blank_variables(config)
    with host_barrier():
        if is_first_host():
            variables = load_weights(folder, network=classes_in(network_of(config))).variables
    return from_first_host(variables)
