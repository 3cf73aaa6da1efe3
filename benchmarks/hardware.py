"""Checks and times training on this machine's GPUs or TPUs, and writes one file to paste into a bug report.

It compares the device's loss and gradients with the CPU's, times the step in each form of the operations and each
type beside PyTorch's, times train.py itself, and tries each device count. A part that fails is reported, and the others
go on.
"""

import argparse
import math
import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import machine
from benchmarks.arguments import positive
from benchmarks.hardware_parts import parts
from benchmarks.hardware_report import has_passed, report
from benchmarks.waves import Outcome, run_in_waves
from benchmarks.workers import Side
from dqpfp_jax.errors import InputError, settings_spelt
from dqpfp_jax.runtime.guard import Guard

BYTES_FOR_A_JOB = 5e9  # on the host and on the device
DESCRIBE = Side("JAX's devices", "benchmarks.ours.device:describe", units=0)
WITHOUT_JAX = {"platform": "cpu", "device": "unknown", "devices": 1, "device_bytes": None}


def main(argv: Sequence[str] | None = None) -> int:
    parser, args = _parse(argv)
    deadline, guard = time.monotonic() + 60 * args.minutes, Guard(overwrite=args.overwrite)
    with settings_spelt(lambda name, _: f"--{name}"):
        try:
            guard.check(args.out)
        except InputError as error:
            parser.error(str(error))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The parts share the device.

    outcomes: dict[str, Outcome] = dict(run_in_waves([DESCRIBE], jobs=1, seconds=60 * min(args.minutes, 2)))
    hardware = machine.host() | (outcomes[DESCRIBE.name].result or WITHOUT_JAX)
    with tempfile.TemporaryDirectory() as scratch:
        planned = parts(hardware, Path(scratch), args.batch_size, args.image_size)
        chosen = [part for part in planned if not args.only or any(word in part.side.name for word in args.only)]
        if not chosen:
            parser.error(f"--only matches none of: {'; '.join(part.side.name for part in planned)}")
        sides, jobs = [part.side for part in chosen], args.jobs or _most_jobs(hardware)
        try:
            for name, outcome in run_in_waves(sides, jobs=jobs, seconds=deadline - time.monotonic()):
                outcomes[name] = outcome
        finally:  # After Ctrl-C too, the file has what was found.
            text = report(hardware, machine.versions(), chosen, outcomes)
            guard.write(args.out, text.encode())
            print(f"{text}\nWritten to {args.out}")
    return 0 if has_passed(chosen, outcomes) else 1


def _most_jobs(hardware: Mapping[str, Any]) -> int:
    if hardware["platform"] == "tpu":  # which one process at a time can open
        return 1
    memory = min(hardware["memory_bytes"], hardware["device_bytes"] or hardware["memory_bytes"])
    return max(1, min(hardware["cores"], int(memory / BYTES_FOR_A_JOB)))


def _parse(argv: Sequence[str] | None) -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("runs/hardware.md"), help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace that file")
    add("--minutes", type=float, default=9, help="what is unfinished by then is stopped (default: %(default)s)")
    add("--batch-size", type=positive, help="on each device (default: the paper's 10, or 4 on a CPU)")
    add("--image-size", type=positive, help="default: the paper's 256, or 32 on a CPU")
    add("--jobs", type=positive, help="parts that compile side by side (default: by the cores and the memory)")
    add("--only", nargs="+", metavar="TEXT", help="only the parts with one of these in their names")
    args = parser.parse_args(argv)
    if not 0 < args.minutes < math.inf:
        parser.error("--minutes must be above 0")
    return parser, args


if __name__ == "__main__":
    sys.exit(main())
