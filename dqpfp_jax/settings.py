"""From `--config=...` and its overrides to a checked config."""

import argparse
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from dqpfp_jax import recipes
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import NETWORKS, Network

PREFIX = "--config."
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def load_config(spec: str) -> ConfigDict:
    """A recipe's name, or a Python file with `get_config`, whose argument may follow a colon."""
    path, is_file, argument = spec.rpartition(".py")
    if not is_file:
        return recipes.recipe(spec.removeprefix("ablations:"))
    file = Path(f"{path}.py").expanduser()
    if not file.is_file():
        raise InputError(f"the config file {file} does not exist")
    if not (get_config := runpy.run_path(str(file)).get("get_config")):
        raise InputError(f"{file} has no get_config function")
    try:
        return get_config(argument.removeprefix(":")) if argument else get_config()
    except (AttributeError, KeyError, TypeError) as error:  # how a ConfigDict refuses a field or its type
        raise InputError(f"{spec}: {error}") from error


def parse_config(parser: argparse.ArgumentParser, argv: Sequence[str]) -> tuple[ConfigDict, argparse.Namespace]:
    """Adds `--config` and a `--config.FIELD` for each of its fields to a command's flags, and parses them all."""
    first = argparse.ArgumentParser(prog=parser.prog, add_help=False, allow_abbrev=False)
    for each in (first, parser):
        each.add_argument(
            "--config", default="dqpfp", help="dqpfp, cfd, starter, an ablation's name, or FILE.py[:NAME]"
        )
    config = load_config(first.parse_known_args(argv)[0].config)
    for flag in argv:
        if flag.startswith(PREFIX):
            recipes.require_field(config, flag.removeprefix(PREFIX).partition("=")[0])

    defaults = recipes.fields(config)
    for name, default in defaults.items():
        kind: dict[str, Any] = {"type": type(default), "metavar": type(default).__name__.upper()}
        if isinstance(default, bool):
            kind |= {"type": boolean, "nargs": "?", "const": True}
        parser.add_argument(PREFIX + name, default=default, help="default: %(default)r", **kind)
    parser.usage = "%(prog)s --config=RECIPE [--config.FIELD=VALUE ...] [options]"
    args = parser.parse_args(argv)
    return recipes.override(config, {name: getattr(args, f"config.{name}") for name in defaults}), args


def boolean(text: str) -> bool:
    if text.lower() not in BOOLEANS:
        raise ValueError(text)
    return BOOLEANS[text.lower()]


def network_of(config: ConfigDict) -> Network:
    return NETWORKS[config.network](**config.model)
