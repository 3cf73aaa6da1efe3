"""Maps to per-picture records, and records to the scores of a set."""

from collections.abc import Iterable, Iterator

import numpy as np

from dqpfp_jax.report.analysis.score_cache import RECORD
from dqpfp_jax.scores import SCORES, PictureScores, score_each, summarise
from dqpfp_jax.scores.definitions import CURVES, NUMBERS
from dqpfp_jax.scores.summary import PairLoader

PAPERS_SCORES = ("s_measure", "max_f", "max_e", "mae")


def score_records(pairs: Iterable[PairLoader], *, weighted: bool = True) -> Iterator[np.ndarray]:
    """`score_each`, with each picture's scores as a `RECORD`."""
    for scores in score_each(pairs, weighted=weighted):
        yield np.array(tuple(getattr(scores, name, np.nan) for name in RECORD.names or ()), RECORD)


def scores_by_picture(records: np.ndarray) -> list[dict[str, float]]:
    """Each picture's scores, as if it were a set of its own."""
    columns = [
        getattr(np, score.over_thresholds)(records[score.curve], axis=-1) if score.curve else records[key]
        for key, score in SCORES.items()
    ]
    return [dict(zip(SCORES, row, strict=True)) for row in np.transpose(columns).tolist()]


def summary_of(records: np.ndarray) -> dict[str, float]:
    """What `dqpfp evaluate` gives for these pictures."""
    scores = summarise(PictureScores(**{name: record[name] for name in (*NUMBERS, *CURVES)}) for record in records)
    return {name: float(score) for name, score in scores.items()}
