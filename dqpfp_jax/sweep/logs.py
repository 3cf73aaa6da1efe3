"""The file that a run's output goes to. Each attempt adds its command, and then what that printed."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from dqpfp_jax.errors import InputError

HEADING = b"# dqpfp sweep: "


def refuse_foreign_log(log: Path) -> None:
    if log.parent.exists() and not log.parent.is_dir():
        raise InputError(f"{log.parent} is a file, where a run's folder belongs. Move it, or choose another --out.")
    if log.exists():
        with log.open("rb") as file:
            if not HEADING.startswith(file.read(len(HEADING))):
                raise InputError(f"{log} was not written by a sweep. Move it, or choose another --out.")


def open_log(log: Path, command: Sequence[str]) -> BinaryIO:
    refuse_foreign_log(log)
    log.parent.mkdir(parents=True, exist_ok=True)
    file = log.open("ab", buffering=0)
    file.write(HEADING + shlex.join(command).encode(errors="backslashreplace") + b"\n")
    return file


def last_lines(log: Path, count: int = 12) -> list[str]:
    """Of the latest attempt."""
    attempt = log.read_bytes().rpartition(HEADING)[2] if log.is_file() else b""
    return attempt.decode(errors="replace").splitlines()[1:][-count:]
