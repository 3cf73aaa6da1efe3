"""Scores every method on every test set, and notes whatever could mislead a reader."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tqdm import tqdm

from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.io.masks import grey_share
from dqpfp_jax.report.analysis.conditions import Study, Trial, choose_trials
from dqpfp_jax.report.analysis.published import why_unpublished
from dqpfp_jax.report.analysis.score_cache import ScoreCache
from dqpfp_jax.report.analysis.scoring import score_records, summary_of
from dqpfp_jax.report.inputs.map_folder import MapFolder
from dqpfp_jax.report.inputs.methods import Method, pooling_notes
from dqpfp_jax.report.inputs.sets import FullSet, PictureSet

if TYPE_CHECKING:
    from dqpfp_jax.report.inputs.runs import Run


class Result(NamedTuple):
    """One method on one set."""

    records: np.ndarray  # [sources, pictures]
    summaries: list[dict[str, float]]  # for each source
    trained_on: int | None  # how many of the pictures; None if that is in doubt

    def mean(self, score: str) -> float:
        return float(np.mean([summary[score] for summary in self.summaries]))

    def deviation(self, score: str) -> float | None:
        """The sample standard deviation over seeds."""
        values = [summary[score] for summary in self.summaries]
        return float(np.std(values, ddof=1)) if len(values) > 1 else None


@dataclass
class Findings:
    methods: Sequence[Method]
    results: dict[PictureSet, dict[Method, Result]]  # only what could be scored
    trials: list[Trial] = field(default_factory=list)
    studies: "dict[Run, Study]" = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def worst_first(self, test_set: PictureSet) -> list[int]:
        """The pictures by S, averaged over the methods."""
        scores = [result.records["s_measure"].mean(axis=0) for result in self.results[test_set].values()]
        return np.argsort(np.mean(scores, axis=0), kind="stable").tolist()


def measure(methods: Sequence[Method], sets: Sequence[PictureSet], study_size: int, cache: ScoreCache) -> Findings:
    for method in methods:
        if all(gaps := [method.sources[0].gap(test_set) for test_set in sets]):
            reasons = "".join(f"\n  {test_set.name}: {gap}" for test_set, gap in zip(sets, gaps, strict=True))
            raise InputError(f"{method.name} ({method.sources[0].path}) cannot be scored on any test set.{reasons}")
    scored = [each for each in sets if any(not method.sources[0].gap(each) for method in methods)]
    findings = Findings(methods, {test_set: {} for test_set in scored})
    if any(method.runs for method in methods):
        trials = choose_trials(
            [each for each in scored if isinstance(each, FullSet) and not each.lacks_depth], study_size
        )
        findings.trials = trials if len(trials) > 1 else []
    for method in methods:
        for test_set in scored:
            if not method.sources[0].gap(test_set):
                findings.results[test_set][method] = _result(method, test_set, cache)
        for run in method.runs if findings.trials else []:
            from dqpfp_jax.report.analysis.study import study_run  # loads JAX

            findings.studies[run] = study_run(run, findings.trials, cache)
    findings.notes += pooling_notes(methods)
    findings.notes += [note for method in methods for note in _method_notes(method, findings)]
    findings.notes += [note for test_set in scored for note in _set_notes(test_set, findings.results[test_set])]
    findings.notes += [note for test_set in sets for note in _gap_notes(test_set, methods)]
    return findings


def _result(method: Method, test_set: PictureSet, cache: ScoreCache) -> Result:
    records = np.stack([_records(source, test_set, cache) for source in method.sources])
    trained_on: int | None = 0
    if method.runs and isinstance(test_set, FullSet):
        from dqpfp_jax.report.analysis.leakage import count_trained_on  # loads JAX

        trained_on = count_trained_on(method.runs[0], test_set.dataset(method.runs[0].image_size))
    return Result(records, [summary_of(each) for each in records], trained_on)


def _records(source: "MapFolder | Run", test_set: PictureSet, cache: ScoreCache) -> np.ndarray:
    def compute(indices: list[int]) -> Iterator[np.ndarray]:
        records = score_records(source.pairs(test_set, indices))
        yield from tqdm(records, f"{source.path.name} on {test_set.name}", len(indices), False, delay=1, disable=None)

    return cache.records(source.keys(test_set), compute)


def _method_notes(method: Method, findings: Findings) -> Iterator[str]:
    if method.runs and method.runs[0].on_generated_scenes:
        yield f"{method.name} was trained on generated scenes, not real pictures."
    if method.runs and not method.runs[0].trained_on:
        yield f"The weights of {method.name} do not record what they were trained on."
    if method.runs and not all(training.get("datasets") for training in method.runs[0].weights.ancestry):
        yield f"{method.name} started from other weights, which do not record what they were trained on."
    if method.runs and method.runs[0].progress:
        yield f"{method.name} has not finished training. It is scored at {method.runs[0].progress}."
    if method.runs and method.runs[0].has_code_changed():
        yield f"The code of {method.name}'s network has changed since it was trained. It is scored with the new code."
    without_depth = [test_set.name for test_set in findings.results if test_set.lacks_depth]
    if without_depth and method.runs and not method.runs[0].saw_flat_depth:
        yield (
            f"{method.name} gets flat depth on {', '.join(without_depth)}, and has no record of training with that"
            f" ({setting('config.degrade.none')}). It may do far better with depth."
        )
    yield from (f"{method.name}'s {note}" for note in (method.maps.notes if method.maps else ()))
    for test_set, results in findings.results.items():
        count = results[method].trained_on if method in results else 0
        if count is None:
            yield (
                f"{method.name} may have been trained on pictures of {test_set.name}: a training set had a like name,"
                " and is not at hand to compare."
            )
        elif count:
            yield f"{method.name} was trained on {count} of the {len(test_set.stems)} pictures of {test_set.name} (†)."
        if method.runs and isinstance(test_set, FullSet) and _was_read_otherwise(method.runs[0], test_set):
            yield (
                f"{method.name} tested itself on other files of {test_set.name}, or with another"
                f" {setting('near')} or {setting('zero')}, so its results.json differs."
            )


def _gap_notes(test_set: PictureSet, methods: Sequence[Method]) -> Iterator[str]:
    gaps = {method.name: method.sources[0].gap(test_set) for method in methods}
    for gap in filter(None, dict.fromkeys(gaps.values())):
        yield f"{test_set.name} has no scores for {', '.join(name for name in gaps if gaps[name] == gap)}: {gap}."


def _was_read_otherwise(run: "Run", test_set: FullSet) -> bool:
    then = {each["name"]: each.get("fingerprint") for each in run.record("data.json").get("test", [])}
    return test_set.name in then and then[test_set.name] != test_set.dataset().describe()["fingerprint"]


def _set_notes(test_set: PictureSet, results: dict[Method, Result]) -> Iterator[str]:
    if reason := why_unpublished(test_set):
        yield f"{test_set.name} is not compared with the paper: {reason}."
    if isinstance(test_set, FullSet) and not test_set.lacks_depth:
        read = test_set.dataset().describe()
        if read["near_from_masks"] not in (None, read["near"]):
            yield f"Near is set to {read['near']} in {test_set.name}, although its masks say {read['near_from_masks']}."
    count = len(test_set.stems)
    grey = np.median([grey_share(test_set.mask(index)) for index in range(0, count, count // 8 + 1)])
    if grey > 0.1:
        yield f"The masks of {test_set.name} are largely grey. Are they a method's maps?"
    elif grey > 0:
        for method, result in results.items():
            if method.maps and np.median(np.ptp(result.records["precision"][..., 1:], axis=-1)) == 0:
                yield f"Swapped? The maps of {method.name} are black and white, and {test_set.name}'s masks are not."
