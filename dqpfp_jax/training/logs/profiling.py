"""A profiler trace of the steps that `config.profile_steps` names."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import jax
from etils import epath

from dqpfp_jax.errors import InputError
from dqpfp_jax.training.buckets import writing_to


def profiled_steps(text: str) -> range:
    """From "10-12", "10" or nothing. They count from 1, as the logs do."""
    if not text:
        return range(0)
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 1 <= first <= last:
        raise InputError(f"config.profile_steps must be the first and last step, from 1, like 10-12, not {text!r}")
    return range(first, last + 1)


def require_steps_to_profile(profiled: range, steps: int) -> None:
    if profiled and profiled[-1] > steps:
        raise InputError(f"config.profile_steps names step {profiled[-1]}, but this run ends at step {steps}")


class Profiler(contextlib.ExitStack):
    def __init__(self, folder: epath.Path, steps: range) -> None:
        super().__init__()
        self._folder, self._steps, self._is_tracing = folder, steps, False

    @contextlib.contextmanager
    def around(self, step: int, state: Any) -> Iterator[None]:
        """Waiting for `state`, which the step starts from, keeps other steps' work out of the trace."""
        if self._is_tracing != (step in self._steps):
            jax.block_until_ready(state)
            self._is_tracing = not self._is_tracing
            if self._is_tracing:
                self.enter_context(jax.profiler.trace(self.enter_context(writing_to(self._folder))))
            else:
                self.close()
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            yield
