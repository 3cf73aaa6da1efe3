"""The scores of a whole test set."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cv2
import numpy as np

from dqpfp_jax.errors import InputError, refuse
from dqpfp_jax.runtime.threads import MOST_THREADS, map_in_threads
from dqpfp_jax.scores.definitions import SCORES
from dqpfp_jax.scores.picture import PictureScores, score_map

PairLoader = Callable[[], tuple[np.ndarray, np.ndarray]]

AHEAD = 2 * MOST_THREADS


def summarise(scores: Iterable[PictureScores]) -> dict[str, float]:
    """Averages the scores of a dataset's images. Max F and max E are the peaks of the averaged curves."""
    count = 0
    totals: dict[str, Any] = defaultdict(float)
    for picture in scores:
        count += 1
        for name, score in vars(picture).items():
            totals[name] += score
    if not count:
        raise InputError("There are no maps to score.")
    return {"count": count} | {key: score.of_set(totals[score.attribute] / count) for key, score in SCORES.items()}


def score_pairs(pairs: Iterable[PairLoader]) -> dict[str, float]:
    """Scores the (map, mask) that each loader returns, on several threads, and returns the summary."""
    return summarise(score_each(pairs))


def score_each(pairs: Iterable[PairLoader], *, weighted: bool = True) -> Iterator[PictureScores]:
    """Calls each loader for a (map, mask) and scores it at the mask's size, on several threads and in order.

    Only a few loaders are taken ahead, so memory does not grow with the set. Once one raises `InputError`, no more
    scores come, but the rest still run, and one error reports them all.
    """

    def score(load: PairLoader) -> PictureScores | InputError:
        try:
            saliency, mask = load()
            if saliency.shape != mask.shape:
                saliency = cv2.resize(saliency, (mask.shape[1], mask.shape[0]), interpolation=cv2.INTER_LINEAR)
            return score_map(saliency, mask, weighted=weighted)
        except InputError as error:
            return error

    problems = []
    for result in map_in_threads(score, pairs, ahead=AHEAD):
        if isinstance(result, InputError):
            problems.append(str(result))
        elif not problems:
            yield result
    refuse(problems)
