"""From configs and seeds to checked runs, each with its name, work directory and command."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from ml_collections import ConfigDict

from dqpfp_jax.config.building import as_record
from dqpfp_jax.config.checks import check_code, check_config
from dqpfp_jax.config.flags import parse_config
from dqpfp_jax.datasets.loading import find_splits
from dqpfp_jax.errors import InputError
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.sweep.processes import Job

DQPFP = (sys.executable, "-m", "dqpfp_jax")


class NamedConfig(NamedTuple):
    name: str
    spec: str  # as `--config` takes it
    overrides: Sequence[str]
    config: ConfigDict


class Run(NamedTuple):
    name: str  # its config's
    seed: int
    workdir: Path
    command: Sequence[str]

    @property
    def job(self) -> Job:
        return Job(f"{self.name}, seed {self.seed}", self.command, self.workdir / "train.log")


def check_configs(specs: Sequence[str], overrides: Sequence[str]) -> list[NamedConfig]:
    configs: list[NamedConfig] = []
    for spec in specs:
        try:
            config = parse_config(_RaisingParser(add_help=False), [f"--config={spec}", *overrides])[0]
            check_config(config)
            with formulation(config.ops):
                check_code(config)
        except InputError as error:
            raise InputError(f"{spec}: {error}") from error
        name = _name_of(spec)
        for other in configs:
            if other.name.lower() == name.lower():
                raise InputError(f"{other.spec} and {spec} would both be called {name}. Leave one out, or rename it.")
            if _settings(other) == _settings(NamedConfig(name, spec, overrides, config)):
                raise InputError(f"{other.spec} and {spec} are the same config once the overrides are applied.")
        configs.append(NamedConfig(name, spec, overrides, config))
    return configs


def require_datasets(configs: Sequence[NamedConfig]) -> None:
    """Only finds their files. The first run decodes them."""
    specs = (named.config.data.get(field) for named in configs for field in ("train", "validation", "test"))
    for spec in dict.fromkeys(filter(None, specs)):
        find_splits(spec, need_depth=False)


def plan_runs(configs: Sequence[NamedConfig], seeds: Sequence[int], out: Path) -> list[Run]:
    """Seeds go outermost, so that a sweep that is half done has every config."""
    runs = []
    for seed in seeds:
        for name, spec, overrides, _ in configs:
            workdir = out / f"{name}-seed{seed}"
            flags = [f"--config={spec}", *overrides, f"--config.seed={seed}", f"--workdir={workdir}", "--hosts=1"]
            runs.append(Run(name, seed, workdir, [*DQPFP, "train", *flags]))
    return runs


def _name_of(spec: str) -> str:
    path, is_file, argument = spec.rpartition(".py")
    name = (argument.removeprefix(":") or Path(path).name) if is_file else spec.removeprefix("ablations:")
    return re.sub(r"[^\w.+-]+", "_", name).lstrip(".-") or "config"


def _settings(named: NamedConfig) -> object:
    """A record knows a user's code only by name, and two files may give different code the same name."""
    record = as_record(named.config) | {"recipe": "", "seed": 0}
    return record, named.spec if ".py" in named.spec else ""


class _RaisingParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)
