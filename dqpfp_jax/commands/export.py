"""`dqpfp export`: writes weights for PyTorch, or brings PyTorch's back."""

import argparse


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("--weights", required=True, metavar="FILE", help="a weights file or run; to jax, a state dict")
    parser.add_argument("--to", required=True, choices=("pytorch", "jax"))
    parser.add_argument("--out", required=True, metavar="FILE")
    unrecorded = parser.add_argument_group("with --to jax, what a state dict does not record")
    unrecorded.add_argument("--config", metavar="RECIPE", help="dqpfp (the default), cfd, an ablation, or FILE.py")
    unrecorded.add_argument("--config.image_size", dest="size", type=int, metavar="INT", help="default: the recipe's")
    args = parser.parse_args(argv)
    if args.to == "pytorch" and (args.config or args.size):
        parser.error("--config goes with --to jax: a weights file records its own network")

    # Imported here, where a missing PyTorch is reported like any other error.
    from dqpfp_jax import export
    from dqpfp_jax.pytorch.convert import twin_arguments
    from dqpfp_jax.settings import load_config, network_of
    from dqpfp_jax.training.checks import check_config

    if args.to == "pytorch":
        weights = export.to_pytorch(args.weights, args.out)
    else:
        config = load_config(args.config or "dqpfp")
        config.image_size = config.image_size if args.size is None else args.size
        check_config(config)
        weights = export.from_pytorch(args.weights, args.out, network_of(config), config.image_size)
    package = "dqpfp_jax.pytorch" if args.to == "pytorch" else "dqpfp_jax"
    arguments = ", ".join(f"{name}={value!r}" for name, value in twin_arguments(weights.network).items())
    network, size = f"{package}.{type(weights.network).__name__}({arguments})", weights.image_size
    print(f"Wrote {args.out}, for {network} at {size} x {size}.")
    if weights.on_generated_scenes:
        print("These weights were trained on generated scenes.")
    return 0
