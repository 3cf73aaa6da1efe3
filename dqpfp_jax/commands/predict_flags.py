"""The flags of `dqpfp predict`."""

import argparse

from dqpfp_jax.commands.arguments import add_network, path_argument
from dqpfp_jax.io.inputs import CHOICES, HOW_TO_CHOOSE_NEAR
from dqpfp_jax.io.video import is_video
from dqpfp_jax.predict.cutouts.backgrounds import TRANSPARENT
from dqpfp_jax.predict.prediction import checked_threshold
from dqpfp_jax.predict.views import MAP, VIEWS


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """`views` lists those that were asked for."""
    add = parser.add_argument
    add("rgb", metavar="RGB", type=path_argument, help="a picture, a folder of them, or a video")
    add("depth", metavar="DEPTH", type=path_argument, nargs="?", help="its depth map, or a folder of them")
    add("--out", metavar="DIR", type=path_argument, required=True, help="gets <stem>.png, or <stem>.mp4 for a video")
    add("--overwrite", action="store_true", help="replace edited files and other inputs' results too")
    add("--weights", metavar="FILE", help="starter (the default), large, a weights file or a run")
    add_network(parser)
    add("--steady", action="store_true", help="even the maps out over past frames, of a video or a folder")
    _add_views(parser)
    _add_depth(parser)
    args = parser.parse_intermixed_args(argv)
    checked_threshold(args.threshold)
    args.cutouts |= args.background is not None
    args.background = TRANSPARENT if args.background is None else args.background
    if args.clouds and not args.intrinsics:
        parser.error("--ply needs --intrinsics")
    if is_video(args.rgb) and args.clouds:
        parser.error("--ply is for pictures, and not for a video")
    if is_video(args.rgb) and args.cutouts and args.background == TRANSPARENT:
        parser.error("an MP4 cannot be transparent. Give --background blur or a colour, or use --masks")
    args.views = [view for view in VIEWS if view != MAP and getattr(args, view)]
    return args


def _add_views(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("further results").add_argument
    add("--masks", action="store_true", help="black-and-white masks, in DIR/masks")
    add("--cutouts", action="store_true", help="cut-outs with a refined edge, in DIR/cutouts")
    add("--background", metavar="WHAT", help="cut-outs on this: transparent (default), blur, or a colour")
    add("--overlays", action="store_true", help="marked pictures, in DIR/overlays")
    add("--objects", action="store_true", help="a JSON list of each picture's objects, in DIR/objects")
    add("--ply", dest="clouds", action="store_true", help="the objects' coloured points, in DIR/clouds")
    add("--threshold", metavar="P", type=float, default=0.5, help="where an object begins (default: 0.5)")


def _add_depth(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("depth and cameras").add_argument
    add("--near", choices=("low", "high"), help=f"not needed by starter or large. {HOW_TO_CHOOSE_NEAR}")
    add("--zero", choices=CHOICES["zero"], default="auto", help="whether a depth of 0 is a hole")
    add("--aspect", choices=CHOICES["aspect"], default="match", help="stretch accepts any depth shape")
    add("--depth-unit", metavar="UNIT", help="m, cm, mm, or the metres in one step (default: m or mm, by the values)")
    add("--intrinsics", metavar="FX,FY,CX,CY", help="the picture's, in pixels, or a file with their matrix")
    add("--depth-intrinsics", metavar="FX,FY,CX,CY", help="those of a depth sensor that is not registered")
    add("--depth-offset", metavar="X,Y,Z", help="its place in metres, as in --depth-offset=-0.025,0,0, or a matrix")
