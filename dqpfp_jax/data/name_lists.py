"""Text files that list the stems of a split."""

import codecs
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

from dqpfp_jax.data.decoding import read_file
from dqpfp_jax.data.pairing import loose_stem


def read_name_list(path: Path, stems: Collection[str], problems: list[str]) -> set[str]:
    """The stems that a list names. Adds a problem for each line that names no picture, or one a second time."""
    content = read_file(path).content
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # what PowerShell's > writes
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    by_loose_stem = {loose_stem(stem): stem for stem in stems}
    listed: set[str] = set()
    for line in filter(None, map(str.strip, text.splitlines())):
        # A line is a stem, a file name or a path with either slash, perhaps followed by further columns.
        files = [PureWindowsPath(line), PureWindowsPath(line.split()[0])]
        readings = [reading for file in files for reading in (file.name, file.stem)]
        matches = (each if each in stems else by_loose_stem.get(loose_stem(each)) for each in readings)
        stem = next(filter(None, matches), None)
        if stem is None:
            problems.append(f"{path} lists {line}, and there is no such picture")
        elif stem in listed:
            problems.append(f"{path} lists {line} twice")
        else:
            listed.add(stem)
    return listed
