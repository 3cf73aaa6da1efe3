"""Scores beside the settings that differ, as in Table 2 of DQPFPNet's paper."""

from collections.abc import Sequence
from typing import Any

from dqpfp_jax.report.analysis.ablations import Ablation
from dqpfp_jax.report.inputs.sets import PictureSet
from dqpfp_jax.report.render.tables import ABSENT, TICK, Table, Tables


def ablation_table(tables: Tables, ablation: Ablation, sets: Sequence[PictureSet]) -> Table:
    table = tables.of_methods(ablation.methods, sets)
    values = zip(*ablation.settings.values(), strict=True)
    rows = [row._replace(settings=list(map(_shown, own))) for row, own in zip(table.rows, values, strict=True)]
    has_ticks = any(TICK in row.settings for row in rows)
    return table._replace(
        title=f"Ablation of {type(ablation.methods[0].runs[0].network).__name__}: {table.title}",
        settings=[_heading(name, ablation) for name in ablation.settings],
        rows=rows,
        caption=f"{'A tick means that a switch is on. ' * has_ticks}{table.caption}".strip(),
        mark_means="the best of these, whether or not the difference is clear",
    )


def _heading(name: str, ablation: Ablation) -> str:
    short = name.removeprefix("model.")
    return name if short in ablation.settings else short


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return TICK * value
    return ABSENT.value if value is None else str(value)
