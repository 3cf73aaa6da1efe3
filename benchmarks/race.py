"""Times sides in turns, so that whatever else the machine is doing falls on all of them alike."""

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.workers import Failure, Shutdown, Side, Worker

TURN_SECONDS = 0.3
PAUSE_SECONDS = 0.05  # Idle thread pools spin for a moment, on the next side's cores.
COMPILED_FILES = ("*-cache", "*.so", "*.cubin")  # XLA's, then Inductor's


class Pace(NamedTuple):
    rounds: int
    patience: float  # A side sits out the remaining rounds once it has been timed for this many seconds.


@dataclass
class Contender:
    """A side, and what is known of it so far."""

    side: Side
    worker: Worker
    setup_seconds: float = 0  # building, compiling and a first piece of work; not imports
    is_cold: bool = False  # whether that compiled something that was not in the cache
    shutdown: Shutdown | None = None
    error: str | None = None

    def start(self, cache: Path) -> None:
        print(f"  {self.side.name}", file=sys.stderr, flush=True)
        before = _compiled_files(cache)
        with self._noting_failure():
            (self.setup_seconds,) = self.worker.work()
            if self.side.settling:
                self.worker.work(self.side.settling)
        self.is_cold = bool(_compiled_files(cache) - before)

    def take_turn(self) -> list[float]:
        time.sleep(PAUSE_SECONDS)
        if not self.error:
            with self._noting_failure():
                return self.worker.work(TURN_SECONDS)
        return []

    def finish(self) -> None:
        if not self.error:
            with self._noting_failure():
                self.shutdown = self.worker.finish()

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self.error = str(failure)


@dataclass
class Timing:
    """An contender's times in one heat."""

    contender: Contender
    pieces: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> list[float]:
        return [piece / self.contender.side.units for piece in self.pieces]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def race(ours: Side, heats: Sequence[Sequence[Side]], pace: Pace, cache: Path) -> list[list[Timing]]:
    """For each heat, our times and then its sides'. Only our process outlives a heat, which bounds memory."""
    timings = []
    with _entered(ours, cache) as us:
        for sides in heats:
            with contextlib.ExitStack() as alive:
                contenders = [us, *(alive.enter_context(_entered(side, cache)) for side in sides)]
                timings.append(_alternate(contenders, pace))
    return timings


def _alternate(contenders: Sequence[Contender], pace: Pace) -> list[Timing]:
    timings = [Timing(contender) for contender in contenders]
    for _ in range(pace.rounds):
        for timing in timings:
            if sum(timing.pieces) < pace.patience:
                timing.pieces += timing.contender.take_turn()
    return timings


@contextlib.contextmanager
def _entered(side: Side, cache: Path) -> Iterator[Contender]:
    with Worker(side) as worker:
        contender = Contender(side, worker)
        contender.start(cache)
        yield contender
        contender.finish()


def _compiled_files(cache: Path) -> set[Path]:
    return {file for pattern in COMPILED_FILES for file in cache.rglob(pattern)}
