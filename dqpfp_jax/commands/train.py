"""`dqpfp train` and `train.py`."""

import argparse
import sys

from dqpfp_jax.config.checks import check_config
from dqpfp_jax.config.flags import parse_config
from dqpfp_jax.process import keep_compiled_programs, tune_process


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("--workdir", metavar="DIR", help="the folder for the results (default: one in runs/)")
    several = parser.add_argument_group("several hosts", "SLURM and TPU pods need none of these.")
    several.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where the host of rank 0 listens")
    several.add_argument("--hosts", type=int, metavar="N", help="the number of processes in the run; 1 trains alone")
    several.add_argument("--rank", type=int, metavar="R", help="this process's number, counting from 0")
    config, args = parse_config(parser, argv)
    check_config(config)
    tune_process(save_memory=config.remat, keep_compiled=False, preallocate=True)

    # Orbax takes seconds to import, which `--help` and a mistyped flag need not wait for.
    from dqpfp_jax.training.distributed.interrupts import Interrupted
    from dqpfp_jax.training.joining import join_hosts
    from dqpfp_jax.training.run import run_training

    join_hosts(args.coordinator, args.hosts, args.rank)
    keep_compiled_programs()
    try:
        run_training(config, args.workdir)
    except Interrupted as interruption:
        print(interruption, file=sys.stderr)
        return 128 + interruption.signal
    return 0
