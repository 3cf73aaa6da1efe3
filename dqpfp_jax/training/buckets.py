"""What it takes to keep a run in a bucket, whose objects can only be read and written whole."""

import contextlib
import tempfile
from collections.abc import Iterator

from etils import epath

from dqpfp_jax.runtime.files import naming_in_errors
from dqpfp_jax.runtime.paths import is_in_bucket

COMMITTED = "commit_success.txt"  # Orbax's mark of a whole checkpoint


def append(file: epath.Path, content: bytes) -> None:
    if is_in_bucket(file):
        file.write_bytes((file.read_bytes() if file.exists() else b"") + content)
    else:
        with naming_in_errors(file), file.open("ab") as opened:
            opened.write(content)


@contextlib.contextmanager
def writing_to(folder: epath.Path) -> Iterator[epath.Path]:
    """The folder, for a library that writes to disks only. A bucket gets the files afterwards."""
    if not is_in_bucket(folder):
        yield folder.resolve()
        return
    with tempfile.TemporaryDirectory() as scratch:
        local = epath.Path(scratch, folder.name)
        yield local
        _copy(local, folder)


@contextlib.contextmanager
def local_copy(folder: epath.Path) -> Iterator[epath.Path]:
    with tempfile.TemporaryDirectory() as scratch:
        _copy(folder, local := epath.Path(scratch, folder.name))
        yield local


def _copy(source: epath.Path, target: epath.Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.name == COMMITTED):
        if path.is_dir():
            _copy(path, target / path.name)
        else:
            (target / path.name).write_bytes(path.read_bytes())
