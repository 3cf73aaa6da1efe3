"""A note inside each picture that we write: what it was made from, and a digest that shows any later edit."""

import json
import re
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from dqpfp_jax.errors import InputError
from dqpfp_jax.runtime.files import sha256

PNG_HEADER_BYTES = 33
_HEAD_BYTES = 512
_NOTE = re.compile(rb'dqpfp-jax (\{[ -~]*?"\})')


class Seal(NamedTuple):
    """All but the command are digests, so a shared picture tells nothing of its author's disk."""

    command: str
    input_paths: str = ""
    input_contents: str = ""
    weights: str = ""
    settings: str = ""

    def has_the_input_of(self, other: "Seal") -> bool:
        """An input is the same one if it has only moved, or only been saved again."""
        is_same = self.input_paths == other.input_paths or self.input_contents == other.input_contents
        return is_same and self.command == other.command


def sealed(picture: bytes, seal: Seal) -> bytes:
    """A PNG with a text chunk after its header, or a JPEG with a comment after its first segment."""
    at, segment = _segment(picture, note_of(seal, sha256(picture)))
    return picture[:at] + segment + picture[at:]


def note_of(seal: Seal, digest: str) -> bytes:
    return f"dqpfp-jax {json.dumps(seal._asdict() | {'digest': digest[:32]})}".encode()


def read_seal(content: bytes) -> Seal | None:
    """Takes a file or the start of one. The picture may have been edited since."""
    found = _NOTE.search(content[:_HEAD_BYTES])
    try:
        return Seal(*(json.loads(found[1])[name] for name in Seal._fields)) if found else None
    except (ValueError, KeyError):
        return None


def is_unedited(content: bytes) -> bool:
    """Whether this is a sealed picture, byte for byte as it was written."""
    if not ((seal := read_seal(content)) and (found := _NOTE.search(content))):
        return False
    at, segment = _segment(content, found[0])
    return sealed(content[:at] + content[at + len(segment) :], seal) == content


def mixture_in(maps: Iterable[Path]) -> str:
    """Refuses maps that come from different weights. Returns a remark if they may come from different runs."""
    by_run: dict[tuple[str, str], list[Path]] = {}
    for file in filter(Path.is_file, maps):
        with file.open("rb") as stream:
            seal = read_seal(stream.read(_HEAD_BYTES)) or Seal("")
        by_run.setdefault((seal.weights, seal.settings), []).append(file)
    groups = ", and ".join(f"{len(files)} like {files[0].name}" for files in by_run.values())
    if len({weights for weights, _ in by_run} - {""}) > 1:
        raise InputError(
            f"the maps in {next(iter(by_run.values()))[0].parent} were predicted with different weights: {groups}."
            " Predict them all with the same weights."
        )
    return f"do not all come from one prediction with one set of depth options: {groups}" if len(by_run) > 1 else ""


def png_chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _segment(picture: bytes, note: bytes) -> tuple[int, bytes]:
    """Where the note goes in the file, and in what wrapping."""
    if picture.startswith(b"\x89PNG"):
        return PNG_HEADER_BYTES, png_chunk(b"tEXt", b"Software\0" + note)
    return 4 + int.from_bytes(picture[4:6]), b"\xff\xfe" + struct.pack(">H", len(note) + 2) + note
