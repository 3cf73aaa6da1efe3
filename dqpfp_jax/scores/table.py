"""Scores as a table for the terminal."""

from collections.abc import Mapping

from dqpfp_jax.scores.definitions import SCORES

HEADINGS = {key: score.heading for key, score in SCORES.items()}


def format_table(results: Mapping[str, Mapping[str, float]]) -> str:
    """Returns a text table with one row for each named summary."""
    rows = [["Test set", "Pictures", *HEADINGS.values()]]
    for name, summary in results.items():
        rows.append([name, f"{summary['count']:.0f}", *(f"{summary[key]:.4f}" for key in HEADINGS)])
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in rows)
