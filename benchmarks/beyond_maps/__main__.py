"""`python -m benchmarks.beyond_maps`: prints the figures of docs/cutouts.md, for each kind of data that it is given."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.arguments import positive
from benchmarks.beyond_maps import distances, edges, photo, steadiness
from dqpfp_jax.predict import Predictor
from dqpfp_jax.process import tune_process


def figures(args: argparse.Namespace) -> Iterator[dict[str, str]]:
    predictor = Predictor(args.weights, keep_trace=True)
    if args.photo:
        yield photo.measure(predictor, args.photo)
    if args.edges:
        yield edges.measure(predictor, args.edges[0], args.edges[1], args.pictures)
    for folder in args.recordings:
        yield steadiness.on_recording(predictor, folder, args.frames)
    if args.recordings:
        yield steadiness.on_fast_object(predictor)
    if args.tables:
        yield distances.measure(predictor, args.tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", help="default: the starter weights")
    parser.add_argument("--photo", type=Path, help="a picture to time, at 12 megapixels")
    parser.add_argument("--edges", type=Path, nargs=2, metavar=("PICTURES", "MASKS"), help="such as DUTS-TE's")
    parser.add_argument("--pictures", type=positive, default=500, help="how many of those, evenly spaced")
    parser.add_argument("--recordings", type=Path, nargs="+", default=[], help="folders of a Kinect's frames")
    parser.add_argument("--frames", type=positive, default=200, help="how many of each, from its start")
    parser.add_argument("--tables", type=Path, help="a dataset with depth in millimetres")
    args = parser.parse_args()
    tune_process()
    for group in figures(args):
        for name, value in group.items():
            print(f"| {name} | {value} |", flush=True)


if __name__ == "__main__":
    main()
