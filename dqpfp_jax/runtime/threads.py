"""Work on pictures, spread over the cores."""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

MOST_THREADS = 8  # Each holds a picture's working arrays, and all share one interpreter lock.

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int | None = None, ahead: int | None = None
) -> Generator[Result, None, None]:
    """`map`, in order. Only `ahead` items are taken beyond the one in use, so memory does not grow with their number.

    By default there is a thread for each core, and two items for each thread. `function` sees the caller's context
    variables, so its errors name settings as the caller's do.
    """
    threads = threads or min(usable_cores(), MOST_THREADS)
    pending: deque[Future[Result]] = deque()
    pool, caller = ThreadPoolExecutor(threads), threading.current_thread()
    try:
        for item in items:
            pending.append(pool.submit(contextvars.copy_context().run, function, item))
            if len(pending) > (2 * threads if ahead is None else ahead):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:  # The garbage collector may close an abandoned map on one of the pool's threads, which cannot join itself.
        pool.shutdown(wait=threading.current_thread() is caller, cancel_futures=True)
