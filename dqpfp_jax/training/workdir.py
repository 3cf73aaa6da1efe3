"""A run's directory: its default name, and the rule that it only ever holds one run."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import filelock
from etils import epath
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from dqpfp_jax import recipes
from dqpfp_jax.config.building import as_record
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.models.networks import default_fields, network_class
from dqpfp_jax.runtime.files import read_json, write_json
from dqpfp_jax.runtime.paths import is_in_bucket
from dqpfp_jax.weights import WEIGHTS_FILE
from dqpfp_jax.weights.file import BEST_FILE, LATEST_FILE

CONFIG, DATA, RESULTS, PARAMETERS = "config.json", "data.json", "results.json", "parameters.txt"
METRICS, ORIGIN, CHECKPOINTS, TENSORBOARD = "metrics.jsonl", "origin.json", "checkpoints", "tensorboard"
CODE = "code"
# Data is known by its content, so it may move.
LOCATIONS = {"data.train", "data.validation", "data.test", "data.rooms"}


def default_workdir(config: ConfigDict) -> str:
    """`runs/`, the recipe's name, and how the config differs from that recipe."""
    base = recipes.recipe(config.recipe if config.recipe in recipes.NAMES else "dqpfp")
    defaults = flatten_dict(as_record(base), sep=".") | {"recipe": config.recipe}
    if (kind := network_class(config.network)) is not network_class(base.network):
        defaults |= {f"model.{name}": value for name, value in default_fields(kind).items()}
    record, given = flatten_dict(as_record(config), sep="."), recipes.fields(config)
    changes = {
        name: str(value)
        for name, value in sorted(record.items())
        if name not in recipes.INCIDENTAL and defaults.get(name) not in (value, given.get(name, value))
    }
    exact = "".join(f"-{name.rpartition('.')[2]}={value}" for name, value in changes.items())
    short = "".join(f"-{name.rpartition('.')[2]}={PurePath(value).name}" for name, value in changes.items())
    short = re.sub(r"[^\w.=-]", "_", short, flags=re.ASCII)[:100]
    return f"runs/{config.recipe}{short}" + f"-{hashlib.sha256(exact.encode()).hexdigest()[:6]}" * (short != exact)


@contextlib.contextmanager
def locked(workdir: epath.Path) -> Iterator[None]:
    """The system drops the lock when its process dies, so a killed run leaves none. A bucket has no locks."""
    if workdir.exists() and not workdir.is_dir():
        raise InputError(f"{workdir} is a file. Give a folder as {setting('workdir')}.")
    workdir.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if not is_in_bucket(workdir):
            try:
                stack.enter_context(filelock.FileLock(os.fspath(workdir / ".lock"), blocking=False))
            except filelock.Timeout:
                raise InputError(
                    f"another process is using {workdir}. Wait for it, or choose another {setting('workdir')}."
                ) from None
        yield


def refuse_another_run(workdir: epath.Path, config: ConfigDict, data: dict[str, Any]) -> None:
    if not (workdir / DATA).exists():
        names = (WEIGHTS_FILE, LATEST_FILE, BEST_FILE, RESULTS, METRICS, PARAMETERS, ORIGIN, CHECKPOINTS)
        if taken := [name for name in names if (workdir / name).exists()]:
            raise InputError(
                f"{workdir} holds {', '.join(taken)} from another program. Choose another {setting('workdir')}."
            )
        if not (workdir / CONFIG).exists():
            return
    now = settings_of(as_record(config), data)
    stored_config = read_json(workdir / CONFIG)
    if (workdir / DATA).exists():
        # A field that is newer than the run does, at its paper's value, what was done without it.
        paper = recipes.with_network(recipes.dqpfp(), "CFDNet") if config.network == "CFDNet" else recipes.dqpfp()
        newer = {name: value for name, value in settings_of(as_record(paper), {}).items() if name in now}
        then = newer | settings_of(stored_config, read_json(workdir / DATA))
    else:
        then = settings_of(stored_config, data)
    free = {*recipes.INCIDENTAL, "data.allow_overlap", *lengthenings(stored_config, config)}
    if "epochs" in free and not config.data.train:  # Each epoch has scenes of its own.
        free.add("train set 1, count")
    if changes := [
        f"{name}: {then.get(name)} then, {now.get(name)} now"
        for name in _differences(then, now)
        if name.removeprefix("config.") not in free
        and not (name.startswith("test set") and None in (then.get(name), now.get(name)))
    ]:
        raise InputError(
            "\n  ".join([f"{workdir} holds a different run. Choose another {setting('workdir')}.", *changes])
        )


def lengthenings(stored: dict[str, Any], config: ConfigDict) -> dict[str, list[int]]:
    """The fields that now let the run train for longer, with their old and new values."""
    epochs, patience = stored.get("epochs", config.epochs), stored.get("validation", {}).get("patience", 0)
    longer = {"epochs": [epochs, config.epochs]} if config.epochs > epochs else {}
    if patience and not 0 < config.validation.patience <= patience:
        longer["validation.patience"] = [patience, config.validation.patience]
    return longer


def refuse_different_hosts(settings: list[dict[str, Any]]) -> None:
    """Takes each host's `settings_of`."""
    first = settings[0]
    for host, other in enumerate(settings):
        if changes := [
            f"{name}: {first.get(name)} on host 0, {other.get(name)} on host {host}"
            for name in _differences(first, other)
        ]:
            raise InputError("\n  ".join(["the hosts need the same config and data.", *changes]))


def record_run(workdir: epath.Path, config: dict[str, Any], data: dict[str, Any], origin: dict[str, Any]) -> None:
    """A change of schedule is on record before the config that has it."""
    records = {CONFIG: config, DATA: data, ORIGIN: origin}
    for name in reversed(records) if (workdir / DATA).exists() else records:
        write_json(workdir / name, records[name])


def finished_results(workdir: epath.Path) -> dict[str, Any] | None:
    is_finished = (workdir / RESULTS).exists() and (workdir / WEIGHTS_FILE).exists()
    return read_json(workdir / RESULTS) if is_finished else None


def settings_of(config: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """What tells one run from another, under the names that a refusal prints."""
    settings = {
        f"config.{name}": value for name, value in flatten_dict(config, sep=".").items() if name not in LOCATIONS
    }
    for split, described in data.items():
        for number, dataset in enumerate(described, start=1):
            label = dataset["name"] if split == "test" else number  # Test sets may come and go, but not change.
            settings |= {
                f"{split} set {label}, {key}": dataset.get(key) for key in ("name", "count", "near", "fingerprint")
            }
    return settings


def _differences(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    return [name for name in first | second if first.get(name) != second.get(name)]
