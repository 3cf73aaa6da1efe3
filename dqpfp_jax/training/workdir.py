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
from dqpfp_jax.files import write_json

CONFIG, DATA, WEIGHTS, RESULTS = "config.json", "data.json", "weights.safetensors", "results.json"
METRICS, CHECKPOINTS = "metrics.jsonl", "checkpoints"
# These change how a run is carried out and not what it learns, so they may change when it resumes.
INCIDENTAL = {"log_every", "checkpoint_seconds", "remat", "ops"}
# Data is known by its content, so it may move.
LOCATIONS = {"data.train", "data.test"}


def default_workdir(config: ConfigDict) -> str:
    """`runs/`, the recipe's name, and how the config differs from that recipe."""
    is_known = config.recipe in recipes.PAPERS | recipes.ABLATIONS
    defaults = recipes.fields(recipes.recipe(config.recipe if is_known else "dqpfp")) | {"recipe": config.recipe}
    changes = {
        name: str(value)
        for name, value in recipes.fields(config).items()
        if name not in INCIDENTAL and value != defaults.get(name)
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
        if "://" not in os.fspath(workdir):
            try:
                stack.enter_context(filelock.FileLock(os.fspath(workdir / ".lock"), blocking=False))
            except filelock.Timeout:
                raise InputError(
                    f"another process is using {workdir}. Wait for it, or choose another --workdir."
                ) from None
        yield


def refuse_another_run(workdir: epath.Path, config: ConfigDict, data: dict[str, Any]) -> None:
    if not (workdir / DATA).exists():
        if taken := [name for name in (WEIGHTS, RESULTS, METRICS, CHECKPOINTS) if (workdir / name).exists()]:
            raise InputError(f"{workdir} holds {', '.join(taken)} of something else. Choose another --workdir.")
        if not (workdir / CONFIG).exists():
            return
    stored_config = _read_json(workdir / CONFIG)
    stored_data = _read_json(workdir / DATA) if (workdir / DATA).exists() else data
    old, new = _identity(ConfigDict(stored_config), stored_data), _identity(config, data)
    if changes := [
        f"{name}: {old.get(name)} then, {new.get(name)} now" for name in old | new if old.get(name) != new.get(name)
    ]:
        raise InputError("\n  ".join([f"{workdir} holds a different run. Choose another --workdir.", *changes]))


def record_run(workdir: epath.Path, config: ConfigDict, data: dict[str, Any]) -> None:
    write_json(workdir / CONFIG, config.to_dict())
    write_json(workdir / DATA, data)


def _identity(config: ConfigDict, data: dict[str, Any]) -> dict[str, Any]:
    identity = {
        f"config.{name}": value for name, value in recipes.fields(config).items() if name not in INCIDENTAL | LOCATIONS
    }
    for split, described in data.items():
        for number, dataset in enumerate(described, start=1):
            identity |= {
                f"{split} set {number}, {key}": dataset.get(key) for key in ("name", "count", "near", "fingerprint")
            }
    return identity


def _read_json(file: epath.Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is not the record of a run. Choose another --workdir.") from error
