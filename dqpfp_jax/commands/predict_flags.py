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
    add("--out", metavar="DIR", type=path_argument, required=True, help="the folder for the results")
    add("--overwrite", action="store_true", help="also replace files that were edited or came from other inputs")
    add("--weights", metavar="FILE", help="starter (the default), large, a weights file or a run's directory")
    add_network(parser)
    add("--steady", action="store_true", help="reduce flicker in a video or a folder of frames")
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
    add = parser.add_argument_group("additional outputs").add_argument
    add("--masks", action="store_true", help="write black-and-white masks to DIR/masks")
    add("--cutouts", action="store_true", help="write cut-outs with a refined edge to DIR/cutouts")
    add("--background", metavar="WHAT", help="the cut-outs' background: transparent (the default), blur or a colour")
    add("--overlays", action="store_true", help="write pictures with the object highlighted to DIR/overlays")
    add("--objects", action="store_true", help="write a JSON list of each picture's objects to DIR/objects")
    add("--ply", dest="clouds", action="store_true", help="write point clouds of the objects to DIR/clouds")
    add("--threshold", metavar="P", type=float, default=0.5, help="the probability at the outline (default: 0.5)")


def _add_depth(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("depth and cameras").add_argument
    add("--near", choices=("low", "high"), help=f"{HOW_TO_CHOOSE_NEAR} The shipped weights accept both.")
    add("--zero", choices=CHOICES["zero"], default="auto", help="whether a depth of 0 is a missing reading")
    add("--aspect", choices=CHOICES["aspect"], default="match", help="stretch accepts depth of another aspect ratio")
    add("--depth-unit", metavar="UNIT", help="m, cm, mm or one step's size in metres (default: guess m or mm)")
    add("--intrinsics", metavar="FX,FY,CX,CY", help="the colour camera's intrinsics in pixels, or a file with them")
    add("--depth-intrinsics", metavar="FX,FY,CX,CY", help="the depth sensor's intrinsics, to align its depth")
    add("--depth-offset", metavar="X,Y,Z", help="the sensor's position in metres, as in --depth-offset=-0.025,0,0")
