"""The scores of a whole test set."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np

from dqpfp_jax.data.pairing import refuse
from dqpfp_jax.errors import InputError
from dqpfp_jax.scores.picture import PictureScores, score_map

PairLoader = Callable[[], tuple[np.ndarray, np.ndarray]]

MOST_THREADS = 8  # Each holds a picture's working arrays, and all share one interpreter lock.
AHEAD = 2 * MOST_THREADS


def summarise(scores: Iterable[PictureScores]) -> dict[str, float]:
    """Averages over pictures. Max F and max E are the peaks of the averaged curves: one threshold for the set."""
    count = 0
    totals: dict[str, Any] = defaultdict(float)
    for picture in scores:
        count += 1
        for name, score in vars(picture).items():
            totals[name] += score
    if not count:
        raise InputError("There are no maps to score.")
    mean = PictureScores(**{name: total / count for name, total in totals.items()})
    return {
        "count": count,
        "mae": mean.mae,
        "s_measure": mean.s_measure,
        "max_f": float(mean.f_curve.max()),
        "mean_f": float(mean.f_curve.mean()),
        "adaptive_f": mean.adaptive_f,
        "max_e": float(mean.e_curve.max()),
        "mean_e": float(mean.e_curve.mean()),
        "adaptive_e": mean.adaptive_e,
        "weighted_f": mean.weighted_f,
    }


def score_pairs(pairs: Iterable[PairLoader]) -> dict[str, float]:
    """Calls each loader for a (map, mask) and scores it at the mask's size, on several threads, then summarises.

    Only a few loaders are taken ahead, so memory does not grow with the set. If any raise `InputError`, the rest
    still run, and one error reports them all.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(min(cores or 1, MOST_THREADS)) as pool:
        return summarise(_results(_submit_ahead(pool, pairs)))


def _load_and_score(load: PairLoader) -> PictureScores:
    saliency, mask = load()
    if saliency.shape != mask.shape:
        saliency = cv2.resize(saliency, (mask.shape[1], mask.shape[0]), interpolation=cv2.INTER_LINEAR)
    return score_map(saliency, mask)


def _submit_ahead(pool: ThreadPoolExecutor, pairs: Iterable[PairLoader]) -> Iterator[Future[PictureScores]]:
    """Yields in the order given, so that the sums do not depend on which thread finishes first."""
    pending: deque[Future[PictureScores]] = deque()
    for load in pairs:
        pending.append(pool.submit(_load_and_score, load))
        if len(pending) > AHEAD:
            yield pending.popleft()
    yield from pending


def _results(futures: Iterable[Future[PictureScores]]) -> Iterator[PictureScores]:
    problems = []
    for future in futures:
        try:
            yield future.result()
        except InputError as error:
            problems.append(str(error))
    refuse(problems)
