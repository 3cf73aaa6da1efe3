"""Writing files, on a disk or in a bucket, so that no reader and no crash ever finds half of one."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

from etils import epath


def is_in_bucket(path: str | os.PathLike) -> bool:
    return "://" in os.fspath(path)


def write_atomically(path: str | os.PathLike, content: bytes, *, durable: bool = False) -> None:
    """With `durable` it also outlasts a power cut. That waits for the disk, which hundreds of maps should not."""
    file = epath.Path(path)
    if is_in_bucket(file):  # An object appears whole or not at all.
        file.write_bytes(content)
        return
    partial = file.with_name(f".{file.name}.partial")
    try:
        with naming_in_errors(file):
            partial.write_bytes(content)
        if durable:
            wait_for_disk(partial)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: str | os.PathLike, value: Any) -> None:
    write_atomically(path, f"{json.dumps(value, indent=2)}\n".encode(), durable=True)


def wait_for_disk(file: epath.Path) -> None:
    """Returns once what was written to the file would outlast a power cut."""
    if not is_in_bucket(file):
        with naming_in_errors(file), file.open("ab") as opened:
            os.fsync(opened.fileno())


@contextlib.contextmanager
def naming_in_errors(file: epath.Path) -> Iterator[None]:
    """Python's error for a full disk does not say which."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or os.fspath(file)
        raise
