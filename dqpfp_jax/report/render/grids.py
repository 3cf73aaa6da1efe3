"""Figures that are rows of pictures: each method's maps, and DPEA's beta."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from dqpfp_jax.report.analysis.conditions import CLEAN, Condition, Trial
from dqpfp_jax.report.inputs.methods import Method
from dqpfp_jax.report.render.samples import Tile, depth_tile, first_run_name, fitted, picture_tile
from dqpfp_jax.report.render.style import WIDTH, RenderedFigure, finish

BETA_CONDITIONS = {"": CLEAN, "other scene": Condition("other_scene", 1.0)}
_BETA_COLOURS = "viridis"
_WIDEST_TILE, _NARROWEST_TILE, _GAP = 1.4, 0.7, 0.04  # inches
_LETTER_POINTS = 112  # An inch holds about this many letters, times their size in points.


def map_grid(rows: Sequence[tuple[str, list[Tile]]], name: str, caption: str) -> RenderedFigure:
    return finish(_grid(rows), name, caption)


def beta_grid(method: Method, trials: Sequence[Trial], name: str) -> RenderedFigure:
    from dqpfp_jax.report.analysis.study import degraded_outputs  # loads JAX

    cases = [(condition, trial) for trial in trials for condition in BETA_CONDITIONS.values()]
    labels = [label or trial.test_set.stems[trial.position] for trial in trials for label in BETA_CONDITIONS]
    rows = []
    for label, (_, trial), (depth, output) in zip(labels, cases, degraded_outputs(method.runs[0], cases), strict=True):
        picture = picture_tile(trial.test_set, trial.position)
        betas = np.moveaxis(np.asarray(output.gates["beta"]), -1, 0)
        gates = [
            Tile(
                f"Beta {level}" if len(betas) > 1 else "Beta",
                colormaps[_BETA_COLOURS](fitted(beta, picture.pixels), bytes=True)[..., :3],
            )
            for level, beta in enumerate(betas, start=1)
        ]
        rows.append((label, [picture, depth_tile(depth, picture.pixels), *gates]))
    figure = _grid(rows)
    width, height = figure.get_size_inches()
    bar = figure.add_axes((1 - 2 / width, -0.14 / height, 1.9 / width, 0.07 / height))
    figure.colorbar(ScalarMappable(Normalize(0, 1), _BETA_COLOURS), bar, orientation="horizontal", label="Beta")
    caption = f"{first_run_name(method)}: where DPEA lets depth through, with a picture's own depth and with another's."
    return finish(figure, name, caption)


def _grid(rows: Sequence[tuple[str, list[Tile]]]) -> Figure:
    """Tiles of one width that keep their shapes, with names above and to the left."""
    columns = len(rows[0][1])
    width = float(np.clip((WIDTH - 0.3) / columns - _GAP, _NARROWEST_TILE, _WIDEST_TILE))
    heights = [width * min(tiles[0].pixels.shape[0] / tiles[0].pixels.shape[1], 1.5) for _, tiles in rows]
    size = np.array([columns * (width + _GAP), sum(heights) + _GAP * len(rows)])
    figure = Figure(tuple(size))
    bottoms = size[1] - np.cumsum(np.add(heights, _GAP))
    for number, ((label, tiles), height, bottom) in enumerate(zip(rows, heights, bottoms, strict=True)):
        for column, tile in enumerate(tiles):
            left = column * (width + _GAP)
            axes = figure.add_axes(tuple(np.array([left, bottom, width, height]) / np.tile(size, 2)))
            axes.imshow(tile.pixels, cmap="gray", vmin=0, vmax=255, interpolation="none")
            axes.set_axis_off()
            if number == 0:
                title = tile.label.replace(", seed ", ", seed\N{NO-BREAK SPACE}")
                axes.set_title(textwrap.fill(title, int(_LETTER_POINTS * width / 7)), fontsize=7, pad=3)
        middle, points = (bottom + height / 2) / size[1], np.clip(_LETTER_POINTS * height / len(label), 4, 6.5)
        fitting = textwrap.fill(label, math.ceil(_LETTER_POINTS * height / points))
        figure.text(-_GAP / size[0], middle, fitting, size=points, rotation=90, ha="right", va="center", ma="center")
    return figure
