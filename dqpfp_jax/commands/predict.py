"""`dqpfp predict`: a map for each picture and its depth, and on request a mask, a cut-out and an overlay."""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

from dqpfp_jax.data.decoding import decode
from dqpfp_jax.data.inputs import CHOICES, HOW_TO_CHOOSE_NEAR
from dqpfp_jax.data.pairing import Pair, pair_inputs, refuse
from dqpfp_jax.data.threads import map_in_threads
from dqpfp_jax.errors import InputError
from dqpfp_jax.predict import Predictor
from dqpfp_jax.predict.outputs import Outputs
from dqpfp_jax.predict.views import VIEWS
from dqpfp_jax.process import tune_process


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    args = _parse(parser, argv)
    unpaired: list[str] = []
    if not (pairs := pair_inputs(args.rgb, args.depth, report=unpaired.extend)):
        refuse(unpaired)
    outputs = Outputs(args.out, [view for view in VIEWS if getattr(args, view)], args.threshold)
    outputs.refuse_to_overwrite(pairs, given=[args.rgb, args.depth])

    tune_process()
    predictor = Predictor(args.weights, keep_trace=True)
    options = predictor.depth_options(args.near, args.zero, args.aspect)
    if predictor.weights.on_generated_scenes:
        print("These weights were trained on generated scenes only, not on real pictures.", file=sys.stderr)
    for problem in unpaired:
        print(f"error: {problem}", file=sys.stderr)
    for folder in outputs.folders:
        folder.mkdir(parents=True, exist_ok=True)

    def problem_with(pair: Pair) -> str | None:
        stem, rgb, depth = pair
        try:
            picture = decode(rgb, "picture")
            outputs.write(stem, picture, predictor.on_rasters(picture, decode(depth, "depth"), options))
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
    parser.add_argument("rgb", metavar="RGB", type=Path, help="a picture, or a folder of them")
    parser.add_argument("depth", metavar="DEPTH", type=Path, help="its depth map, or a folder with the same stems")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="gets <stem>.png for each picture")
    parser.add_argument("--masks", action="store_true", help="also write black-and-white masks to DIR/masks")
    parser.add_argument("--cutouts", action="store_true", help="also write transparent cut-outs to DIR/cutouts")
    parser.add_argument("--overlays", action="store_true", help="also write marked pictures to DIR/overlays")
    parser.add_argument("--threshold", metavar="P", type=float, default=0.5, help="where a mask begins (default: 0.5)")
    parser.add_argument("--weights", metavar="FILE", help="a weights file or run (default: the starter weights)")
    parser.add_argument(
        "--near", choices=("low", "high"), help=f"not needed by the starter weights. {HOW_TO_CHOOSE_NEAR}"
    )
    parser.add_argument("--zero", choices=CHOICES["zero"], default="auto", help="whether a depth of 0 is a hole")
    parser.add_argument("--aspect", choices=CHOICES["aspect"], default="match", help="stretch accepts any depth shape")
    args = parser.parse_args(argv)
    if not 0 < args.threshold < 1:
        parser.error(f"--threshold is a probability between 0 and 1, not {args.threshold:g}")
    return args
