"""`dqpfp export`: writes weights for ONNX Runtime or PyTorch, brings PyTorch's back, or halves a weights file."""

import argparse

from dqpfp_jax import export
from dqpfp_jax.models.networks import architecture
from dqpfp_jax.settings import load_config, network_of
from dqpfp_jax.weights import STARTER, Weights
from dqpfp_jax.weights.file import holds_weights


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument(
        "--weights",
        metavar="FILE",
        default=STARTER,
        help="a weights file or run (default: the starter weights); with --to jax, also a state dict",
    )
    parser.add_argument("--to", required=True, choices=("onnx", "pytorch", "jax"))
    parser.add_argument("--out", required=True, metavar="FILE")
    parser.add_argument("--float16", action="store_true", help="with --to jax: halve the file's size")
    unrecorded = parser.add_argument_group("what a state dict does not record")
    unrecorded.add_argument("--config", metavar="RECIPE", help="dqpfp (the default), cfd, an ablation, or FILE.py")
    unrecorded.add_argument("--config.image_size", dest="size", type=int, metavar="INT", help="default: the recipe's")
    args = parser.parse_args(argv)
    is_state_dict = args.to == "jax" and not holds_weights(args.weights)
    if not is_state_dict and (args.config or args.size is not None):
        parser.error("--config goes with a state dict and --to jax: a weights file records its own network")
    if args.float16 and args.to != "jax":
        parser.error("--float16 goes with --to jax")

    if is_state_dict:
        weights = _from_state_dict(args)
    elif args.to == "jax":
        weights = export.to_jax(args.weights, args.out, float16=args.float16)
    else:
        weights = (export.to_onnx if args.to == "onnx" else export.to_pytorch)(args.weights, args.out)
    package = {"jax": "dqpfp_jax.", "pytorch": "dqpfp_jax.pytorch.", "onnx": ""}[args.to]
    print(f"Wrote {args.out}, for {package}{_constructor(weights)} at {weights.image_size} x {weights.image_size}.")
    if args.to == "onnx":
        print(f"ONNX Runtime gave JAX's maps within {export.ONNX_TOLERANCE:g}.")
    if weights.on_generated_scenes:
        print("These weights were trained on generated scenes.")
    return 0


def _from_state_dict(args: argparse.Namespace) -> Weights:
    from dqpfp_jax.training.checks import check_config

    config = load_config(args.config or "dqpfp")
    config.image_size = config.image_size if args.size is None else args.size
    check_config(config)
    return export.from_pytorch(args.weights, args.out, network_of(config), config.image_size, float16=args.float16)


def _constructor(weights: Weights) -> str:
    kind = type(weights.network)
    changes = (item for item in architecture(weights.network).items() if item not in architecture(kind()).items())
    return f"{kind.__name__}({', '.join(f'{name}={value!r}' for name, value in changes)})"
