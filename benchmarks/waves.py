"""Times many sides before a deadline: several compile side by side, and then each is timed alone."""

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from benchmarks.workers import Failure, Side, Worker

TIMED_SECONDS = 0.8
TURN_SECONDS = 2.5  # which compiling must leave for each side to be timed in
OUT_OF_TIME = "it did not finish in time"


class Outcome(NamedTuple):
    """Only `error` is set if the side failed."""

    error: str = ""
    first_seconds: float = 0  # to start and compile, beside the rest of its wave
    seconds: float = 0  # the median for one of its units
    result: Any = None
    device_bytes: int | None = None


def run_in_waves(sides: Sequence[Side], *, jobs: int, seconds: float) -> Iterator[tuple[str, Outcome]]:
    """Each side's name and outcome. A side that fails, crashes or hangs takes no other with it."""
    deadline = time.monotonic() + seconds
    for start in range(0, len(sides), jobs):
        wave, left = sides[start : start + jobs], deadline - time.monotonic()
        if left <= 0:
            yield from ((side.name, Outcome(OUT_OF_TIME)) for side in wave)
        else:  # One that hangs must leave time for those after it.
            yield from _run_wave(wave, left if start + jobs >= len(sides) else min(left, seconds / 2))


def _run_wave(sides: Sequence[Side], seconds: float) -> Iterator[tuple[str, Outcome]]:
    deadline = time.monotonic() + seconds
    print(f"  {'; '.join(side.name for side in sides)}", file=sys.stderr, flush=True)
    with ThreadPoolExecutor(2 * len(sides)) as pool, contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(side)) for side in sides]
        for worker in workers:
            stack.callback(worker.kill)
        firsts = [pool.submit(worker.work) for worker in workers]
        late = wait(firsts, max(seconds / 2, seconds - TURN_SECONDS * len(sides))).not_done
        for worker, first in zip(workers, firsts, strict=True):
            if first in late:
                worker.kill()
        for place, (side, worker, first) in enumerate(zip(sides, workers, firsts, strict=True)):
            patience = max(TURN_SECONDS, deadline - time.monotonic() - TURN_SECONDS * (len(sides) - place - 1))
            try:
                if first in late:
                    raise Failure(OUT_OF_TIME)
                yield side.name, pool.submit(_timed, side, worker, first.result()[0]).result(patience)
            except (Failure, TimeoutError) as failure:
                yield side.name, Outcome(str(failure) or OUT_OF_TIME)
            worker.kill()


def _timed(side: Side, worker: Worker, first_seconds: float) -> Outcome:
    """A side without `units` is run for its result alone."""
    seconds = 0.0
    if side.units:
        worker.work(side.settling)
        seconds = statistics.median(worker.work(TIMED_SECONDS)) / side.units
    shutdown = worker.finish()
    return Outcome("", first_seconds, seconds, shutdown.result, shutdown.device_bytes)
