"""The `dqpfp` command."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Sequence

from dqpfp_jax.errors import InputError

# A command's module is imported only when it runs, so that `dqpfp --help` and scoring never wait for JAX.
COMMANDS = {
    "train": "train a network, score it and write its weights",
    "predict": "write a saliency map for each picture and depth map",
    "evaluate": "score a folder of maps against a folder of masks",
    "report": "compare weights and maps on test sets, as tables, figures and a page",
    "check": "report what a dataset holds and whether it will train",
    "tfds": "prepare a copy of a dataset for tensorflow-datasets",
    "export": "write weights for another framework",
    "parity": "compare JAX with the PyTorch twin, module by module",
}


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
    try:
        return command.run(argparse.ArgumentParser(prog=f"dqpfp {name}", description=COMMANDS[name]), argv[1:])
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
