"""What a run shows while it trains: a progress bar, `metrics.jsonl` and TensorBoard."""

import contextlib
import json
import os
import sys
import time
from typing import Any

import flax
import numpy as np
from clu import metrics
from etils import epath
from scipy.special import expit
from tensorboardX import SummaryWriter
from tqdm import tqdm

from dqpfp_jax.data.dataset import Batch
from dqpfp_jax.files import write_atomically
from dqpfp_jax.training.workdir import METRICS


@flax.struct.dataclass
class RunningMetrics(metrics.Collection):
    loss: metrics.Average.from_output("loss")  # type: ignore[valid-type]
    gradient_norm: metrics.Average.from_output("gradient_norm")  # type: ignore[valid-type]


class Logs(contextlib.AbstractContextManager):
    """`metrics.jsonl` gets a line for every step. The bar and TensorBoard get means over `every` steps."""

    def __init__(self, workdir: epath.Path, *, done: int, steps: int, batch_size: int, every: int) -> None:
        self._file, self._batch_size, self._every = workdir / METRICS, batch_size, every
        # What a killed run logged after its last checkpoint is about to be repeated.
        lines = self._file.read_bytes().splitlines(keepends=True) if self._file.exists() else []
        write_atomically(self._file, b"".join(lines[:done]))
        self._board = SummaryWriter(os.fspath(workdir / "tensorboard"), purge_step=done + 1, flush_secs=20)
        self._bar = tqdm(
            total=steps,
            initial=done,
            bar_format="{percentage:3.0f}%|{bar}| step {n}/{total}{postfix}, {remaining} left",
            mininterval=0.2 if sys.stderr.isatty() else 30,
            miniters=1,
            smoothing=0,
        )
        self._unwritten: list[dict[str, Any]] = []
        self._since = time.perf_counter()

    def step(self, record: dict[str, Any]) -> None:
        """Takes `step`, `loss`, `gradient_norm`, `learning_rate` and anything else to keep."""
        if self._bar.n == self._bar.initial:  # The first step waited for the compiler, which says nothing of the rest.
            self._bar.unpause()
            self._since = time.perf_counter()
        self._unwritten.append(record)
        if record["step"] % self._every == 0:
            self.flush()
        self._bar.update()

    def flush(self) -> None:
        records, self._unwritten = self._unwritten, []
        if not records:
            return
        with self._file.open("a") as file:
            file.write("".join(f"{json.dumps(record)}\n" for record in records))
        window = {
            name: np.array([record[name] for record in records], np.float32) for name in RunningMetrics.__annotations__
        }
        means = {
            name: float(mean) for name, mean in RunningMetrics.single_from_model_output(**window).compute().items()
        }
        speed = (records[-1]["step"] - self._bar.initial - 1) * self._batch_size / (time.perf_counter() - self._since)
        self.scalars(
            records[-1]["step"], **means, learning_rate=records[-1]["learning_rate"], pictures_per_second=speed
        )
        self._bar.set_postfix_str(f"loss {means['loss']:.3f}, {speed:.1f} pictures/s", refresh=False)

    def scalars(self, step: int, **values: float) -> None:
        for name, value in values.items():
            self._board.add_scalar(name, value, step)

    def samples(self, step: int, batch: Batch, logits: np.ndarray) -> None:
        """A row for each picture: itself, its depth, its mask and the prediction."""
        greys = [batch.depth >> 8, batch.mask, expit(logits) * 255]
        columns = [batch.rgb, *(np.stack([grey.astype(np.uint8)] * 3, axis=-1) for grey in greys)]
        self._board.add_image("samples", np.vstack(list(np.concatenate(columns, axis=2))), step, dataformats="HWC")

    def __exit__(self, *_: object) -> None:
        with self._bar, self._board:
            self.flush()
