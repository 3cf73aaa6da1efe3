"""`dqpfp predict`: a map for each picture or frame, and on request masks, cut-outs, overlays and objects."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dqpfp_jax.commands.predict_flags import parse
from dqpfp_jax.datasets.finding.pairing import pair_inputs
from dqpfp_jax.datasets.finding.recordings import depth_frames, in_time_order, with_depth
from dqpfp_jax.errors import refuse
from dqpfp_jax.io.cameras import UNITS, Camera
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.io.video import Video, is_video
from dqpfp_jax.predict import Predictor
from dqpfp_jax.predict.cutouts.backgrounds import checked_background
from dqpfp_jax.predict.outputs import Outputs
from dqpfp_jax.predict.prediction import Prediction
from dqpfp_jax.predict.recordings.streaming import in_order, raising
from dqpfp_jax.predict.views import Style
from dqpfp_jax.process import tune_process
from dqpfp_jax.runtime.files import digest_of
from dqpfp_jax.runtime.seals import Seal


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    args = parse(parser, argv)
    return _video(args) if is_video(args.rgb) else _pictures(args)


def _pictures(args: argparse.Namespace) -> int:
    unpaired: list[str] = []
    if not (pairs := pair_inputs(args.rgb, args.depth, report=unpaired.extend, explain=_say)):
        refuse(unpaired)
    if args.steady:
        pairs = in_time_order(pairs)
    predict, outputs = _start(args, [file for _, *files in pairs for file in files], has_depth=bool(pairs[0][2]))
    for pair in pairs:
        outputs.check(pair)
    for problem in unpaired:
        _say(f"error: {problem}")

    written = len(pairs)
    outcomes = in_order(lambda pair: predict(*pair[1:]), outputs.write, pairs, args.steady)
    for failure in filter(None, tqdm(outcomes, total=written, unit="picture", disable=None if written > 1 else True)):
        _say(f"error: {failure}")
        written -= 1
    views = "".join(f", {view} to {args.out / view}" for view in args.views if written)
    remark = ", and left files unpaired" if unpaired else ""
    print(f"Wrote {written} of {len(pairs)} maps to {args.out}{views}{remark}")
    return 1 if unpaired or written < len(pairs) else 0


def _video(args: argparse.Namespace) -> int:
    from dqpfp_jax.predict.recordings.video_outputs import VideoOutputs  # loads FFmpeg

    video = Video(args.rgb)
    depths = depth_frames(video, args.depth)
    predict, outputs = _start(args, [*depths], has_depth=bool(depths))
    results = VideoOutputs(outputs, video, depths)
    outcomes = in_order(
        lambda item: predict(item[0].picture, item[1]),
        lambda item, prediction: results.render(item[0].time, prediction),
        with_depth(video, depths),
        args.steady,
    )
    try:
        results.write(tqdm(raising(outcomes), total=len(depths) or video.stated_frames, unit="frame", disable=None))
    finally:
        if results.files:
            print(f"Wrote {results.frames} frames to {', '.join(map(str, results.files))}")
    return 0


def _start(
    args: argparse.Namespace, files: list[Path | None], *, has_depth: bool
) -> tuple[Callable[[Any, Any], Prediction], Outputs]:
    camera = Camera(
        args.intrinsics,
        depth_unit=args.depth_unit,
        depth_intrinsics=args.depth_intrinsics,
        depth_offset=args.depth_offset,
    )
    style = Style(args.threshold, checked_background(args.background))
    tune_process()
    predictor = Predictor(args.weights, network=args.network, keep_trace=True)
    if has_depth:
        predictor.require_polarity(args.near, camera)
    predict = predictor.prepared(args.near, zero=args.zero, aspect=args.aspect, camera=camera)
    settings = repr(DepthOptions(args.near or "auto", args.zero, args.aspect))
    settings += "".join(map(repr, camera.for_the_map())) + "steady" * args.steady
    seal = Seal("predict", weights=predictor.weights.digest, settings=digest_of(settings))
    inputs = list(filter(None, [args.rgb, args.depth, *files]))
    outputs = Outputs(args.out, args.views, style, seal, inputs, overwrite=args.overwrite)
    if predictor.weights.on_generated_scenes:
        _say("These weights were trained on generated scenes only, not on real pictures.")
    if predictor.weights.progress:
        _say(f"Using {predictor.weights.progress}.")
    is_unit_guessed = (args.objects or args.clouds) and has_depth and not camera.depth_unit
    return partial(_telling_unit, predict, {}) if is_unit_guessed else predict, outputs


def _telling_unit(predict: Callable[[Any, Any], Prediction], told: dict, rgb: Any, depth: Any) -> Prediction:
    """A wrong guess would give wrong distances that look right, so each guess is said once."""
    prediction = predict(rgb, depth)
    unit, mark = prediction.frame.depth_unit, object()
    if told.setdefault(unit, mark) is mark:  # in one step, since threads share it
        name = {UNITS["m"]: "metres", UNITS["mm"]: "millimetres"}.get(unit or 0, "relative, so it gives no distances")
        _say(f"Depth such as {depth} is read as {name}. If it is not, give --depth-unit.")
    return prediction


def _say(line: str) -> None:
    tqdm.write(line, file=sys.stderr)
