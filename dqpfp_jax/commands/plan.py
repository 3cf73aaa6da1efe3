"""`dqpfp plan`: what a config needs, before a job is queued."""

import argparse
import dataclasses
import json
import sys

import jax

from dqpfp_jax.config.checks import check_config
from dqpfp_jax.config.flags import parse_config
from dqpfp_jax.plan import plan
from dqpfp_jax.plan.gpus import GPUS
from dqpfp_jax.process import tune_process


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("--gpu", type=str.lower, choices=GPUS, help="plan for this GPU, even if you do not have it")
    parser.add_argument("--devices", type=int, metavar="N", help="default: all of this machine's, or one with --gpu")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    config, args = parse_config(parser, argv)
    check_config(config)
    tune_process(save_memory=config.remat, keep_compiled=False)
    if args.gpu:  # Any accelerator that is here may be busy with other work.
        jax.config.update("jax_platforms", "cpu")
    print("Compiling the step, which can take a few minutes.", file=sys.stderr)
    needs = plan(config, gpu=args.gpu, devices=args.devices)
    print(json.dumps(dataclasses.asdict(needs)) if args.json else needs)
    return 0
