"""The runs' own results as a table, for a sweep that has no test set to report on."""

import statistics
from collections.abc import Sequence

from dqpfp_jax.runtime.files import read_json
from dqpfp_jax.scores.table import HEADINGS
from dqpfp_jax.sweep.runs import Run


def results_table(runs: Sequence[Run]) -> str:
    """A row for each config and set, with the mean and standard deviation over seeds."""
    groups: dict[tuple[str, str], list[dict[str, float]]] = {}
    for run in runs:
        results = read_json(run.workdir / "results.json")
        validated = (results.get("validation") or {}).get("scores", {})
        for name, scores in (results.get("test") or {"validation" if validated else "nothing": validated}).items():
            groups.setdefault((run.name, name), []).append(scores)
    keys = [key for key in HEADINGS if any(key in seeds[0] for seeds in groups.values())]
    rows = [["Config", "Scored on", "Seeds", *(HEADINGS[key] for key in keys)]]
    for names, seeds in groups.items():
        rows.append([*names, str(len(seeds)), *(_cell([each[key] for each in seeds if key in each]) for key in keys)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cell(values: Sequence[float]) -> str:
    spread = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.3f}{spread}" if values else "-"
