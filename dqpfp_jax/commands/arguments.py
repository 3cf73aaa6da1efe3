"""The flags that several commands share."""

import argparse
from pathlib import Path

from dqpfp_jax.errors import InputError
from dqpfp_jax.runtime.paths import local_path


def add_network(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--network",
        "--backbone",
        metavar="MODULE:CLASS",
        action="append",
        help="your own network or backbone, which its weights need to open; may be repeated",
    )


def path_argument(text: str) -> Path:
    """argparse would replace the reason for a refusal with "invalid value"."""
    try:
        return local_path(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
