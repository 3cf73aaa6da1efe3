"""A picture of what the network is given."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from dqpfp_jax.data.pixels import resize
from dqpfp_jax.data.stored import StoredDataset

SAMPLES = 12
_COLUMNS = 3
_TILE = 160
_MARGIN = 18


def draw_contact_sheet(datasets: Sequence[StoredDataset]) -> Image.Image:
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
