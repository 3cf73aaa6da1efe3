"""Whole programs as sides, with their start-up."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.workers import Failure

ROOT = Path(__file__).parents[1]
DQPFP = ("-c", "import sys; from dqpfp_jax.cli import main; sys.exit(main())")  # the installed script's own lines
OUT = "{out}"  # stands for a folder that does not exist yet


def python(arguments: Sequence[object]) -> str:
    """What the program prints."""
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"status {done.returncode}: {done.stderr[-400:]}")
    return done.stdout


def printing(warm_up: Sequence[object], arguments: Sequence[object]) -> Iterator[str]:
    """`warm_up` is the same program on less input, to fill its caches."""
    yield python(warm_up)
    while True:
        yield python(arguments)


def writing(warm_up: Sequence[object], arguments: Sequence[object], scratch: Path) -> Iterator[Path]:
    """The same for a program that writes to `OUT`, which is what this yields."""

    def run(command: Sequence[object]) -> Path:
        out = Path(tempfile.mkdtemp(dir=scratch), "out")
        python([out if each == OUT else each for each in command])
        return out

    yield run(warm_up)
    while True:
        yield run(arguments)
