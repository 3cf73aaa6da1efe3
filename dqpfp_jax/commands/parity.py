"""`dqpfp parity`: compares JAX with the PyTorch twin, module by module."""

import argparse
import importlib
import json
import sys

from dqpfp_jax.commands.arguments import add_network
from dqpfp_jax.config.checks import check_config
from dqpfp_jax.config.flags import parse_config
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import NETWORKS, network_class
from dqpfp_jax.weights import load_weights

SMALL = ("--config.image_size=64", "--config.batch_size=3")  # float64 at a recipe's own size takes hours


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    first = argparse.ArgumentParser(prog=parser.prog, add_help=False)
    for each in (first, parser):
        each.add_argument(
            "--weights", metavar="FILE", help="a weights file or run (default: pretrained and random ones)"
        )
        add_network(each)
    parser.add_argument("--twin", metavar="MODULE:CLASS", help="your own PyTorch version of the whole network")
    parser.add_argument("--twin-loss", metavar="MODULE:FUNCTION", help="your own loss, in PyTorch")
    parser.add_argument("--twin-side-loss", metavar="MODULE:FUNCTION", help="your own side loss in PyTorch")
    parser.add_argument("--json", action="store_true", help="print every module's errors as one JSON object")
    parser.description = f"{parser.description}. Unless given, {' and '.join(SMALL)}."
    known = first.parse_known_args(argv)[0]
    weights = load_weights(known.weights, network=known.network) if known.weights else None
    is_own = weights and type(weights.network) not in NETWORKS.values()
    defaults = list(SMALL)
    if weights and is_own:  # A position embedding fits one size alone.
        defaults.append(f"--config.image_size={weights.image_size}")
    if known.network and (is_own or not weights):
        kinds = [given for given in known.network if not weights or network_class(given) is type(weights.network)]
        defaults.append(f"--config.network={kinds[0]}")
    config, args = parse_config(parser, [*defaults, *argv])
    check_config(config)
    name = network_class(config.network).__name__
    if weights and (held := type(weights.network).__name__) != name:
        raise InputError(f"{args.weights} holds a {held}, but --config={config.recipe} is for {name}")

    importlib.import_module("dqpfp_jax.pytorch")  # here, where a missing PyTorch is reported like any other error
    from dqpfp_jax.parity import compare

    size = config.image_size
    print(f"Comparing {name} on {config.batch_size} generated scenes of {size} x {size}.", file=sys.stderr)
    comparison = compare(config, weights, twin=args.twin, twin_loss=args.twin_loss, twin_side_loss=args.twin_side_loss)
    report = {"network": name, "image_size": size, "batch_size": config.batch_size}
    print(json.dumps(comparison.as_json() | report) if args.json else comparison)
    return 0 if comparison.ok else 1
