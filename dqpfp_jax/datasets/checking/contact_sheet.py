"""A picture of what the network is given."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.io.pixels import resize
from dqpfp_jax.runtime.files import digest_of
from dqpfp_jax.runtime.guard import Guard
from dqpfp_jax.runtime.seals import Seal, sealed

SAMPLES = 12
_COLUMNS = 3
_TILE = 160
_MARGIN = 18


def write_contact_sheet(datasets: Sequence[StoredDataset], file: Path, *, overwrite: bool = False) -> None:
    """As a PNG or a JPEG, by the file's suffix."""
    content = io.BytesIO()
    _draw(datasets).save(content, "PNG" if file.suffix.lower() == ".png" else "JPEG")
    identities, fingerprints = zip(
        *((each.triples.identity, each.describe()["fingerprint"]) for each in datasets), strict=True
    )
    guard = Guard([path for dataset in datasets for path in dataset.triples.paths()], overwrite=overwrite)
    guard.write(file, sealed(content.getvalue(), Seal("check", digest_of(identities), digest_of(fingerprints))))


def _draw(datasets: Sequence[StoredDataset]) -> Image.Image:
    """Picture, depth (near is bright) and mask for evenly spaced triples of each dataset."""
    samples = [
        (dataset, index)
        for dataset in datasets
        for index in np.linspace(0, len(dataset) - 1, min(len(dataset), SAMPLES)).astype(int)
    ]
    width, height = 3 * _TILE + _MARGIN, _TILE + _MARGIN
    sheet = Image.new("RGB", (_COLUMNS * width, max(1, -(-len(samples) // _COLUMNS)) * height), "white")
    for position, (dataset, index) in enumerate(samples):
        left, top = position % _COLUMNS * width, position // _COLUMNS * height
        ImageDraw.Draw(sheet).text((left + 2, top + 3), f"{dataset.name}/{dataset.decoded.stems[index]}", "black")
        rgb, depth, mask = (array[0] for array in dataset.take(np.array([index])))
        for column, tile in enumerate([rgb, (depth >> 8).astype(np.uint8), mask]):
            sheet.paste(Image.fromarray(resize(tile, _TILE)), (left + column * _TILE, top + _MARGIN))
    return sheet
