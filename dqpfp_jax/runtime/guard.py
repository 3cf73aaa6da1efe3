"""The one guard that every command's results are written through."""

import os
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from etils import epath

from dqpfp_jax.errors import InputError, WouldOverwrite
from dqpfp_jax.runtime.files import digest_of, file_sha256, naming_in_errors, partial_beside, sha256, write_atomically
from dqpfp_jax.runtime.paths import UserPath, is_in_bucket, user_path
from dqpfp_jax.runtime.seals import Seal, is_unedited, note_of, read_seal, sealed


class Guard:
    """Never writes over an input or into a folder of inputs, however links and letter case disguise them.

    Any other file is replaced only if it is the unedited result of the same job, or with `overwrite`. In a folder of
    `ground_truth`, not even that replaces a file that is not ours. A file with no room for its seal, such as a JSON
    list or a video, has it in the folder `notes`, under a name that an edit would change.
    """

    def __init__(
        self,
        inputs: Iterable[UserPath] = (),
        *,
        overwrite: bool = False,
        ground_truth: Iterable[UserPath] = (),
        notes: Path | None = None,
    ) -> None:
        self._inputs, self._ground_truth = (
            {_identity(path) for path in each} - {None} for each in (inputs, ground_truth)
        )
        self.overwrite, self._notes = overwrite, notes

    def check(self, path: UserPath, *, seal: Seal | None = None, digests: Collection[str] = ()) -> None:
        """Call it before the work, so that no time is lost.

        A result shows its job by its `seal`. For a file without one, `digests` are those of the job's earlier results.
        """
        file = user_path(path)
        if _identity(file) in self._inputs:
            raise InputError(f"{file} is an input, and is never written over. Choose another path.")
        if _identity(file.parent) in self._inputs:
            raise InputError(f"{file.parent} holds input files, so results cannot go there. Choose another folder.")
        if not file.exists():
            return
        if file.is_dir():
            raise InputError(f"{file} is a folder, so a file cannot be written there.")
        if _identity(file.parent) in self._ground_truth and not self.origin(file)[0]:
            raise InputError(f"{file.parent} holds the masks of these pictures. Choose another folder.")
        if not self.overwrite and (objection := self._objection(file, seal, digests)):
            raise WouldOverwrite(f"{file} {objection}")

    def origin(self, path: UserPath) -> tuple[Seal | None, bool]:
        """A file's seal, and whether the file is still as it was written."""
        if not self._has_note(path):
            content = user_path(path).read_bytes()
            return read_seal(content), is_unedited(content)
        note = self._note(Path(path), file_sha256(Path(path)))
        return (read_seal(note.read_bytes()), True) if note.is_file() else (None, False)

    def write(self, path: UserPath, content: bytes, *, seal: Seal | None = None, digests: Collection[str] = ()) -> None:
        """Atomically, and checked again, since the file may have been edited during the work."""
        file = user_path(path)
        if seal and self._has_note(file):
            with self.draft(Path(file)) as draft, naming_in_errors(file):
                draft.write_bytes(content)
                self.publish(draft, Path(file), seal)
            return
        content = sealed(content, seal) if seal else content
        self.check(file, seal=read_seal(content), digests=digests)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)

    def draft(self, file: Path) -> AbstractContextManager[Path]:
        """Where to write a file that is too long to hold in memory. It is lost unless it is published."""
        file.parent.mkdir(parents=True, exist_ok=True)
        return partial_beside(file)

    def publish(self, draft: Path, file: Path, seal: Seal) -> None:
        """The new note comes first and the old one goes last, so the file is known as ours wherever a crash falls."""
        self.check(file, seal=seal)
        note = self._note(file, digest := file_sha256(draft))
        old_note = self._note(file, file_sha256(file)) if file.exists() else note
        note.parent.mkdir(exist_ok=True)
        write_atomically(note, note_of(seal, digest))
        draft.replace(file)
        if old_note != note:
            old_note.unlink(missing_ok=True)

    def remove(self, file: Path) -> None:
        """For a file whose `origin` shows that it is ours and unedited."""
        note = self._note(file, file_sha256(file)) if self._has_note(file) else file
        file.unlink()
        note.unlink(missing_ok=True)

    def _objection(self, file: epath.Path, seal: Seal | None, digests: Collection[str]) -> str:
        if digests:
            return "" if sha256(file.read_bytes()) in digests else "has been edited since it was written"
        old_seal, is_as_written = self.origin(file) if seal else (None, False)
        if not (seal and old_seal):
            return "exists already, or has been edited" if self._has_note(file) else "exists already"
        if not is_as_written:
            return "has been edited since it was written"
        return "" if seal.has_the_input_of(old_seal) else "is the result of another input, or of other depth"

    def _has_note(self, path: UserPath) -> bool:
        return self._notes is not None and not os.fspath(path).endswith(".png")

    def _note(self, file: Path, digest: str) -> Path:
        assert self._notes
        return self._notes / digest_of([file.relative_to(self._notes.parent).as_posix(), digest])


def _identity(path: UserPath) -> object:
    if is_in_bucket(path):
        return os.fspath(path)
    try:
        status = os.stat(path)  # noqa: PTH116, which takes any kind of path
    except OSError:
        return None
    return status.st_dev, status.st_ino
