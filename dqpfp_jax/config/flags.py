"""From `--config=...` and its overrides to a checked config."""

import argparse
import ast
import runpy
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from dqpfp_jax import recipes
from dqpfp_jax.config.building import model_fields
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import NETWORKS, network_class
from dqpfp_jax.runtime.importing import brief_errors
from dqpfp_jax.runtime.paths import local_path

PREFIX = "--config."
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def load_config(spec: str) -> ConfigDict:
    """A recipe's name, or a Python file with `get_config`, whose argument may follow a colon."""
    path, is_file, argument = spec.rpartition(".py")
    if not is_file:
        return recipes.recipe(spec.removeprefix("ablations:"))
    file = local_path(f"{path}.py")
    if not file.is_file():
        raise InputError(f"the config file {file} does not exist")
    with brief_errors(f"cannot run {spec}"):
        get_config = runpy.run_path(str(file)).get("get_config")
        config = get_config and (get_config(argument.removeprefix(":")) if argument else get_config())
    if not isinstance(config, ConfigDict):
        raise InputError(f"{file} needs a get_config function that returns a config, such as recipes.dqpfp()")
    return config


def parse_config(parser: argparse.ArgumentParser, argv: Sequence[str]) -> tuple[ConfigDict, argparse.Namespace]:
    """Adds `--config` and a `--config.FIELD` for each of its fields to a command's flags, and parses them all."""
    first = argparse.ArgumentParser(prog=parser.prog, add_help=False, allow_abbrev=False)
    for each in (first, parser):
        each.add_argument(
            "--config", default="dqpfp", help="dqpfp, cfd, starter, large, an ablation's name, or FILE.py[:NAME]"
        )
    first.add_argument("--config.network", dest="network")
    known = first.parse_known_args(argv)[0]
    config = load_config(known.config)
    kind = network_class(known.network or config.get("network", "DQPFPNet"))
    if kind not in NETWORKS.values() and "model" in config:  # Its own fields become flags.
        recipes.with_network(config, kind, **model_fields(config, kind))
    for flag in argv:
        if flag.startswith(PREFIX):
            recipes.require_field(config, flag.removeprefix(PREFIX).partition("=")[0])

    defaults = recipes.fields(config)
    for name, default in defaults.items():
        parser.add_argument(PREFIX + name, default=default, help="default: %(default)r", **_flag_for(default))
    parser.usage = "%(prog)s --config=RECIPE [--config.FIELD=VALUE ...] [options]"
    parser.epilog = "The manual's page on training (docs/training.md) explains each field."
    args = parser.parse_args(argv)
    return recipes.override(config, {name: getattr(args, f"config.{name}") for name in defaults}), args


def _flag_for(default: Any) -> dict[str, Any]:
    if isinstance(default, bool):
        return {"type": boolean, "metavar": "BOOL", "nargs": "?", "const": True}
    if isinstance(default, int | float | str):
        return {"type": type(default), "metavar": type(default).__name__.upper()}
    return {"type": literal, "metavar": "VALUE"}


def literal(text: str) -> Any:
    """For a field whose default does not tell its type: `8,16` is a tuple, and what Python cannot read is text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def boolean(text: str) -> bool:
    if text.lower() not in BOOLEANS:
        raise ValueError(text)
    return BOOLEANS[text.lower()]
