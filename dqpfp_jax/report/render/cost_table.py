"""The table of parameters, operations, file size and time."""

from collections.abc import Mapping, Sequence

from dqpfp_jax.report.analysis.costs import WARM_UP_PASSES, Cost
from dqpfp_jax.report.inputs.methods import Method
from dqpfp_jax.report.render.tables import ABSENT, Cell, Row, Table

_HEADINGS = ["Input", "Parameters", "GFLOPs", "File (MB)", "Time (ms)"]


def cost_table(methods: Sequence[Method], costs: Mapping[Method, Cost]) -> Table:
    rows = [
        Row(method.name, _cells(method, costs[method]) if method in costs else [ABSENT] * len(_HEADINGS))
        for method in methods
    ]
    caption = (
        "Parameters include frozen ones, and not BatchNorm's statistics. GFLOPs count the convolutions and matrix"
        " products for one map, with a multiply-add as two operations: halve them to compare with multiply-add counts."
        " The file is the weights as given, with 1,000,000 bytes to the MB."
    )
    if (cost := next(iter(costs.values()))).milliseconds is not None:
        caption += (
            f" Time is the median pass of the network alone at batch 1 on {cost.device}, synchronised, after"
            f" {WARM_UP_PASSES} passes to warm up. Methods of one architecture share one timing."
        )
    return Table("Size and speed", _HEADINGS, rows, caption)


def _cells(method: Method, cost: Cost) -> list[Cell]:
    size = method.runs[0].image_size
    numbers = [f"{size} x {size}", f"{cost.parameters:,}", f"{cost.gflops:.3f}", f"{cost.file_bytes / 1e6:.2f}"]
    return [*map(Cell, numbers), ABSENT if cost.milliseconds is None else Cell(f"{cost.milliseconds:.1f}")]
