"""Writing a file so that no reader, and no crash, ever finds half of it."""

import json
import os
from typing import Any

from etils import epath


def write_atomically(path: str | os.PathLike, content: bytes) -> None:
    file = epath.Path(path)
    partial = file.with_name(f".{file.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: str | os.PathLike, value: Any) -> None:
    write_atomically(path, f"{json.dumps(value, indent=2)}\n".encode())
