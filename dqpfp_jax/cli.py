"""The `dqpfp` command."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Sequence
from functools import partial

from dqpfp_jax.errors import InputError, SettingValue, settings_spelt

# A command's module is imported only when it runs, so that `dqpfp --help` and scoring never wait for JAX.
COMMANDS = {
    "train": "train a network, score it and write its weights",
    "plan": "estimate a config's memory and kernels, on this machine or on other GPUs",
    "sweep": "train several configs over several seeds, and report them",
    "predict": "write maps, cut-outs and objects for pictures or a video",
    "evaluate": "score a folder of maps against a folder of masks",
    "report": "compare weights and maps on test sets, as tables, figures and a page",
    "check": "check a dataset for problems, and summarise what it holds",
    "tfds": "prepare a copy of a dataset for tensorflow-datasets",
    "export": "convert weights to ONNX or PyTorch, or back from PyTorch",
    "parity": "compare a network with its PyTorch version, layer by layer",
}
# A command that has no flag of its own for one of these gives training's.
DATA_SETTINGS = {"near", "zero", "aspect", "allow_overlap", "simulate_depth"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="dqpfp", description="RGB-D salient object detection.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(argv[:1]).command
    command = importlib.import_module(f"dqpfp_jax.commands.{name}")
    warnings.filterwarnings("ignore", r"Image size \(", module="PIL")  # Decoding has a size limit of its own.
    parser = argparse.ArgumentParser(prog=f"dqpfp {name}", description=COMMANDS[name])
    with settings_spelt(partial(_as_flag, parser)):
        try:
            return command.run(parser, argv[1:])
        except (InputError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130


def _as_flag(parser: argparse.ArgumentParser, name: str, value: SettingValue) -> str:
    keyword = name.removeprefix("config.data.")
    flag = "--" + keyword.replace("_", "-")
    if (keyword != name or keyword in DATA_SETTINGS) and flag not in parser.format_usage():
        flag = f"--config.data.{keyword}"
    elif keyword.startswith("config."):
        flag = f"--{keyword}"
    if value is None or value is True:
        return flag
    return f"{flag}={value}" if flag.startswith("--config.") else f"{flag} {value}"
