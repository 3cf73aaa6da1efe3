"""`dqpfp predict`: a map for each picture and its depth."""

import argparse
import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin
from tqdm import tqdm

from dqpfp_jax.data.inputs import CHOICES, HOW_TO_CHOOSE_NEAR
from dqpfp_jax.data.pairing import pair_inputs
from dqpfp_jax.errors import InputError
from dqpfp_jax.files import write_atomically
from dqpfp_jax.predict import Predictor, to_grey_levels
from dqpfp_jax.process import tune_process

SOFTWARE = "dqpfp-jax"


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("rgb", metavar="RGB", type=Path, help="a picture, or a folder of them")
    parser.add_argument("depth", metavar="DEPTH", type=Path, help="its depth map, or a folder with the same stems")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="gets <stem>.png for each picture")
    parser.add_argument("--weights", metavar="FILE", help="a run's weights.safetensors, or its directory")
    parser.add_argument("--near", choices=("low", "high"), help=HOW_TO_CHOOSE_NEAR)
    parser.add_argument("--zero", choices=CHOICES["zero"], default="auto", help="whether a depth of 0 is a hole")
    parser.add_argument("--aspect", choices=CHOICES["aspect"], default="match", help="stretch accepts any depth shape")
    args = parser.parse_args(argv)
    pairs = pair_inputs(args.rgb, args.depth)
    if args.out.is_file() or (args.out.suffix.lower() == ".png" and not args.out.exists()):
        raise InputError(f"--out is the folder that gets <stem>.png, so it cannot be the file {args.out}")
    _refuse_to_overwrite(pairs, args.out)
    if not args.near:
        raise InputError(f"say which way the depth runs: --near low or --near high. {HOW_TO_CHOOSE_NEAR}")

    tune_process()
    predictor = Predictor(args.weights)
    if predictor.weights.on_generated_scenes:
        print("These weights were trained on generated scenes only, not on real pictures.", file=sys.stderr)

    args.out.mkdir(parents=True, exist_ok=True)
    failures = 0
    for stem, rgb, depth in tqdm(pairs, unit="picture", disable=None if len(pairs) > 1 else True):
        try:
            probabilities = predictor(rgb, depth, args.near, zero=args.zero, aspect=args.aspect)
        except InputError as error:
            tqdm.write(f"error: {error}", file=sys.stderr)
            failures += 1
        else:
            write_atomically(args.out / f"{stem}.png", _signed_png(to_grey_levels(probabilities)))
    print(f"Wrote {len(pairs) - failures} of {len(pairs)} maps to {args.out}")
    return 1 if failures else 0


def _signed_png(grey: np.ndarray) -> bytes:
    signature, content = PngImagePlugin.PngInfo(), io.BytesIO()
    signature.add_text("Software", SOFTWARE)
    Image.fromarray(grey).save(content, "PNG", pnginfo=signature, compress_level=1)
    return content.getvalue()


def _refuse_to_overwrite(pairs: list[tuple[str, Path, Path]], out: Path) -> None:
    """Only a map of our own is ever replaced: inputs, masks and other methods' maps go by the same names."""
    for stem, _, _ in pairs:
        if (target := out / f"{stem}.png").exists():
            with target.open("rb") as file:
                if f"tEXtSoftware\0{SOFTWARE}".encode() not in file.read(128):
                    raise InputError(f"{target} exists, and is not a map that dqpfp wrote. Choose another --out.")
