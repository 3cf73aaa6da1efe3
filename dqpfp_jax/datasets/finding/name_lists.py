"""Text files that list the stems of a split."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath

from dqpfp_jax.datasets.finding.folder_roles import split_of, subfolders
from dqpfp_jax.datasets.finding.pairing import IMAGE_SUFFIXES, visible_entries
from dqpfp_jax.datasets.finding.stems import loose_stem, role_among, words_of
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.decoding import read_file

_LIST_FOLDERS = {"splits", "split", "lists", "list", "imagesets"}
_TEXT, _TABLES = (".txt", ".lst", ".list"), (".csv", ".tsv")
_OTHER_FORMATS = (".json", ".jsonl", ".yaml", ".yml", ".xlsx", ".xls", ".ods", ".mat", ".pkl", ".parquet", "")
_TRAINVAL = re.compile(r"(?<![a-z])train(ing)?[_ +&-]?(and[_ -]?)?val(id|idation)?(?![a-z])")
_ABOUT_SPLITS = re.compile(r"(?<![a-z])(train|test|val(?!u)|eval|split)")
_HEADING = re.compile(r"(rgb|colou?r|image|img|picture|file|name|stem|path|sample|frame|id|s|[ _-])+")


def find_name_lists(folder: Path) -> tuple[dict[Path, str], list[Path]]:
    """A dataset's lists with the split of each, and the files that look like lists and are not read.

    For each split, a text file comes before a table. `trainval` serves for training where there is no `train`.
    """
    places = [folder, *(child for child in subfolders(folder) if child.name.casefold() in _LIST_FOLDERS)]
    files = [Path(entry) for place in places for entry in visible_entries(place) if not entry.is_dir()]
    ranks = {
        path: (split, not split_of(path.stem), path.suffix.lower() in _TABLES)
        for path in files
        if path.suffix.lower() in _TEXT + _TABLES and (split := _split_of_list(path))
    }
    lists = {path: rank[0] for path, rank in ranks.items() if rank == min(r for r in ranks.values() if r[0] == rank[0])}
    similar = [path for path in files if path.suffix.lower() in _TEXT + _TABLES + _OTHER_FORMATS]
    return lists, [
        path for path in similar if path not in lists and (path in ranks or _ABOUT_SPLITS.search(path.stem.casefold()))
    ]


def read_name_list(path: Path, stems: Collection[str], problems: list[str]) -> set[str]:
    """The stems that a list names. Adds a problem for each line that names no picture, or one a second time."""
    content = read_file(path).content
    lines = content.decode(json.detect_encoding(content), errors="replace").splitlines()
    counts = Counter(map(loose_stem, stems))
    by_loose_stem = {key: stem for stem in stems if counts[key := loose_stem(stem)] == 1}

    def stem_of(entry: str) -> str | None:
        matches = (each if each in stems else by_loose_stem.get(loose_stem(each)) for each in _readings(entry))
        return next(filter(None, matches), None)

    if path.suffix.lower() in _TABLES:
        rows = _rows(path, lines)
        column = _name_column(rows[0]) if rows and not any(map(stem_of, filter(None, rows[0]))) else None
        entries = [row[0] for row in rows] if column is None else ["".join(row[column:][:1]) for row in rows[1:]]
    else:
        entries = list(filter(None, map(str.strip, lines)))
    listed: set[str] = set()
    for entry in entries:
        if (stem := stem_of(entry)) is None:
            problems.append(f"{path} lists {entry or 'an empty name'}, and there is no such picture")
        elif stem in listed:
            problems.append(f"{path} lists {entry} twice")
        else:
            listed.add(stem)
    return listed


def _split_of_list(path: Path) -> str | None:
    return split_of(path.stem) or split_of(_TRAINVAL.sub("train", path.stem.casefold()))


def _readings(entry: str) -> Iterator[str]:
    """An entry is a stem, a file name or a path with either slash, perhaps followed by further columns.

    A space begins a column only after a picture's extension or between paths, since `img 2` may be a name.
    """
    columns = entry.split()
    is_first_whole = columns and (_is_image(columns[0]) or all("/" in each or "\\" in each for each in columns))
    for text in (entry, entry.partition("\t")[0].strip(), *(columns[:1] if is_first_whole else [])):
        file = PureWindowsPath(text.strip('"'))
        yield file.name
        if _is_image(file.name):
            yield file.stem


def _is_image(name: str) -> bool:
    return PureWindowsPath(name).suffix.lower() in IMAGE_SUFFIXES


def _rows(path: Path, lines: list[str]) -> list[list[str]]:
    delimiter = max(",;\t", key="".join(lines).count)
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table ({error}). Save it with one name a line.") from error
    rows = [row for row in rows if any(row)]
    margin = min((next(index for index, cell in enumerate(row) if cell) for row in rows), default=0)
    return [row[margin:] for row in rows]


def _name_column(row: list[str]) -> int | None:
    """Where a heading says that the names are. An `id` may be a row number, so it comes last."""
    headings = {
        index: words_of(cell)
        for index, cell in enumerate(row)
        if _HEADING.fullmatch(cell.casefold()) and role_among(words_of(cell)) in ("pictures", None)
    }
    return min(headings, key=lambda index: "id" in headings[index], default=None)
