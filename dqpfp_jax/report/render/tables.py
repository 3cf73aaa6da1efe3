"""The report's tables, before they take any format."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dqpfp_jax.report.analysis import published
from dqpfp_jax.report.analysis.bootstrap import FEWEST_PICTURES, RESAMPLES, Difference
from dqpfp_jax.report.analysis.conditions import CLEAN, SERIES, alpha_verdict, change, has_alpha, per_picture, title_of
from dqpfp_jax.report.analysis.differences import MethodDifference, method_difference
from dqpfp_jax.report.analysis.findings import Findings, Result
from dqpfp_jax.report.inputs.methods import Method
from dqpfp_jax.report.inputs.sets import PictureSet
from dqpfp_jax.scores import SCORES

_LEAK = "† Trained on pictures of this set, and so never marked best."
_TOO_FEW = f"An interval needs {FEWEST_PICTURES} pictures or more."


class Cell(NamedTuple):
    value: str
    detail: str = ""  # a deviation or an interval
    is_marked: bool = False


ABSENT = Cell("n/a")
TICK = "\N{CHECK MARK}"


class Row(NamedTuple):
    label: str
    cells: list[Cell]
    is_quoted: bool = False  # published by others, not measured here
    settings: Sequence[str] = ()  # text, between the label and the cells


class Table(NamedTuple):
    title: str
    headings: list[str]  # of the cells
    rows: list[Row]
    caption: str
    mark_means: str = ""  # completes "Bold: " or "*: "
    groups: Sequence[str] = ()  # each spans an equal share of the headings
    settings: Sequence[str] = ()  # the headings of the rows' settings


@dataclass(frozen=True)
class Tables:
    findings: Findings
    scores: Sequence[str]
    reference: Method
    decimals: int

    def of_set(self, test_set: PictureSet) -> Table:
        return self._with_published([test_set])

    def overview(self) -> Table:
        """Every set side by side."""
        return self._with_published(list(self.findings.results))

    def differences(self, test_set: PictureSet) -> dict[Method, dict[str, MethodDifference]]:
        """Each other method's scores less the reference's."""
        results = dict(self.findings.results[test_set])
        if (reference := results.pop(self.reference, None)) is None:
            return {}
        return {
            method: {score: method_difference(result.records, reference.records, score) for score in self.scores}
            for method, result in results.items()
        }

    def of_differences(self, test_set: PictureSet, differences: dict[Method, dict[str, MethodDifference]]) -> Table:
        results, count = self.findings.results[test_set], len(test_set.stems)
        seeded = [method for method, by_score in differences.items() if by_score[self.scores[0]].covers_seeds]
        rows = [
            Row(
                _flagged(method.name, results[method]) + " (pictures only)" * bool(seeded and method not in seeded),
                [self._difference(each.difference)._replace(is_marked=each.is_clear) for each in by_score.values()],
            )
            for method, by_score in differences.items()
        ]
        caption = _coverage_caption(list(results), bool(seeded)) if count >= FEWEST_PICTURES else _TOO_FEW
        if any(result.trained_on for result in results.values()):
            caption += " † Trained on pictures of this set."
        title = f"{_title(test_set)}: difference from "
        title += _flagged(self.reference.name, results[self.reference])
        return Table(title, self._headings(), rows, caption, "the interval over seeds and pictures excludes 0")

    def of_study(self) -> dict[str, Table]:
        """What each degradation at full strength does to S, and to alpha."""
        studies = self.findings.studies
        methods = [method for method in self.findings.methods if method.runs and studies]
        gated = [method for method in methods if has_alpha(studies[method.runs[0]])]
        tables = {"depth-study-s": self._study("s_measure", "S", methods, [])} if methods else {}
        if gated:
            remarks = ["Alpha is averaged over the five levels."] + [
                f"In {method.name}, it {alpha_verdict([studies[run] for run in method.runs])}."
                for method in gated
                if len(self.findings.trials) >= FEWEST_PICTURES
            ]
            tables["depth-study-alpha"] = self._study("alpha", "alpha", gated, remarks)
        return tables

    def _study(self, quantity: str, title: str, methods: list[Method], remarks: list[str]) -> Table:
        count, rows = len(self.findings.trials), []
        for method in methods:
            results = [self.findings.results[trial.test_set][method] for trial in self.findings.trials]
            for run in method.runs:
                study = self.findings.studies[run]
                changes = [self._difference(change(study, each[-1], quantity)) for each in SERIES.values()]
                clean = Cell(f"{per_picture(study[CLEAN], quantity).mean():.{self.decimals}f}")
                label = method.run_name(run) + "†" * any(result.trained_on for result in results)
                rows.append(Row(label, [clean, *(cell._replace(detail="") for cell in changes)]))
        caption = ["Each degradation is at full strength.", *[_TOO_FEW] * (count < FEWEST_PICTURES)]
        caption += ["† Trained on pictures of these sets."] * any(row.label.endswith("†") for row in rows)
        return Table(
            f"Depth study, {count} pictures: {title} with clean depth, and its change",
            ["Clean", *map(title_of, SERIES)],
            rows,
            " ".join(caption + remarks),
            "the paired 95 % interval over pictures excludes 0",
        )

    def _headings(self) -> list[str]:
        return [SCORES[score].heading for score in self.scores]

    def of_methods(self, methods: Sequence[Method], sets: Sequence[PictureSet]) -> Table:
        """Their scores, with the best among them marked."""
        results = {
            each: {method: result for method, result in self.findings.results[each].items() if method in methods}
            for each in sets
        }
        columns = [self._column(results[test_set], score) for test_set in sets for score in self.scores]
        rows = [Row(_label(method), [column(method) for column in columns]) for method in methods]
        lower = [SCORES[score].heading for score in self.scores if SCORES[score].lower_is_better]
        caption = [f"Lower is better for {' and '.join(lower)}."] if lower else []
        if any(len(method.runs) > 1 for method in methods):
            caption.append("Mean ± sample standard deviation over seeds.")
        if any(result.trained_on for test_set in sets for result in results[test_set].values()):
            caption.append(_LEAK)
        caption += [
            f"{method.name} was trained on generated scenes."
            for method in methods
            if method.runs and method.runs[0].on_generated_scenes
        ]
        caption += [
            f"{method.name} is an unfinished run, at {method.runs[0].progress}."
            for method in methods
            if method.runs and method.runs[0].progress
        ]
        caption += [
            f"{method.name} may have been trained on pictures of {test_set.name}."
            for test_set in sets
            for method, result in results[test_set].items()
            if result.trained_on is None
        ]
        title, groups = (_title(sets[0]), []) if len(sets) == 1 else ("All test sets", list(map(_title, sets)))
        return Table(title, self._headings() * len(sets), rows, " ".join(caption), "the best measured here", groups)

    def _with_published(self, sets: list[PictureSet]) -> Table:
        table = self.of_methods(self.findings.methods, sets)
        quoted = [published.published_scores(test_set).get(score) for test_set in sets for score in self.scores]
        if not any(quoted):
            return table
        cells = [Cell(f"{value:.{published.DECIMALS}f}") if value else ABSENT for value in quoted]
        rows = [*table.rows, Row(published.LABEL, cells, is_quoted=True)]
        return table._replace(rows=rows, caption=f"{table.caption} {published.SOURCE}".strip())

    def _column(self, results: dict[Method, Result], score: str) -> Callable[[Method], Cell]:
        """Values are ranked as they are shown, so that those which round alike are marked alike."""
        shown = {method: f"{result.mean(score):.{self.decimals}f}" for method, result in results.items()}
        rivals = [shown[method] for method, result in results.items() if not result.trained_on]
        best = (min if SCORES[score].lower_is_better else max)(rivals, key=float) if len(rivals) > 1 else None

        def cell(method: Method) -> Cell:
            if (result := results.get(method)) is None:
                return ABSENT
            deviation = result.deviation(score)
            detail = "" if deviation is None else f"± {deviation:.{self.decimals}f}"
            return Cell(_flagged(shown[method], result), detail, shown[method] == best and not result.trained_on)

        return cell

    def _difference(self, difference: Difference) -> Cell:
        value, low, high = (f"{number:+.{self.decimals}f}" for number in difference)
        return Cell(value, "" if math.isnan(difference.low) else f"[{low}, {high}]", difference.is_clear)


def _title(test_set: PictureSet) -> str:
    return f"{test_set.label}, {len(test_set.stems):,} picture{'s' * (len(test_set.stems) != 1)}"


def _label(method: Method) -> str:
    return f"{method.name} ({len(method.runs)} seeds)" if len(method.runs) > 1 else method.name


def _flagged(text: str, result: Result) -> str:
    return f"{text}†" if result.trained_on else text


def _coverage_caption(methods: Sequence[Method], is_any_seeded: bool) -> str:
    """What the intervals cover, and why some differences cannot be marked."""
    caption = ["95 % intervals over seeds and pictures, from Welch's t with the paired variance over pictures."]
    caption *= is_any_seeded
    reasons = []
    if single := [method.name for method in methods if len(method.runs) == 1]:
        reasons.append(f"there is one seed of {', '.join(single)}")
    if folders := [method.name for method in methods if method.maps]:
        reasons.append(f"a folder of maps is one run ({', '.join(folders)})")
    if reasons:
        caption.append(
            f"{'Rows that say so have paired' if is_any_seeded else 'Paired'} 95 % intervals over pictures only, from"
            f" {RESAMPLES:,} resamples. These are never marked, since the variation between seeds is unknown:"
            f" {', and '.join(reasons)}."
        )
    return " ".join(caption)
