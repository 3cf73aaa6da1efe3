"""Maps to per-picture records, and records to the scores of a set."""

import dataclasses
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from dqpfp_jax.data.pairing import refuse
from dqpfp_jax.data.threads import map_in_threads
from dqpfp_jax.errors import InputError
from dqpfp_jax.report.saved import RECORD
from dqpfp_jax.scores import PictureScores, score_map, summarise
from dqpfp_jax.scores.summary import PairLoader

PAPERS_SCORES = ("s_measure", "max_f", "max_e", "mae")
LOWER_IS_BETTER = {"mae"}
_FIELDS = [field.name for field in dataclasses.fields(PictureScores)]


def score_records(pairs: Iterable[PairLoader], *, weighted: bool = True) -> Iterator[np.ndarray]:
    """A `RECORD` for each loader of a map and its mask. If any raise `InputError`, one error reports them all."""

    def score(load: PairLoader) -> np.ndarray | InputError:
        try:
            saliency, mask = load()
            if saliency.shape != mask.shape:
                saliency = cv2.resize(saliency, (mask.shape[1], mask.shape[0]), interpolation=cv2.INTER_LINEAR)
            scores = score_map(saliency, mask, weighted=weighted)
        except InputError as error:
            return error
        return np.array(tuple(getattr(scores, name, np.nan) for name in RECORD.names or ()), RECORD)

    problems = []
    for result in map_in_threads(score, pairs):
        if isinstance(result, InputError):
            problems.append(str(result))
        elif not problems:
            yield result
    refuse(problems)


def summary_of(records: np.ndarray) -> dict[str, float]:
    """What `dqpfp evaluate` gives for these pictures."""
    scores = summarise(PictureScores(**{name: record[name] for name in _FIELDS}) for record in records)
    return {name: float(score) for name, score in scores.items()}
