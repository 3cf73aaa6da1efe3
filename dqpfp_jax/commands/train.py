"""`dqpfp train` and `train.py`."""

import argparse
import sys

from dqpfp_jax.process import tune_process
from dqpfp_jax.settings import parse_config


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("--workdir", metavar="DIR", help="default: runs/, then the recipe's name and the overrides")
    config, args = parse_config(parser, argv)
    tune_process(save_memory=config.remat)

    # Orbax takes seconds to import, which `--help` and a mistyped flag need not wait for.
    from dqpfp_jax.training.loop import Interrupted
    from dqpfp_jax.training.run import run_training

    try:
        run_training(config, args.workdir)
    except Interrupted as interruption:
        print(interruption, file=sys.stderr)
        return 128 + interruption.signal
    return 0
