"""`dqpfp parity`: compares JAX with the PyTorch twin, module by module."""

import argparse
import json
import sys

from dqpfp_jax.errors import InputError
from dqpfp_jax.settings import network_of, parse_config
from dqpfp_jax.training.checks import check_config
from dqpfp_jax.weights import load_weights

SMALL = ("--config.image_size=64", "--config.batch_size=3")  # float64 at a recipe's own size takes hours


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("--weights", metavar="FILE", help="a weights file or run (default: ImageNet and random ones)")
    parser.add_argument("--json", action="store_true", help="print every module's errors as one JSON object")
    parser.description = f"{parser.description}. Unless given, {' and '.join(SMALL)}."
    config, args = parse_config(parser, [*SMALL, *argv])
    check_config(config)

    # Imported here, where a missing PyTorch is reported like any other error.
    from dqpfp_jax.pytorch import parity, parity_report, specimens

    if args.weights:
        weights = load_weights(args.weights)
        network, variables = weights.network, weights.variables
        if (name := type(network).__name__) != config.network:
            raise InputError(f"{args.weights} holds a {name}, but --config={config.recipe} is for {config.network}")
    else:
        network = network_of(config)
        variables = specimens.lifelike_variables(network, config)

    size = config.image_size
    print(f"Comparing {config.network} on {config.batch_size} generated scenes of {size} x {size}.", file=sys.stderr)
    checks = [parity.compare_evaluation(network, variables, config)]
    checks += parity.compare_training(network, variables, config)
    report = {"network": config.network, "image_size": size, "batch_size": config.batch_size}
    print(json.dumps(parity_report.as_json(checks) | report) if args.json else parity_report.as_table(checks))
    return 1 if parity_report.first_divergence(checks) else 0
