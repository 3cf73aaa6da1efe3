"""`dqpfp train` and `train.py`."""

import argparse
import sys

from dqpfp_jax.process import tune_process
from dqpfp_jax.settings import parse_config


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("--workdir", metavar="DIR", help="default: runs/, then the recipe's name and the overrides")
    hosts = parser.add_argument_group("several hosts (SLURM and TPU pods need none of these)")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="the address of the host of rank 0")
    hosts.add_argument("--hosts", type=int, metavar="N", help="how many processes take part")
    hosts.add_argument("--rank", type=int, metavar="N", help="this one's number, from 0")
    config, args = parse_config(parser, argv)
    tune_process()

    from dqpfp_jax.training.devices import join_hosts  # Orbax and its kin take seconds that `--help` need not wait
    from dqpfp_jax.training.loop import Interrupted
    from dqpfp_jax.training.run import train

    join_hosts(args.coordinator, args.hosts, args.rank)
    try:
        train(config, args.workdir)
    except Interrupted as interruption:
        print(interruption, file=sys.stderr)
        return 128 + interruption.signal
    return 0
