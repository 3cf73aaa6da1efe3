"""When the loop pauses to save, and when it stops. All hosts decide alike, whichever of them was asked."""

import collections
import contextlib
import signal
import threading
import time
from typing import Self, SupportsInt

import jax

from dqpfp_jax.training.distributed.hosts import highest_of_hosts

# A host asks for one of these, or for a stop, by its signal's number. The highest wins.
GO_ON, SAVE = 0, 1


class Interrupted(Exception):
    """A signal stopped the run, after a checkpoint was saved."""

    def __init__(self, step: int, number: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. The same command resumes.")
        self.signal = number


class Interrupts(contextlib.AbstractContextManager):
    """Within it, SIGTERM and Ctrl-C only ask for a stop."""

    def __init__(self, *, seconds_between_saves: float, steps_ahead: int) -> None:
        self._seconds_between_saves, self._steps_ahead = seconds_between_saves, steps_ahead
        self._requests: collections.deque[SupportsInt] = collections.deque()
        self._saved_at = time.monotonic()
        self._signal = 0

    def decide(self) -> int:
        """Call it once a dispatch. It answers what was asked `steps_ahead` calls ago, so that no device waits."""
        is_due = time.monotonic() - self._saved_at >= self._seconds_between_saves
        self._requests.append(highest_of_hosts(self._signal or (SAVE if is_due else GO_ON)))
        return int(jax.device_get(self._requests.popleft())) if len(self._requests) > self._steps_ahead else GO_ON

    def note_save(self) -> None:
        self._requests.clear()
        self._saved_at = time.monotonic()

    def _catch(self, number: int, _: object) -> None:
        self._signal = number

    def __enter__(self) -> Self:
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        self._handlers = {number: signal.signal(number, self._catch) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
