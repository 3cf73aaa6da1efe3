"""Strong and weak scaling of the training step over one machine's devices, as a table, JSON and a plot.

Strong scaling shares one batch among more devices, and weak scaling gives each device a batch of its own. On a CPU a
device is one core. Every point runs in a fresh process, with nothing compiled before.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import machine
from benchmarks.arguments import positive
from benchmarks.bench import stepping_for
from benchmarks.table import format_machine
from benchmarks.workers import Failure, Side, Worker, ask

Point = dict[str, Any]

HEADINGS = "scaling  devices  batch  compile s  step ms  pictures/s  memory GB  efficiency"
LINE = "{:<7}{devices:>9}{batch_size:>7}{compile_seconds:>11.1f}{:>9.1f}{pictures_per_second:>12.1f}{:>11.2f}{:>12.0%}"


def main(argv: Sequence[str] | None = None) -> int:
    parser, args = _parse(argv)
    os.environ.update(JAX_ENABLE_COMPILATION_CACHE="false", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    hardware, versions = machine.host() | ask("benchmarks.ours.device:describe"), machine.versions()
    on_cpu = hardware["platform"] == "cpu"
    most = hardware["cores" if on_cpu else "devices"]
    counts = sorted(set(args.devices or (2**power for power in range(most.bit_length()))))
    batch_size = args.batch_size or max(8, counts[-1])
    if counts[-1] > most:
        parser.error(f"--devices asks for {counts[-1]}, and this machine has {most}")
    if batch_size < 2 or any(batch_size % count for count in counts):
        parser.error(f"--batch-size must be 2 or more, and a multiple of each of {counts}")
    if taken := [file for name in ("scaling.json", "scaling.png") if (file := args.out / name).exists()]:
        parser.error(f"{taken[0]} exists already. Choose another --out.")
    args.out.mkdir(parents=True, exist_ok=True)

    changes = {"recipe": args.config, "dtype": args.dtype, "pretrained": "none"}
    changes |= {"image_size": args.image_size} if args.image_size else {}
    batches = {"strong": [batch_size] * len(counts), "weak": [batch_size * count // counts[0] for count in counts]}
    cases = {kind: list(zip(counts, sizes, strict=True)) for kind, sizes in batches.items()}
    print(format_machine(hardware, versions), flush=True)
    try:
        points = {case: measure(changes, *case, on_cpu, args.repeats) for case in sorted(set().union(*cases.values()))}
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1

    series = {kind: with_efficiency([points[case] for case in own]) for kind, own in cases.items()}
    results = {"config": changes, "hardware": hardware, "versions": versions, **series}
    (args.out / "scaling.json").write_text(f"{json.dumps(results, indent=2)}\n")
    plot(series).savefig(args.out / "scaling.png", dpi=150)
    print(format_series(series))
    return 0


def measure(changes: Mapping[str, Any], devices: int, batch_size: int, on_cpu: bool, repeats: int) -> Point:
    print(f"  batch {batch_size} on {devices}", file=sys.stderr, flush=True)
    steps, settling = stepping_for(on_cpu=on_cpu)
    arguments = {"changes": {**changes, "batch_size": batch_size}, "steps": steps, "count": devices, "on_cpu": on_cpu}
    with Worker(Side("ours", "benchmarks.ours.training:steps_on_devices", arguments)) as worker:
        (first,), _ = worker.work(), worker.work(settling)
        seconds = statistics.median(worker.work()[0] / steps for _ in range(repeats))
        shutdown = worker.finish()
    return {
        "devices": devices,
        "batch_size": batch_size,
        "compile_seconds": first - seconds,
        "step_seconds": seconds,
        "pictures_per_second": batch_size / seconds,
        "peak_bytes": shutdown.host_bytes,
        "peak_device_bytes": shutdown.device_bytes,
    }


def with_efficiency(points: Sequence[Point]) -> list[Point]:
    """Pictures a second for each device, as a share of that with the fewest devices."""
    rates = [point["pictures_per_second"] / point["devices"] for point in points]
    return [point | {"efficiency": rate / rates[0]} for point, rate in zip(points, rates, strict=True)]


def format_series(series: Mapping[str, Sequence[Point]]) -> str:
    lines = [HEADINGS]
    for kind, points in series.items():
        for point in points:
            gigabytes = (point["peak_device_bytes"] or point["peak_bytes"]) / 1e9
            lines.append(LINE.format(kind, 1e3 * point["step_seconds"], gigabytes, point["efficiency"], **point))
    return "\n".join(lines)


def plot(series: Mapping[str, Sequence[Point]]) -> Figure:
    figure = Figure((8, 3.2), layout="constrained")
    rate, efficiency = figure.subplots(1, 2)
    for (kind, points), marker in zip(series.items(), "os", strict=True):
        counts = [point["devices"] for point in points]
        rate.plot(counts, [point["pictures_per_second"] for point in points], marker=marker, label=kind)
        efficiency.plot(counts, [100 * point["efficiency"] for point in points], marker=marker)
    ideal = [points[0]["pictures_per_second"] * count / counts[0] for count in counts]
    rate.plot(counts, ideal, ":", color="grey", label="ideal")
    efficiency.axhline(100, linestyle=":", color="grey")
    for axes, label in ((rate, "Pictures a second"), (efficiency, "Efficiency, %")):
        axes.set(xlabel="Devices", xticks=counts, ylabel=label, ylim=(0, 1.05 * axes.get_ylim()[1]))
    rate.legend()
    return figure


def _parse(argv: Sequence[str] | None) -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("runs/scaling"), help="gets scaling.json and .png (default: %(default)s)")
    add("--devices", type=positive, nargs="+", metavar="N", help="default: 1, 2, 4 and so on")
    add("--config", default="dqpfp", metavar="RECIPE", help="a recipe's or an ablation's name (default: %(default)s)")
    add("--batch-size", type=positive, help="on the fewest devices (default: 8, or the most devices)")
    add("--image-size", type=positive, help="default: the recipe's")
    add("--dtype", choices=("float32", "bfloat16"), default="float32")
    add("--repeats", type=positive, default=7, help="timings in each median (default: %(default)s)")
    return parser, parser.parse_args(argv)


if __name__ == "__main__":
    sys.exit(main())
