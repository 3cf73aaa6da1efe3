"""Parity's checks as a table and as JSON."""

import math
import re
from collections.abc import Sequence
from typing import Any

from dqpfp_jax.parity.differences import Check

ROW_DEPTH = 2
COLUMN = 12


def first_divergence(checks: Sequence[Check]) -> Check | None:
    """The earliest check that fails. Those after it usually fail as a consequence."""
    return next((check for check in checks if check.first_divergence), None)


def as_json(checks: Sequence[Check], notes: Sequence[str] = ()) -> dict[str, Any]:
    def number(error: float) -> float | None:
        return error if math.isfinite(error) else None

    failed = first_divergence(checks)
    return {
        "ok": failed is None,
        "first_divergence": failed and {"check": failed.name, "module": failed.first_divergence},
        "notes": list(notes),
        "checks": {
            check.name: {
                "ok": check.first_divergence is None,
                "dtype": check.dtype,
                "tolerance": check.tolerance,
                "worst": number(check.worst),
                "first_divergence": check.first_divergence,
                "modules": {module: number(error) for module, error in check.errors.items()},
            }
            for check in checks
        },
    }


def as_table(checks: Sequence[Check], notes: Sequence[str] = ()) -> str:
    """A row for each module near the top of the network, with the worst error inside it. `!` marks one too large."""
    worst: dict[str, dict[str, float]] = {}
    for check in sorted(checks, key=lambda check: -len(check.errors)):  # the fullest one sets the rows' order
        for module, error in check.errors.items():
            row = worst.setdefault(".".join(re.split(r"\.(?!\d)", module)[:ROW_DEPTH]), {})
            row[check.name] = max(row.get(check.name, 0), error)

    def cell(check: Check, error: float | None) -> str:
        return "" if error is None else f"{'!' * (error > check.tolerance)}{error:.1e}"

    rows = [
        ["module", *(check.name for check in checks)],
        ["", *(check.dtype for check in checks)],
        *([module, *(cell(check, row.get(check.name)) for check in checks)] for module, row in worst.items()),
        ["worst", *(cell(check, check.worst) for check in checks)],
        ["tolerance", *(cell(check, check.tolerance) for check in checks)],
    ]
    width = max(len(row[0]) for row in rows)
    lines = [(label.ljust(width) + "".join(text.rjust(COLUMN) for text in cells)).rstrip() for label, *cells in rows]
    return "\n".join([*lines, "", *notes, _verdict(first_divergence(checks))])


def _verdict(failed: Check | None) -> str:
    if failed is None or (module := failed.first_divergence) is None:
        return "JAX and PyTorch agree."
    return f"First divergence: {module} ({failed.name}), by {failed.errors[module]:.1e}."
