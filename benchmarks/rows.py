"""What each row times, against what, and its target."""

import contextlib
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks import pictures
from benchmarks.bench import Bench, Stepping
from benchmarks.commands import DQPFP, OUT, python
from benchmarks.workers import Failure, Side, ask

TRAINING = ("plain", "eager", "channels-last", "compiled", "compiled-nchw")
PREDICTION = (*TRAINING, "aot", "torchscript")
ARRANGEMENTS = ("threads", "processes", "batches")
SCORING = ("plain", "tuned")
SETTINGS = (*PREDICTION, "tuned")
PRINTING, WRITING = "benchmarks.commands:printing", "benchmarks.commands:writing"
PAPER_PICTURES = 2185


@dataclass(frozen=True)
class Row:
    work: str
    ours: Side
    peers: Sequence[Side] = ()
    target: float | None = None  # the least speedup; without peers the least rate, or else the most seconds
    beside: Sequence[Side] = ()  # sides of our own, which do not count towards the speedup
    rate: tuple[float, str] | None = None  # how much one unit of work does, and what that is called per second
    tolerance: float | None = None  # how far the sides' results may differ, where they compute the same thing
    numbers: Callable[[Any], np.ndarray] = np.asarray  # a result as what is compared
    is_heavy: bool = False  # Each side holds gigabytes, so the others meet ours one at a time.


def train(bench: Bench, dtype: str) -> Row:
    return _step_row(bench, "DQPFPNet", bench.recipe("dqpfp", dtype), target=2.2)


def train_relu(bench: Bench, dtype: str) -> Row:
    changes = bench.recipe("dqpfp", dtype) | {"model.activation": "relu"}
    return _step_row(bench, "DQPFPNet with ReLU", changes, target=1.8)


def train_cfd(bench: Bench, dtype: str) -> Row:
    # The recipe's own size takes a CPU a minute a step, and more memory than most have.
    changes = bench.recipe("cfd", dtype, *((4, 192) if bench.on_cpu else (10, 352)))
    return _step_row(bench, "CFDNet", changes, target=1.1)


def train_ops(bench: Bench, dtype: str) -> Row:
    changes = bench.recipe("dqpfp", dtype)
    tuned, stock = (
        _our_steps(f"{ops} operations", changes | {"ops": ops}, bench.stepping) for ops in ("tuned", "stock")
    )
    return Row(f"DQPFPNet's step with our tuned and with stock JAX operations, {_sizes(changes)}", tuned, [stock])


def epoch(bench: Bench, dtype: str) -> Row:
    changes = bench.recipe("dqpfp", dtype)
    steps = max(1, (bench.count or (50 if bench.on_cpu else PAPER_PICTURES)) // changes["batch_size"])
    count = steps * changes["batch_size"]
    shared, stepping = {"steps": steps, "folder": bench.files(count)}, bench.stepping._replace(steps=steps)
    theirs = {"config": _fields(changes), "device": bench.torch_device, **shared}
    return Row(
        f"A step of train.py over epochs of {count} files of {bench.picture_text}, {_sizes(changes)}",
        Side("ours", "benchmarks.ours.launch:epochs", {"changes": changes, **shared}, steps),
        _peers("training:epochs", bench.settings(TRAINING, as_in=dtype_name("train", dtype)), theirs, *stepping),
        target=2.2,
        beside=[_our_steps("our bare step", changes, stepping)],
        is_heavy=True,
    )


def predict(bench: Bench) -> Row:
    return Row(
        f"Predictor at {bench.prediction_size} pixels on a frame of {bench.picture_text}, arrays in and map out",
        Side("ours", "benchmarks.ours.prediction:frames", {"frame": bench.frame, "weights": bench.weights[0]}),
        _peers("prediction:frames", bench.settings(PREDICTION), _twin_on_a_frame(bench)),
        target=1.5 if bench.on_cpu else 2,
        tolerance=_map_tolerance(bench),
    )


def predict_stream(bench: Bench) -> Row:
    count = bench.count or 40
    ours = {"frame": bench.frame, "count": count, "weights": bench.weights[0]}
    theirs = _twin_on_a_frame(bench) | {"count": count}
    return Row(
        f"Predictor.stream at {bench.prediction_size} pixels on frames of {bench.picture_text}, in memory",
        Side("ours", "benchmarks.ours.prediction:stream", ours, count),
        [
            Side(
                f"{each} {way}", "benchmarks.peer.streaming:maps", theirs | {"setting": each, "arrangement": way}, count
            )
            for each in bench.settings(PREDICTION, as_in="predict")
            for way in ARRANGEMENTS
        ],
        target=2,
        rate=(1, "frames/s"),
        tolerance=_map_tolerance(bench),
    )


def predict_folder(bench: Bench) -> Row:
    count = bench.count or 500
    folders = bench.files(1), bench.files(count)

    def side(name: str, command: Callable[[Path], Sequence[object]]) -> Side:
        warm_up, arguments = map(command, folders)
        return Side(name, WRITING, {"warm_up": warm_up, "arguments": arguments, "scratch": bench.scratch})

    def twin(setting: str, folder: Path) -> list[object]:
        options = [bench.weights[1], bench.prediction_size, setting, bench.torch_device]
        return ["-m", "benchmarks.peer.prediction", folder / "RGB", folder / "depth", OUT, *options]

    return Row(
        f"dqpfp predict at {bench.prediction_size} pixels on {count} pairs of {bench.picture_text}, with its start-up",
        side("ours", functools.partial(_predict_command, bench)),
        [side(setting, functools.partial(twin, setting)) for setting in bench.settings(PREDICTION)],
        target=1.5,
        tolerance=1 if bench.on_cpu else 13,  # grey levels
        numbers=_last_maps,
    )


def onnx(bench: Bench) -> Row:
    work = f"The exported DQPFPNet in ONNX Runtime on the CPU, batch 1 at {bench.prediction_size} pixels"
    return Row(work, *_onnx_sides(bench, bench.weights[0], "float32.onnx"), tolerance=1e-3)


def onnx_int8(bench: Bench) -> Row:
    """Random weights magnify rounding so much that the export refuses them. The tests judge the starter's maps."""
    starter = ask("benchmarks.weights:write_starter", folder=bench.scratch, size=bench.prediction_size)
    work = f"The export in 8 bits against the twin in float32, batch 1 at {bench.prediction_size} pixels"
    return Row(work, *_onnx_sides(bench, starter, "int8.onnx", "--int8"), target=2)


def score(bench: Bench) -> Row:
    count = bench.count or pictures.DISTINCT
    shared = {"pairs": [(shot.saliency, shot.mask) for shot in pictures.shots(count, *bench.picture)]}
    return Row(
        f"MAE, S, F and E of a decoded map of {bench.picture_text}, against PySODMetrics",
        Side("ours", "benchmarks.ours.scores:decoded_maps", shared, count),
        _peers("scores:decoded_maps", bench.settings(SCORING), shared, count),
        target=15,
        tolerance=1e-6,
        numbers=_scores,
    )


def evaluate(bench: Bench) -> Row:
    count = bench.count or 1000
    folders = bench.files(1), bench.files(count)

    def side(name: str, program: Sequence[str], option: str) -> Side:
        warm_up, arguments = ([*program, folder / "maps", folder / "GT", option] for folder in folders)
        return Side(name, PRINTING, {"warm_up": warm_up, "arguments": arguments})

    return Row(
        f"dqpfp evaluate on {count} files of {bench.picture_text}, with its start-up, against PySODMetrics",
        side("ours", [*DQPFP, "evaluate"], "--json"),
        [side(setting, ["-m", "benchmarks.peer.scores"], setting) for setting in bench.settings(SCORING)],
        target=4,
        tolerance=1e-6,
        numbers=lambda printed: _scores(json.loads(printed)),
    )


def first_step(bench: Bench) -> Row:
    changes = bench.recipe("dqpfp", "float32")
    side = Side("ours", "benchmarks.ours.launch:first_steps", {"changes": changes})
    return Row(f"From launching train.py to its first step, with an empty cache, {_sizes(changes)}", side, target=35)


def predict_one(bench: Bench) -> Row:
    command = _predict_command(bench, bench.files(1))
    side = Side("ours", WRITING, {"warm_up": command, "arguments": command, "scratch": bench.scratch})
    return Row(f"dqpfp predict on one pair of {bench.picture_text}, from the second run on", side, target=3)


def usage(_: Bench) -> Row:
    side = Side("ours", PRINTING, dict.fromkeys(("warm_up", "arguments"), (*DQPFP, "--help")))
    return Row("dqpfp --help", side, target=0.3)


def host(bench: Bench) -> Row:
    changes, count = bench.recipe("dqpfp", "float32"), bench.count or 500
    return Row(
        f"A batch from the decoded cache of {count} files to the device, {_sizes(changes)}",
        Side("ours", "benchmarks.ours.training:host_batches", {"changes": changes, "folder": bench.files(count)}),
        target=5000,
        rate=(changes["batch_size"], "pictures/s"),
    )


def ceiling_compute(bench: Bench, dtype: str) -> Row:
    size = 2048 if bench.on_cpu else 8192
    side = Side("ours", "benchmarks.ours.device:matrix_products", {"side": size, "dtype": dtype})
    return Row(f"A product of two {size} x {size} matrices in {dtype}", side, rate=(2 * size**3 / 1e9, "GFLOP/s"))


def ceiling_memory(_: Bench) -> Row:
    count = 2**28
    side = Side("ours", "benchmarks.ours.device:increments", {"count": count})
    return Row("Reading and writing 1 GiB in place", side, rate=(2 * 4 * count / 1e9, "GB/s"))


def dtype_name(name: str, dtype: str) -> str:
    return name if dtype == "float32" else f"{name}-{dtype}"


def _step_row(bench: Bench, network: str, changes: Mapping[str, Any], *, target: float) -> Row:
    config, rate = _fields(changes), None
    theirs = {"config": config, "steps": bench.stepping.steps, "device": bench.torch_device}
    with contextlib.suppress(Failure):  # Without PyTorch, the peers say so themselves.
        rate = ask("benchmarks.peer.training:operations", config=config) / 1e9, "GFLOP/s"
    return Row(
        f"A training step of {network}, {_sizes(changes)}",
        _our_steps("ours", changes, bench.stepping),
        _peers("training:bare_steps", bench.settings(TRAINING), theirs, *bench.stepping),
        target,
        rate=rate,
        is_heavy=True,
    )


def _our_steps(name: str, changes: Mapping[str, Any], stepping: Stepping) -> Side:
    return Side(name, "benchmarks.ours.training:bare_steps", {"changes": changes, "steps": stepping.steps}, *stepping)


def _peers(
    work: str, settings: Sequence[str], arguments: Mapping[str, Any], units: int = 1, settling: float = 0
) -> list[Side]:
    return [Side(each, f"benchmarks.peer.{work}", {**arguments, "setting": each}, units, settling) for each in settings]


def _fields(changes: Mapping[str, Any]) -> dict[str, Any]:
    return ask("benchmarks.ours.training:recipe_fields", changes=changes)


def _sizes(changes: Mapping[str, Any]) -> str:
    return "batch {batch_size} at {image_size} pixels in {dtype}".format_map(changes)


def _twin_on_a_frame(bench: Bench) -> dict[str, Any]:
    size, device = bench.prediction_size, bench.torch_device
    return {"frame": bench.frame, "state_dict": bench.weights[1], "size": size, "device": device}


def _map_tolerance(bench: Bench) -> float:
    return 1e-3 if bench.on_cpu else 0.05  # TF32 keeps ten bits


def _onnx_sides(bench: Bench, weights: Path, name: str, *options: str) -> tuple[Side, list[Side]]:
    file = bench.scratch / name
    python([*DQPFP, "export", "--weights", weights, "--to", "onnx", "--out", file, *options])
    ours = {"frame": bench.frame, "file": file, "size": bench.prediction_size}
    settings = bench.settings(PREDICTION, as_in="predict" if bench.on_cpu else "")
    peers = _peers("prediction:forward_passes", settings, _twin_on_a_frame(bench) | {"device": "cpu"})
    return Side("ours", "benchmarks.ours.onnx:passes", ours), peers


def _predict_command(bench: Bench, folder: Path) -> list[object]:
    options = ["--out", OUT, "--weights", bench.weights[0], "--near", "low"]
    return [*DQPFP, "predict", folder / "RGB", folder / "depth", *options]


def _last_maps(folder: Path) -> np.ndarray:
    files = sorted(folder.glob("*.png"))[-pictures.DISTINCT :]
    return np.array([cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files], np.int16)


def _scores(summary: Mapping[str, float]) -> np.ndarray:
    return np.array([summary[key] for key in sorted(summary)])


ROWS: dict[str, Callable[..., Row]] = {
    "train": train,
    "train-relu": train_relu,
    "epoch": epoch,
    "train-cfd": train_cfd,
    "predict": predict,
    "predict-stream": predict_stream,
    "predict-folder": predict_folder,
    "onnx": onnx,
    "onnx-int8": onnx_int8,
    "score": score,
    "evaluate": evaluate,
    "train-ops": train_ops,
}
MEASURES: dict[str, Callable[..., Row]] = {  # These have no peer.
    "first-step": first_step,
    "predict-one": predict_one,
    "help": usage,
    "host": host,
    "ceiling-compute": ceiling_compute,
    "ceiling-memory": ceiling_memory,
}
ON_REQUEST = ("train-ops",)
IN_EACH_DTYPE = {"train", "train-relu", "epoch", "train-cfd", "train-ops", "ceiling-compute"}
