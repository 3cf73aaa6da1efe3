"""What a run shows while it trains: a progress bar, `metrics.jsonl` and TensorBoard."""

import collections
import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from etils import epath
from scipy.special import expit
from tensorboardX import summary
from tqdm import tqdm

from dqpfp_jax.datasets.dataset import Batch
from dqpfp_jax.runtime.files import wait_for_disk, write_atomically
from dqpfp_jax.runtime.paths import is_in_bucket
from dqpfp_jax.training.buckets import append
from dqpfp_jax.training.logs.events import event, event_file, opening, remove_events_after
from dqpfp_jax.training.workdir import METRICS, TENSORBOARD

Callback = Callable[[dict[str, Any]], object]

AVERAGED = ("loss", "map_loss", "side_loss", "gate_loss", "input_wait_seconds", "gradient_norm")


class Logs(contextlib.AbstractContextManager):
    """`metrics.jsonl` gets a line for every step. The bar and TensorBoard get means over `every` steps."""

    def __init__(
        self, workdir: epath.Path, *, done: int, steps: int, batch_size: int, every: int, callback: Callback | None
    ) -> None:
        self._metrics, self._board = workdir / METRICS, workdir / TENSORBOARD
        self._batch_size, self._every, self._callback = batch_size, every, callback
        # What a killed run logged after its last checkpoint is about to be repeated.
        lines = self._metrics.read_bytes().splitlines(keepends=True) if self._metrics.exists() else []
        write_atomically(self._metrics, b"".join(lines[:done]), durable=True)
        self._board.mkdir(parents=True, exist_ok=True)
        remove_events_after(self._board, done)

        self._window: list[dict[str, Any]] = []
        self._unwritten: dict[epath.Path, bytearray] = collections.defaultdict(bytearray)
        self._events: epath.Path | None = None
        self._committed = done
        self._bar = tqdm(
            total=steps,
            initial=done,
            bar_format="{percentage:3.0f}%|{bar}| step {n}/{total}{postfix}, {remaining} left",
            mininterval=0.2 if sys.stderr.isatty() else 30,
            miniters=1,
            smoothing=0,
        )
        self._since = time.perf_counter()

    def step(self, record: dict[str, Any]) -> None:
        """Takes `step`, `learning_rate`, `memory_bytes`, what is `AVERAGED`, and any validation scores."""
        if self._bar.n == self._bar.initial:  # The first step waited for the compiler, which says nothing of the rest.
            self._bar.unpause()
            self._since = time.perf_counter()
        self._window.append(record)
        self._unwritten[self._metrics] += f"{json.dumps(record)}\n".encode()
        self.scalars(
            record["step"], **{name: value for name, value in record.items() if name.startswith("validation/")}
        )
        if record["step"] % self._every == 0:
            self._summarise()
            if not is_in_bucket(self._metrics):  # where each write would upload the whole log again
                self._write()
        self._bar.update()
        if self._callback:
            self._callback(dict(record))

    def say(self, line: str) -> None:
        self._bar.write(line)
        sys.stdout.flush()

    def scalars(self, step: int, **values: float) -> None:
        for name, value in values.items():
            self._add_event(step, summary.scalar(name, value))

    def samples(self, step: int, batch: Batch, logits: np.ndarray) -> None:
        """A row for each picture: itself, its depth, its mask and the prediction."""
        greys = [batch.depth >> 8, batch.mask, expit(logits) * 255]
        columns = [batch.rgb, *(np.stack([grey.astype(np.uint8)] * 3, axis=-1) for grey in greys)]
        picture = np.vstack(list(np.concatenate(columns, axis=2)))
        self._add_event(step, summary.image("samples", picture, dataformats="HWC"))

    def commit(self) -> None:
        """Call it before each checkpoint, which must never be ahead of the logs."""
        self._summarise()
        self._write()
        for file in filter(None, (self._metrics, self._events)):
            wait_for_disk(file)
        self._events, self._committed = None, self._bar.n

    def _summarise(self) -> None:
        records, self._window = self._window, []
        if not records:
            return
        means = {name: statistics.fmean(record[name] for record in records) for name in AVERAGED}
        speed = (records[-1]["step"] - self._bar.initial - 1) * self._batch_size / (time.perf_counter() - self._since)
        self.scalars(
            records[-1]["step"],
            **means,
            **{name: records[-1][name] for name in ("learning_rate", "memory_bytes")},
            pictures_per_second=speed,
        )
        self._bar.set_postfix_str(f"loss {means['loss']:.3f}, {speed:.1f} pictures/s", refresh=False)

    def _add_event(self, step: int, content: Any) -> None:
        if not self._events:
            self._events = event_file(self._board, self._committed + 1)
            self._unwritten[self._events] += opening(self._committed + 1)
        self._unwritten[self._events] += event(step=step, summary=content)

    def _write(self) -> None:
        while self._unwritten:
            file, content = self._unwritten.popitem()
            append(file, bytes(content))

    def __exit__(self, *_: object) -> None:
        # Only an error leaves anything unwritten. Those last steps may explain it, and must not hide it.
        with self._bar, contextlib.suppress(OSError):
            self._write()
