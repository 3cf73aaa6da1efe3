"""`dqpfp export`: writes weights for ONNX Runtime or PyTorch, brings PyTorch's back, or halves a weights file."""

import argparse

from dqpfp_jax.commands.arguments import add_network
from dqpfp_jax.config.building import network_of
from dqpfp_jax.config.checks import check_config
from dqpfp_jax.config.flags import load_config
from dqpfp_jax.errors import InputError
from dqpfp_jax.export import FORMATS, from_pytorch
from dqpfp_jax.models.networks import LARGEST_IMAGE_SIZE, Network, architecture, classes_in, default_fields
from dqpfp_jax.weights import STARTER, Weights
from dqpfp_jax.weights.file import describe, holds_weights


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument(
        "--weights",
        metavar="FILE",
        default=STARTER,
        help="starter (the default), large, a weights file or a run; with --to jax, also a state dict",
    )
    parser.add_argument("--to", required=True, choices=FORMATS, help="the format to write")
    parser.add_argument("--out", required=True, metavar="FILE", help="the file to write")
    add_network(parser)
    parser.add_argument("--twin", metavar="MODULE:CLASS", help="your own PyTorch version of the whole network")
    parser.add_argument("--float16", action="store_true", help="with --to jax: halve the file's size")
    parser.add_argument("--int8", action="store_true", help="with --to onnx: quantise to 8-bit integers")
    parser.add_argument(
        "--calibration",
        nargs="+",
        default=[],
        metavar="PATH",
        help="with --int8: typical pictures, and optionally their depth",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")
    unrecorded = parser.add_argument_group("for a state dict that dqpfp export did not write")
    unrecorded.add_argument("--config", metavar="RECIPE", help="dqpfp (the default), cfd, an ablation, or FILE.py")
    unrecorded.add_argument("--config.image_size", dest="size", type=int, metavar="INT", help="default: the recipe's")
    args = parser.parse_args(argv)
    target, is_state_dict = FORMATS[args.to], args.to == "jax" and not holds_weights(args.weights)
    options = {option: getattr(args, option) for option in target.options}
    if is_state_dict:
        weights = _from_state_dict(args)
    else:
        _refuse_misplaced_flags(parser, args)
        weights = target.write(args.weights, args.out, network=args.network, overwrite=args.overwrite, **options)

    package = "" if classes_in(weights.network) else target.package
    loader = args.twin if args.twin and args.to == "pytorch" else package + _constructor(weights.network)
    print(f"Wrote {args.out}, for {loader} at {weights.image_size} x {weights.image_size}.")
    if weights.progress:
        print(f"That is {weights.progress}.")
    if target.assurance:
        print(target.assurance(**options))
    if weights.on_generated_scenes:
        print("These weights were trained on generated scenes.")
    print(*describe(weights)["terms"], sep="\n")
    return 0


def _refuse_misplaced_flags(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if args.config or args.size is not None:
        parser.error("--config is only for a state dict with --to jax. A weights file records its network")
    for option in sorted({option for each in FORMATS.values() for option in each.options}):
        if getattr(args, option) and option not in FORMATS[args.to].options:
            takers = " or ".join(name for name, each in FORMATS.items() if option in each.options)
            parser.error(f"--{option} works only with --to {takers}")


def _from_state_dict(args: argparse.Namespace) -> Weights:
    config = load_config(args.config or "dqpfp")
    config.image_size = config.image_size if args.size is None else args.size
    if args.network and not args.config:  # The file may record the fields, so only the size can be checked.
        if args.size is not None and not 8 <= args.size <= LARGEST_IMAGE_SIZE:
            raise InputError(f"--config.image_size must be from 8 to {LARGEST_IMAGE_SIZE}, not {args.size}")
    else:
        if args.network and not classes_in(network_of(config)):
            config.network = args.network[0]
        check_config(config)
    network, size = (network_of(config), config.image_size) if args.config else (args.network, args.size)
    return from_pytorch(
        args.weights, args.out, network, size, twin=args.twin, float16=args.float16, overwrite=args.overwrite
    )


def _constructor(network: Network) -> str:
    defaults = default_fields(type(network))
    changes = {name: value for name, value in architecture(network).items() if value != defaults[name]}
    shown = (f"{name}={getattr(value, '__name__', None) or repr(value)}" for name, value in changes.items())
    return f"{type(network).__name__}({', '.join(shown)})"
