"""What may change in the course of a run, and is then recorded: its code, and how long it trains."""

from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax import recipes
from dqpfp_jax.config.building import loss_of, network_of
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.losses import LOSSES
from dqpfp_jax.models.networks import classes_in
from dqpfp_jax.runtime.files import read_json, write_atomically
from dqpfp_jax.training.checkpoints.manager import newest_step
from dqpfp_jax.training.distributed.hosts import say
from dqpfp_jax.training.origin import Origin
from dqpfp_jax.training.sources import Sources
from dqpfp_jax.training.workdir import CHECKPOINTS, CODE, CONFIG, ORIGIN, RESULTS, finished_results, lengthenings
from dqpfp_jax.weights import WEIGHTS_FILE
from dqpfp_jax.weights.code import code_of, edited_parts, source_files


def with_revisions(
    origin: Origin, config: ConfigDict, sources: Sources, workdir: epath.Path
) -> tuple[Origin, dict[str, Any] | None]:
    """The origin with `code` and `schedule_changes`, and the results unless there is training to do."""
    results, step, recorded = finished_results(workdir), newest_step(workdir / CHECKPOINTS), read_json(workdir / ORIGIN)
    has_begun = bool(results or step)
    earlier = recorded if has_begun else {}
    code, changes = earlier.get("code", []), earlier.get("schedule_changes", [])

    longer = lengthenings(read_json(workdir / CONFIG), config) if has_begun else {}
    if longer and (not results or results["steps"] < config.epochs * sources.steps_per_epoch):
        if not step:
            raise InputError(f"the run in {workdir} cannot continue, because its checkpoints are missing")
        change = {"step": step, **longer}
        results, changes = None, changes if change in changes else [*changes, change]
        say(f"From step {step}, " + ", and ".join(f"{name} is {new}, not {old}" for name, (old, new) in longer.items()))

    now = code_of(network_of(config), _losses(config), config.image_size)
    if edited := " and ".join(edited_parts(code[-1], now) if code else ()):
        if results:
            raise InputError(
                f"{workdir} holds a different run: the code of its {edited} has been edited since it finished."
                f" Choose another {setting('workdir')} to train the new code."
            )
        say(f"The code of the {edited} has been edited since step {step}. The run goes on, and records both versions.")
    return origin | {"code": [*code, now] if edited or not code else code, "schedule_changes": changes}, results


def reopen(workdir: epath.Path, origin: Origin) -> None:
    """A run that goes on is no longer finished. What it had finished with is kept, under the step's number."""
    step = newest_step(workdir / CHECKPOINTS)
    if any(change["step"] == step for change in origin["schedule_changes"]):
        for file in (workdir / RESULTS, workdir / WEIGHTS_FILE):
            if file.exists() and not (kept := file.with_name(f"{file.stem}-step-{step}{file.suffix}")).exists():
                file.rename(kept)


def copy_own_code(workdir: epath.Path, config: ConfigDict, origin: Origin) -> None:
    """For the user to read. The suffix keeps it from ever being imported."""
    definitions = [*classes_in(network_of(config)), *(loss for loss in _losses(config) if loss not in LOSSES.values())]
    folder = workdir / CODE / str(len(origin["code"]))
    for file in [] if folder.exists() else source_files(definitions):
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / f"{file.name}.txt", file.read_bytes())


def _losses(config: ConfigDict) -> list[Any]:
    return [loss_of(config[field]) for field in recipes.LOSS_FIELDS]
