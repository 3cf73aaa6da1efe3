"""The one guard that every command's results are written through."""

import os
from collections.abc import Collection, Iterable

from dqpfp_jax.errors import InputError, WouldOverwrite
from dqpfp_jax.runtime.files import sha256, write_atomically
from dqpfp_jax.runtime.paths import UserPath, is_in_bucket, user_path
from dqpfp_jax.runtime.seals import Seal, is_unedited, read_seal


class Guard:
    """Never writes over an input or into a folder of inputs, however links and letter case disguise them.

    Any other file is replaced only if it is the unedited result of the same job, or with `overwrite`.
    """

    def __init__(self, inputs: Iterable[UserPath] = (), *, overwrite: bool = False) -> None:
        self._inputs = {_identity(path) for path in inputs} - {None}
        self.overwrite = overwrite

    def check(self, path: UserPath, *, seal: Seal | None = None, digests: Collection[str] = ()) -> None:
        """Call it before the work, so that no time is lost.

        A picture shows its job by its `seal`. For other files, `digests` are those of the job's earlier results.
        """
        file = user_path(path)
        if _identity(file) in self._inputs:
            raise InputError(f"{file} is an input, and is never written over. Write somewhere else.")
        if _identity(file.parent) in self._inputs:
            raise InputError(f"{file.parent} is a folder of inputs, which results would spoil. Write somewhere else.")
        if not file.exists():
            return
        if file.is_dir():
            raise InputError(f"{file} is a folder, where a file is to be written.")
        if not self.overwrite and (
            objection := _objection(file.read_bytes() if seal or digests else b"", seal, digests)
        ):
            raise WouldOverwrite(f"{file} {objection}")

    def write(self, path: UserPath, content: bytes, *, digests: Collection[str] = ()) -> None:
        """Atomically, and checked again, since the file may have been edited during the work."""
        file = user_path(path)
        self.check(file, seal=read_seal(content), digests=digests)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)


def _objection(old: bytes, seal: Seal | None, digests: Collection[str]) -> str:
    if digests:
        return "" if sha256(old) in digests else "has been edited since it was written"
    if not (seal and (old_seal := read_seal(old))):
        return "exists already"
    if not is_unedited(old):
        return "has been edited since it was written"
    return "" if seal.has_the_input_of(old_seal) else "is the result of another input"


def _identity(path: UserPath) -> object:
    if is_in_bucket(path):
        return os.fspath(path)
    try:
        status = os.stat(path)  # noqa: PTH116, which takes any kind of path
    except OSError:
        return None
    return status.st_dev, status.st_ino
