"""The flags that several commands share."""

import argparse
from pathlib import Path

from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import CHOICES, DepthOptions
from dqpfp_jax.runtime.paths import local_path


def add_network(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--network",
        "--backbone",
        metavar="MODULE:CLASS",
        action="append",
        help="the class of your own network or backbone, which is needed to load its weights; can be repeated",
    )


def add_depth_options(parser: argparse.ArgumentParser) -> None:
    """For commands that read datasets, whose masks can show the polarity."""
    add = parser.add_argument
    near = "low for distance, high for disparity, or by dataset as in SSD=low (default: detect it from the masks)"
    add("--near", default=DepthOptions.near, help=near)
    add("--zero", default=DepthOptions.zero, choices=CHOICES["zero"], help="whether a depth of 0 is a missing reading")
    add("--aspect", default=DepthOptions.aspect, choices=CHOICES["aspect"], help="stretch accepts other aspect ratios")


def path_argument(text: str) -> Path:
    """argparse would replace the reason for a refusal with "invalid value"."""
    try:
        return local_path(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
