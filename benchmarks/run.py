"""Times dqpfp-jax against the PyTorch twin and PySODMetrics, in turns and each in a process of its own.

With --json, each row's name maps to an object with its `speedup` over the peer's fastest setting. Each object also
holds `hardware`, `versions` and, as `measures`, the figures that have no peer. The exit status is 1 if a side could
not run or disagreed with ours; a missed target leaves it 0.
"""

import argparse
import functools
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import machine, rows
from benchmarks.arguments import positive
from benchmarks.bench import Bench
from benchmarks.race import Pace, race
from benchmarks.results import Result, failed, result_of
from benchmarks.table import format_machine, format_result
from benchmarks.workers import Failure, ask
from dqpfp_jax.runtime.paths import cache_folder

EVERYTHING = rows.ROWS | rows.MEASURES
DEFAULT_PACE = Pace(rounds=5, patience=15)


def main(argv: Sequence[str] | None = None) -> int:
    args = _parse(argv)
    cache = cache_folder() / "benchmarks"
    pace = Pace(args.repeats, math.inf) if args.repeats else DEFAULT_PACE
    say = functools.partial(print, file=sys.stderr if args.json else sys.stdout, flush=True)
    results = {}
    with tempfile.TemporaryDirectory(prefix="dqpfp-benchmark-") as scratch:
        os.environ.update(_environment(cache, Path(scratch)))
        hardware, versions = machine.host() | ask("benchmarks.ours.device:describe"), machine.versions()
        say(format_machine(hardware, versions))
        sizes = tuple(args.picture), args.batch_size, args.image_size, args.count
        bench = Bench(Path(scratch), hardware["platform"], *sizes, peers=args.peers)
        dtypes = [args.dtype] if args.dtype else ["float32"] if bench.on_cpu else ["float32", "bfloat16"]
        for name, build in _builders(args.rows, bench, dtypes):
            results[name] = result = _measure(build, pace, cache)
            if fastest := result.get("fastest_peer"):
                bench.winners[name] = fastest
            say(format_result(name, result))
    if args.json:
        print(json.dumps(_nested(results, {"hardware": hardware, "versions": versions}), indent=2))
    return int(any(result["problems"] for result in results.values()))


def _environment(cache: Path, scratch: Path) -> dict[str, str]:
    """What every side inherits. Compiled programs are kept between runs, and decoded files are not."""
    return {
        "DQPFP_CACHE": str(scratch / "cache"),
        "JAX_COMPILATION_CACHE_DIR": str(cache / "xla"),
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or JAX would take most of a GPU from the twin
        "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],  # The twin uses one.
    }


def _builders(names: Sequence[str], bench: Bench, dtypes: Sequence[str]) -> Iterator[tuple[str, Callable]]:
    for name in names:
        if name in rows.IN_EACH_DTYPE:
            for dtype in dtypes:
                yield rows.dtype_name(name, dtype), functools.partial(EVERYTHING[name], bench, dtype)
        else:
            yield name, functools.partial(EVERYTHING[name], bench)


def _measure(build: Callable[[], rows.Row], pace: Pace, cache: Path) -> Result:
    try:
        row = build()
    except Failure as failure:
        return failed(failure)
    others = [*row.peers, *row.beside]
    heats = [[side] for side in others] if row.is_heavy and others else [others]
    busy_before = machine.busy_cores()
    result = result_of(row, race(row.ours, heats, pace, cache))
    return result | {"busy_cores": max(busy_before, machine.busy_cores())}


def _nested(results: dict[str, Result], shared: Result) -> dict[str, Result]:
    """A measure has no speedup, so it stands at the top only if no row was asked for."""
    measures = {name: result for name, result in results.items() if name.startswith(tuple(rows.MEASURES))}
    compared = {name: result | {"measures": measures} for name, result in results.items() if name not in measures}
    return {name: result | shared for name, result in (compared or measures).items()}


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, on_request = parser.add_argument, " and ".join(rows.ON_REQUEST)
    add("rows", metavar="ROW", nargs="*", help=f"{', '.join(EVERYTHING)}; by default all but {on_request}")
    add("--json", action="store_true", help="print one JSON object, and the tables on stderr")
    add("--repeats", type=positive, help="turns for each side; by default 5, or as many as take it 15 seconds")
    add("--peers", type=_settings, help=f"only these of the peer's settings, with commas: {', '.join(rows.SETTINGS)}")
    add("--dtype", choices=("float32", "bfloat16"), help="for training; by default float32, and on a GPU both")
    add("--batch-size", type=positive, help="for training")
    add("--image-size", type=positive, help="of the network's input")
    add("--picture", type=positive, nargs=2, default=(640, 480), metavar=("WIDTH", "HEIGHT"), help="of the files")
    add("--count", type=positive, help="of files or maps")
    args = parser.parse_intermixed_args(argv)
    if unknown := [name for name in args.rows if name not in EVERYTHING]:
        parser.error(f"there is no row {unknown[0]!r}. Choose from {', '.join(EVERYTHING)}.")
    args.rows = args.rows or [name for name in EVERYTHING if name not in rows.ON_REQUEST]
    return args


def _settings(text: str) -> list[str]:
    if unknown := [name for name in text.split(",") if name not in rows.SETTINGS]:
        raise argparse.ArgumentTypeError(f"there is no setting {unknown[0]!r}. Choose from {', '.join(rows.SETTINGS)}.")
    return text.split(",")


if __name__ == "__main__":
    sys.exit(main())
