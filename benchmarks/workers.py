"""One side of a comparison, in a process of its own that works only when it is asked to."""

import contextlib
import multiprocessing
import os
import pkgutil
import resource
import signal
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self

import psutil


@dataclass(frozen=True)
class Side:
    """`work` names a generator as "module:function", so that only its own process pays for its imports.

    Up to its first yield it sets up and compiles. Each later yield ends one timed piece of work, and gives its result.
    """

    name: str
    work: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    units: int = 1  # the steps or maps in one piece of work, by which its time is divided
    settling: float = 0  # seconds of untimed work after the first piece


class Shutdown(NamedTuple):
    result: Any  # of the last piece of work
    host_bytes: int  # the peak of the largest single process
    device_bytes: int | None


class Failure(Exception):
    """Why a side cannot run."""


class Worker(contextlib.AbstractContextManager):
    """A side's process. Each method waits for it, and raises `Failure` if it has failed."""

    def __init__(self, side: Side) -> None:
        context = multiprocessing.get_context("forkserver")  # A spawned process would inherit our peak of memory.
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(side, theirs))
        self._process.start()
        theirs.close()

    def work(self, at_least: float = 0) -> list[float]:
        """The seconds of each piece of work, once they add up to `at_least`."""
        return self._ask(at_least)

    def finish(self) -> Shutdown:
        return self._ask(None)

    def kill(self) -> None:
        """It and whatever it has started. A call that is waiting for it then fails."""
        if self._process.is_alive():
            with contextlib.suppress(psutil.NoSuchProcess):
                own = psutil.Process(self._process.pid)
                for process in (own, *own.children(recursive=True)):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()

    def _ask(self, request: float | None) -> Any:
        with contextlib.suppress(ConnectionError):  # Its last words are still there to read.
            self._connection.send(request)
        try:
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            hint = ", as when memory runs out" if self._process.exitcode == -signal.SIGKILL else ""
            raise Failure(f"its process ended with status {self._process.exitcode}{hint}") from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        self._process.join()


def ask(work: str, **arguments: Any) -> Any:
    """What a generator yields first, from a process that takes its imports and its hold on the device away with it."""
    with Worker(Side(work, work, arguments)) as worker:
        worker.work()
        return worker.finish().result


def _serve(side: Side, connection: Connection) -> None:
    os.dup2(2, 1)  # Standard output is for the report alone.
    try:
        with contextlib.closing(pkgutil.resolve_name(side.work)(**side.arguments)) as pieces:
            result = None
            while (at_least := connection.recv()) is not None:
                seconds: list[float] = []
                began = time.perf_counter()
                while not seconds or time.perf_counter() - began < at_least:
                    start = time.perf_counter()
                    result = next(pieces)
                    seconds.append(time.perf_counter() - start)
                connection.send(seconds)
        connection.send(Shutdown(result, _host_peak(), _device_peak()))
    except Exception as error:  # whatever a missing package, a missing compiler or a full device raises
        with contextlib.suppress(ConnectionError):
            reason = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
            connection.send(Failure(" ".join(reason.split())[:500]))


def _host_peak() -> int:
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak * (1 if sys.platform == "darwin" else 1024)


def _device_peak() -> int | None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_reserved()
    if jax := sys.modules.get("jax"):
        return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return None
