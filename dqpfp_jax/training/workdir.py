"""A run's directory: its default name, and the rule that it only ever holds one run."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import filelock
from etils import epath
from ml_collections import ConfigDict

from dqpfp_jax import recipes
from dqpfp_jax.errors import InputError
from dqpfp_jax.files import is_in_bucket, write_json
from dqpfp_jax.weights import WEIGHTS_FILE

CONFIG, DATA, RESULTS, PARAMETERS = "config.json", "data.json", "results.json", "parameters.txt"
METRICS, CHECKPOINTS, TENSORBOARD = "metrics.jsonl", "checkpoints", "tensorboard"
# Data is known by its content, so it may move.
LOCATIONS = {"data.train", "data.test"}


def default_workdir(config: ConfigDict) -> str:
    """`runs/`, the recipe's name, and how the config differs from that recipe."""
    is_known = config.recipe in recipes.NAMES
    defaults = recipes.fields(recipes.recipe(config.recipe if is_known else "dqpfp")) | {"recipe": config.recipe}
    changes = {
        name: str(value)
        for name, value in recipes.fields(config).items()
        if name not in recipes.INCIDENTAL and value != defaults.get(name)
    }
    exact = "".join(f"-{name.rpartition('.')[2]}={value}" for name, value in changes.items())
    short = "".join(f"-{name.rpartition('.')[2]}={PurePath(value).name}" for name, value in changes.items())
    short = re.sub(r"[^\w.=-]", "_", short, flags=re.ASCII)[:100]
    return f"runs/{config.recipe}{short}" + f"-{hashlib.sha256(exact.encode()).hexdigest()[:6]}" * (short != exact)


@contextlib.contextmanager
def locked(workdir: epath.Path) -> Iterator[None]:
    """The system drops the lock when its process dies, so a killed run leaves none. A bucket has no locks."""
    if workdir.exists() and not workdir.is_dir():
        raise InputError(f"{workdir} is a file. Give a folder as --workdir.")
    workdir.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if not is_in_bucket(workdir):
            try:
                stack.enter_context(filelock.FileLock(os.fspath(workdir / ".lock"), blocking=False))
            except filelock.Timeout:
                raise InputError(
                    f"another process is using {workdir}. Wait for it, or choose another --workdir."
                ) from None
        yield


def refuse_another_run(workdir: epath.Path, config: ConfigDict, data: dict[str, Any]) -> None:
    if not (workdir / DATA).exists():
        if taken := [name for name in (WEIGHTS_FILE, RESULTS, METRICS, CHECKPOINTS) if (workdir / name).exists()]:
            raise InputError(f"{workdir} holds {', '.join(taken)} of something else. Choose another --workdir.")
        if not (workdir / CONFIG).exists():
            return
    now = settings_of(config, data)
    stored_config = ConfigDict(_read_json(workdir / CONFIG))
    if (workdir / DATA).exists():
        # A field that is newer than the run does, at the first recipe's value, what was done without it.
        newer = {name: value for name, value in settings_of(recipes.dqpfp(), {}).items() if name in now}
        then = newer | settings_of(stored_config, _read_json(workdir / DATA))
    else:
        then = settings_of(stored_config, data)
    if changes := [
        f"{name}: {then.get(name)} then, {now.get(name)} now"
        for name in _differences(then, now)
        if name.removeprefix("config.") not in recipes.INCIDENTAL
    ]:
        raise InputError("\n  ".join([f"{workdir} holds a different run. Choose another --workdir.", *changes]))


def refuse_different_hosts(settings: list[dict[str, Any]]) -> None:
    """Takes each host's `settings_of`."""
    first = settings[0]
    for host, other in enumerate(settings):
        if changes := [
            f"{name}: {first.get(name)} on host 0, {other.get(name)} on host {host}"
            for name in _differences(first, other)
        ]:
            raise InputError("\n  ".join(["the hosts need the same config and data.", *changes]))


def record_run(workdir: epath.Path, config: ConfigDict, data: dict[str, Any]) -> None:
    write_json(workdir / CONFIG, config.to_dict())
    write_json(workdir / DATA, data)


def finished_results(workdir: epath.Path) -> dict[str, Any] | None:
    is_finished = (workdir / RESULTS).exists() and (workdir / WEIGHTS_FILE).exists()
    return _read_json(workdir / RESULTS) if is_finished else None


def settings_of(config: ConfigDict, data: dict[str, Any]) -> dict[str, Any]:
    """What tells one run from another, under the names that a refusal prints."""
    settings = {f"config.{name}": value for name, value in recipes.fields(config).items() if name not in LOCATIONS}
    for split, described in data.items():
        for number, dataset in enumerate(described, start=1):
            settings |= {
                f"{split} set {number}, {key}": dataset.get(key) for key in ("name", "count", "near", "fingerprint")
            }
    return settings


def _differences(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    return [name for name in first | second if first.get(name) != second.get(name)]


def _read_json(file: epath.Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is not the record of a run. Choose another --workdir.") from error
