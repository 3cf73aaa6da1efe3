"""Writing files, on a disk or in a bucket, so that no reader and no crash ever finds half of one."""

import contextlib
import functools
import hashlib
import json
import os
import secrets
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from etils import epath

from dqpfp_jax.errors import InputError
from dqpfp_jax.runtime.paths import UserPath, is_in_bucket

AnyPath = TypeVar("AnyPath", Path, epath.Path)


def write_atomically(path: UserPath, content: bytes, *, durable: bool = False) -> None:
    """With `durable` it also outlasts a power cut. That waits for the disk, which hundreds of maps should not."""
    file = epath.Path(path)
    if is_in_bucket(file):  # An object appears whole or not at all.
        file.write_bytes(content)
        return
    with partial_beside(file) as partial, naming_in_errors(file):
        partial.write_bytes(content)
        if durable:
            wait_for_disk(partial)
        partial.replace(file)


@contextlib.contextmanager
def partial_beside(file: AnyPath) -> Iterator[AnyPath]:
    """A hidden name under which to write the file. Whatever is left there at the end is removed."""
    partial = file.with_name(f".{secrets.token_hex(8)}.partial")  # Another process may be writing the same file.
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def keep_in_cache(file: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, zlib.compress(content, level=1))


def read_from_cache(file: Path) -> bytes | None:
    """None if it is absent or damaged."""
    with contextlib.suppress(OSError, zlib.error):
        return zlib.decompress(file.read_bytes())
    return None


def write_json(path: UserPath, value: Any) -> None:
    write_atomically(path, f"{json.dumps(value, indent=2)}\n".encode(), durable=True)


def read_json(file: epath.Path | os.PathLike) -> dict[str, Any]:
    """A JSON object, which is empty if there is no such file."""
    if not (file := epath.Path(file)).exists():
        return {}
    try:
        return {**json.loads(file.read_bytes())}
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged, or was not written by dqpfp-jax: {error}") from error


def wait_for_disk(file: epath.Path) -> None:
    """Returns once what was written to the file would outlast a power cut."""
    if not is_in_bucket(file):
        with naming_in_errors(file), file.open("ab") as opened:
            os.fsync(opened.fileno())


@contextlib.contextmanager
def naming_in_errors(file: os.PathLike) -> Iterator[None]:
    """Python's error for a full disk does not say which, and a temporary name would tell the user nothing."""
    try:
        yield
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(file)) if error.errno else error from None


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_sha256(file: Path) -> str:
    """Of a file of any length."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest_of(value: object) -> str:
    """A short name for anything that JSON can hold."""
    return sha256(json.dumps(value).encode())[:16]


@functools.cache
def source_digest(*folders: str) -> str:
    """Of the code in these folders of the package, for caches of what that code computes."""
    files = [file for folder in folders for file in sorted((Path(__file__).parents[1] / folder).rglob("*.py"))]
    return sha256(b"".join(file.read_bytes() for file in files))
