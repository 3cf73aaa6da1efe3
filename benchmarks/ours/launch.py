"""`train.py` as users launch it, watched through its `metrics.jsonl`."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks.commands import ROOT
from benchmarks.workers import Failure

POLL_SECONDS = 0.005


def epochs(changes: Mapping[str, Any], steps: int, folder: Path) -> Iterator[None]:
    """One epoch at a time. The run is suspended in between, and like the twin's it saves no checkpoint."""
    endless = {"data.train": folder, "epochs": 10**6, "log_every": steps, "checkpoint_seconds": 10**9}
    with _launched({**changes, **endless}, os.environ) as (process, wait_for_log):
        while True:
            wait_for_log()
            process.send_signal(signal.SIGSTOP)
            yield
            process.send_signal(signal.SIGCONT)


def first_steps(changes: Mapping[str, Any]) -> Iterator[None]:
    """From the launch to the end of the first step, with nothing compiled before."""
    yield
    while True:
        with tempfile.TemporaryDirectory() as empty:
            caches = dict.fromkeys(("DQPFP_CACHE", "JAX_COMPILATION_CACHE_DIR"), empty)
            with _launched({**changes, "log_every": 1}, os.environ | caches) as (_, wait_for_log):
                wait_for_log()
        yield


@contextlib.contextmanager
def _launched(
    changes: Mapping[str, Any], environment: Mapping[str, str]
) -> Iterator[tuple[subprocess.Popen, Callable[[], None]]]:
    flags = [f"--config.{name}={value}" for name, value in changes.items() if name != "recipe"]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w") as output:
        workdir = Path(folder, "run")
        command = [sys.executable, "train.py", f"--config={changes['recipe']}", f"--workdir={workdir}", *flags]
        process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output, stderr=output)

        def log_size() -> int:
            log = workdir / "metrics.jsonl"
            return log.stat().st_size if log.exists() else 0

        def wait_for_log() -> None:
            known = log_size()
            while log_size() == known:
                if process.poll() is not None:
                    raise Failure(f"status {process.returncode}: {Path(output.name).read_text()[-400:]}")
                time.sleep(POLL_SECONDS)

        try:
            yield process, wait_for_log
        finally:
            process.kill()
            process.wait()
