"""Copies of datasets in tensorflow-datasets' format. They hold the files' own bytes, so one reader serves both."""

import contextlib
import functools
import importlib.util
import io
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from dqpfp_jax.datasets.finding.layouts import MissingHalfError, Split
from dqpfp_jax.datasets.triples import Triples
from dqpfp_jax.errors import InputError, refuse
from dqpfp_jax.io.decoding import Encoded, read_file
from dqpfp_jax.runtime.files import digest_of
from dqpfp_jax.runtime.paths import local_path

_VERSION = "1.0.0"
_FILES = ("rgb", "depth", "mask")
_SHARD_LENGTH = 1000


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """A private dataset has no entry in TFDS's public bucket, so nothing is asked of the network."""


class RgbdSaliency(tfds.core.dataset_builder.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Writes shard by shard, in order. TFDS's usual builder shuffles, and needs TensorFlow past 1,000 MiB."""

    VERSION = tfds.core.Version(_VERSION)

    def __init__(self, name: str, splits: dict[str, list[Triples]], data_dir: Path) -> None:
        self.name = name
        self._splits = splits
        super().__init__(data_dir=data_dir, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        contents = {
            split: [{"name": each.name, "stems": each.stems, "unlisted": each.unlisted} for each in datasets]
            for split, datasets in self._splits.items()
        }
        return _LocalInfo(
            builder=self,
            description="RGB-D salient object detection: the picture, depth and mask files of each sample, as bytes.",
            features=tfds.features.FeaturesDict(dict.fromkeys(("stem", *_FILES), np.str_)),
            metadata=tfds.core.MetadataDict(datasets=contents),
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: object) -> dict[str, list[functools.partial]]:
        return {
            split: [
                functools.partial(_examples, triples, start)
                for triples in datasets
                for start in range(0, len(triples.stems), _SHARD_LENGTH)
            ]
            for split, datasets in self._splits.items()
        }


def prepare_copy(name: str, splits: dict[str, list[Triples]]) -> Path:
    """Writes a copy, in place of an earlier one of that name, and returns its folder."""
    folder = _copy_folder(name)
    refuse([problem for datasets in splits.values() for triples in datasets for problem in triples.problems])
    if folder.exists():
        _open_builder(name)  # never replace a dataset that is not a copy
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as staging:
        builder = RgbdSaliency(name, splits, Path(staging))
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS would announce a download into the staging folder
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        shutil.rmtree(folder, ignore_errors=True)
        Path(builder.data_dir).rename(folder)
    return folder


def open_copy(name: str, split: Split) -> list[Triples]:
    """The datasets in a copy, as the folder that it was made from gave them."""
    builder, folder = _open_builder(name), _copy_folder(name)
    contents = builder.info.metadata["datasets"]
    stored_split = "full" if "full" in contents else split
    if stored_split not in contents:
        raise MissingHalfError(f"tfds:{name}", split, contents)
    records, lock = builder.as_data_source(stored_split), threading.Lock()

    def files(location: str, first: int, index: int) -> tuple[Encoded, Encoded, Encoded]:
        try:
            with lock:  # the source opens its shards lazily, which threads must not race on
                record = records[first + int(index)]
        except (RuntimeError, IndexError) as error:
            raise InputError(f"{folder} is damaged ({error}). Prepare it again with dqpfp tfds.") from error
        rgb, depth, mask = (
            Encoded(f"{location}/{file}/{os.fsdecode(record['stem'])}", record[file]) for file in _FILES
        )
        return rgb, depth, mask

    stamp = digest_of([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(folder.iterdir())])
    datasets, first = [], 0
    for entry in contents[stored_split]:
        location = f"tfds:{name}/{entry['name']}"
        datasets.append(
            Triples(
                **entry,
                location=location,
                layout=f"TFDS split {stored_split}",
                identity=digest_of([str(folder.resolve()), stored_split, entry["name"]]),
                stamp=stamp,
                files=functools.partial(files, location, first),
                problems=[],
            )
        )
        first += len(entry["stems"])
    return datasets


def _examples(triples: Triples, start: int) -> Iterator[tuple[int, dict[str, bytes]]]:
    for index, stem in enumerate(triples.stems[start : start + _SHARD_LENGTH], start):
        contents = (read_file(file).content for file in filter(None, triples.files(index)))
        yield index, {"stem": os.fsencode(stem), **dict(zip(_FILES, contents, strict=True))}


def _copy_folder(name: str) -> Path:
    if importlib.util.find_spec("array_record") is None:
        raise InputError(
            "TFDS copies need the package array_record, which comes with this project on Linux only."
            " Try pip install array_record, or use the dataset's own folder, which gives the same batches."
        )
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(f"{name!r} cannot name a TFDS dataset. Use letters, digits and _, with a letter first.")
    return local_path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets") / name / _VERSION


def _open_builder(name: str) -> Any:
    folder = _copy_folder(name)
    if not folder.is_dir():
        raise InputError(f"tfds:{name} does not exist in {folder.parents[1]}. Prepare it: dqpfp tfds DATASET {name}")
    builder = tfds.builder_from_directory(folder)
    if set(builder.info.features) != {"stem", *_FILES}:
        raise InputError(f"{folder} holds another kind of dataset, which dqpfp tfds did not prepare. Use another name.")
    return builder
