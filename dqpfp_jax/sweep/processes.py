"""Starting, watching and stopping a sweep's processes."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from dqpfp_jax.errors import InputError
from dqpfp_jax.sweep import tether
from dqpfp_jax.sweep.logs import last_lines, open_log
from dqpfp_jax.sweep.slots import Slot

POLL_SECONDS = 0.1


class Job(NamedTuple):
    name: str
    command: Sequence[str]
    log: Path


class Stopped(Exception):
    """A signal stopped the sweep, and its processes have ended."""

    def __init__(self, number: int) -> None:
        super().__init__("Stopped. The same command resumes.")
        self.signal = number


@contextlib.contextmanager
def locked(out: Path) -> Iterator[int]:
    """Gives a descriptor for every process to inherit, so that the next sweep can wait for the last of them."""
    out.mkdir(parents=True, exist_ok=True)
    with (out / ".sweep.lock").open("ab") as own, (out / ".runs.lock").open("ab") as inherited:
        if not _try_lock(own):
            raise InputError(f"another sweep is using {out}. Wait for it, or choose another --out.")
        if not _try_lock(inherited):
            print("Waiting for the runs of an earlier sweep to save and stop.", flush=True)
            fcntl.flock(inherited, fcntl.LOCK_EX)
        yield inherited.fileno()


def run_jobs(jobs: Sequence[Job], slots: Sequence[Slot], lock: int) -> list[bool]:
    """Starts each, in order, when a slot is free. Returns which succeeded."""
    waiting, succeeded = deque(enumerate(jobs)), [False] * len(jobs)
    running: dict[int, tuple[int, subprocess.Popen]] = {}
    with _stop_requests() as signals, _lifeline() as pipe:
        while (waiting or running) and not signals:
            for place, slot in enumerate(slots):
                if waiting and place not in running:
                    index, job = waiting.popleft()
                    with open_log(job.log, job.command) as log:
                        running[place] = index, _start(job.command, slot, pipe, lock, log)
                    print(f"[{index + 1}/{len(jobs)}] {job.name}: started{slot}, log in {job.log}", flush=True)
            time.sleep(POLL_SECONDS)
            for place, (index, process) in list(running.items()):
                if (status := process.poll()) is not None and not signals:
                    del running[place]
                    succeeded[index] = status == 0
                    _tell_end(f"[{index + 1}/{len(jobs)}]", jobs[index], status)
        if signals:
            _stop([process for _, process in running.values()], signals)
            raise Stopped(signals[0])
    return succeeded


def run_in_terminal(command: Sequence[str], lock: int) -> bool:
    sys.stdout.flush()
    with _stop_requests() as signals, _lifeline() as pipe:
        process = _start(command, Slot(), pipe, lock)
        while process.poll() is None and not signals:
            time.sleep(POLL_SECONDS)
        if signals:
            process.terminate()
            process.wait()
            raise Stopped(signals[0])
    return process.returncode == 0


def _start(command: Sequence[str], slot: Slot, pipe: int, lock: int, log: IO | None = None) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-P", "-S", tether.__file__, str(pipe), ",".join(map(str, slot.cores)), *command],
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        env={**os.environ, "PYTHONUNBUFFERED": "1", **slot.environment},
        pass_fds=(pipe, lock),
    )


def _stop(processes: Sequence[subprocess.Popen], signals: list[int]) -> None:
    for process in processes:
        process.terminate()
    print("Waiting for the runs to save. Another Ctrl-C kills them.", file=sys.stderr, flush=True)
    while alive := [process for process in processes if process.poll() is None]:
        if signal.SIGINT in signals[1:]:  # Schedulers may send SIGTERM twice, to the process and to its group.
            for process in alive:
                process.kill()
        time.sleep(POLL_SECONDS)


def _tell_end(count: str, job: Job, status: int) -> None:
    if status == 0:
        print(f"{count} {job.name}: finished", flush=True)
        return
    how = f"exit status {status}" if status > 0 else f"signal {-status} ({signal.strsignal(-status)})"
    lines = [f"{count} {job.name}: failed with {how}. The end of {job.log}:", *last_lines(job.log)]
    print("\n    ".join(lines), file=sys.stderr, flush=True)


def _try_lock(file: IO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _lifeline() -> Iterator[int]:
    """The reading end of a pipe whose other end only this process holds."""
    ends = os.pipe()
    try:
        yield ends[0]
    finally:
        for end in ends:
            os.close(end)


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Within it, SIGTERM and Ctrl-C are only noted."""
    signals: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM
    handlers = {number: signal.signal(number, lambda caught, _: signals.append(caught)) for number in numbers}
    try:
        yield signals
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
