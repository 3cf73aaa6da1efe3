"""`dqpfp predict`: a map for each picture and its depth, and on request a mask, a cut-out and an overlay."""

import argparse
import sys
from functools import partial

from tqdm import tqdm

from dqpfp_jax.commands.arguments import add_network, path_argument
from dqpfp_jax.datasets.finding.pairing import Pair, pair_inputs
from dqpfp_jax.errors import InputError, refuse
from dqpfp_jax.io.decoding import decode
from dqpfp_jax.io.inputs import CHOICES, HOW_TO_CHOOSE_NEAR
from dqpfp_jax.predict import Predictor
from dqpfp_jax.predict.outputs import Outputs
from dqpfp_jax.predict.views import VIEWS
from dqpfp_jax.process import tune_process
from dqpfp_jax.runtime.files import digest_of
from dqpfp_jax.runtime.guard import Guard
from dqpfp_jax.runtime.seals import Seal
from dqpfp_jax.runtime.threads import map_in_threads


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    args = _parse(parser, argv)
    unpaired: list[str] = []
    if not (
        pairs := pair_inputs(args.rgb, args.depth, report=unpaired.extend, explain=partial(print, file=sys.stderr))
    ):
        refuse(unpaired)

    tune_process()
    predictor = Predictor(args.weights, network=args.network, keep_trace=True)
    options = predictor.depth_options(args.near, args.zero, args.aspect)
    guard = Guard([args.rgb, args.depth, *(file for _, *files in pairs for file in files)], overwrite=args.overwrite)
    seal = Seal("predict", weights=predictor.weights.digest, settings=digest_of(repr(options)))
    outputs = Outputs(args.out, [view for view in VIEWS if getattr(args, view)], args.threshold, guard, seal)
    outputs.refuse_ground_truth(args.rgb, pairs)
    for pair in pairs:
        outputs.check(pair)
    if predictor.weights.on_generated_scenes:
        print("These weights were trained on generated scenes only, not on real pictures.", file=sys.stderr)
    if predictor.weights.progress:
        print(f"Using {predictor.weights.progress}.", file=sys.stderr)
    for problem in unpaired:
        print(f"error: {problem}", file=sys.stderr)

    def problem_with(pair: Pair) -> str | None:
        _, rgb, depth = pair
        try:
            picture = decode(rgb, "picture")
            outputs.write(pair, picture, predictor.on_rasters(picture, decode(depth, "depth"), options))
        except InputError as error:
            return str(error)
        return None

    written = len(pairs)
    outcomes = map_in_threads(problem_with, pairs)
    for problem in filter(None, tqdm(outcomes, total=written, unit="picture", disable=None if written > 1 else True)):
        tqdm.write(f"error: {problem}", file=sys.stderr)
        written -= 1
    views = "".join(f", {folder.name} to {folder}" for folder in outputs.folders[1:])
    remark = ", and left files unpaired" if unpaired else ""
    print(f"Wrote {written} of {len(pairs)} maps to {args.out}{views}{remark}")
    return 1 if unpaired or written < len(pairs) else 0


def _parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    parser.add_argument("rgb", metavar="RGB", type=path_argument, help="a picture, or a folder of them")
    parser.add_argument("depth", metavar="DEPTH", type=path_argument, help="its depth map, or a folder of them")
    parser.add_argument(
        "--out", metavar="DIR", type=path_argument, required=True, help="gets <stem>.png for each picture"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace edited files and other inputs' results too")
    parser.add_argument("--masks", action="store_true", help="also write black-and-white masks to DIR/masks")
    parser.add_argument("--cutouts", action="store_true", help="also write transparent cut-outs to DIR/cutouts")
    parser.add_argument("--overlays", action="store_true", help="also write marked pictures to DIR/overlays")
    parser.add_argument("--threshold", metavar="P", type=float, default=0.5, help="where a mask begins (default: 0.5)")
    parser.add_argument("--weights", metavar="FILE", help="a weights file or run (default: the starter weights)")
    add_network(parser)
    parser.add_argument(
        "--near", choices=("low", "high"), help=f"not needed by the starter weights. {HOW_TO_CHOOSE_NEAR}"
    )
    parser.add_argument("--zero", choices=CHOICES["zero"], default="auto", help="whether a depth of 0 is a hole")
    parser.add_argument("--aspect", choices=CHOICES["aspect"], default="match", help="stretch accepts any depth shape")
    args = parser.parse_args(argv)
    if not 0 < args.threshold < 1:
        parser.error(f"--threshold is a probability between 0 and 1, not {args.threshold:g}")
    return args
