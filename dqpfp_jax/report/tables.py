"""The report's tables, before they take any format."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dqpfp_jax.report import published
from dqpfp_jax.report.bootstrap import FEWEST_PICTURES, RESAMPLES, Difference, paired_difference
from dqpfp_jax.report.conditions import CLEAN, SERIES, alpha_verdict, change, has_alpha, per_picture, title_of
from dqpfp_jax.report.findings import Findings, Result
from dqpfp_jax.report.methods import Method
from dqpfp_jax.report.scoring import LOWER_IS_BETTER
from dqpfp_jax.report.sets import PictureSet
from dqpfp_jax.scores.table import HEADINGS

_LEAK = "† Trained on pictures of this set, and so never marked best."


class Cell(NamedTuple):
    value: str
    detail: str = ""  # a deviation or an interval
    is_marked: bool = False


ABSENT = Cell("n/a")


class Row(NamedTuple):
    label: str
    cells: list[Cell]
    is_quoted: bool = False  # published by others, not measured here


class Table(NamedTuple):
    title: str
    headings: list[str]  # of the cells
    rows: list[Row]
    caption: str
    mark_means: str = ""  # completes "Bold: " or "*: "
    groups: Sequence[str] = ()  # each spans an equal share of the headings


@dataclass(frozen=True)
class Tables:
    findings: Findings
    scores: Sequence[str]
    reference: Method
    decimals: int

    def of_set(self, test_set: PictureSet) -> Table:
        return self._scores(f"{test_set.name}, {_pictures(test_set)}", [test_set])

    def overview(self) -> Table:
        """Every set side by side, as the papers lay out their ablations."""
        sets = list(self.findings.results)
        return self._scores("All test sets", sets)._replace(groups=[f"{each.name}, {_pictures(each)}" for each in sets])

    def differences(self, test_set: PictureSet) -> dict[Method, dict[str, Difference]]:
        """Each other method's scores less the reference's."""
        results = dict(self.findings.results[test_set])
        if (reference := results.pop(self.reference, None)) is None:
            return {}
        return {
            method: {score: paired_difference(result.records, reference.records, score) for score in self.scores}
            for method, result in results.items()
        }

    def of_differences(self, test_set: PictureSet, differences: dict[Method, dict[str, Difference]]) -> Table:
        results = self.findings.results[test_set]
        rows = [
            Row(_flagged(method.name, results[method]), [self._difference(each) for each in by_score.values()])
            for method, by_score in differences.items()
        ]
        caption = _interval_caption(len(test_set.stems))
        if len(test_set.stems) >= FEWEST_PICTURES and any(method.runs for method in results):
            caption += " They leave out the variation between seeds."
        if any(result.trained_on for result in results.values()):
            caption += " † Trained on pictures of this set."
        title = f"{test_set.name}, {_pictures(test_set)}: difference from "
        title += _flagged(self.reference.name, results[self.reference])
        return Table(title, self._headings(), rows, caption, "the interval excludes 0")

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
        caption = ["Each degradation is at full strength.", *[_interval_caption(count)] * (count < FEWEST_PICTURES)]
        caption += ["† Trained on pictures of these sets."] * any(row.label.endswith("†") for row in rows)
        return Table(
            f"Depth study, {count} pictures: {title} with clean depth, and its change",
            ["Clean", *map(title_of, SERIES)],
            rows,
            " ".join(caption + remarks),
            "the paired 95 % interval over pictures excludes 0",
        )

    def _headings(self) -> list[str]:
        return [HEADINGS[score] for score in self.scores]

    def _scores(self, title: str, sets: list[PictureSet]) -> Table:
        methods = self.findings.methods
        columns = [self._column(test_set, score) for test_set in sets for score in self.scores]
        rows = [Row(_label(method), [column(method) for column in columns]) for method in methods]
        quoted = [published.published_scores(test_set).get(score) for test_set in sets for score in self.scores]
        caption = ["Lower is better for MAE."] * ("mae" in self.scores)
        if any(len(method.runs) > 1 for method in methods):
            caption.append("Mean ± sample standard deviation over seeds.")
        if any(result.trained_on for test_set in sets for result in self.findings.results[test_set].values()):
            caption.append(_LEAK)
        caption += [
            f"{method.name} was trained on generated scenes."
            for method in methods
            if method.runs and method.runs[0].on_generated_scenes
        ]
        caption += [
            f"{method.name} may have been trained on pictures of {test_set.name}."
            for test_set in sets
            for method, result in self.findings.results[test_set].items()
            if result.trained_on is None
        ]
        if any(quoted):
            cells = [Cell(f"{value:.{published.DECIMALS}f}") if value else ABSENT for value in quoted]
            rows.append(Row(published.LABEL, cells, is_quoted=True))
            caption.append(published.SOURCE)
        return Table(title, self._headings() * len(sets), rows, " ".join(caption), "the best measured here")

    def _column(self, test_set: PictureSet, score: str) -> Callable[[Method], Cell]:
        """Values are ranked as they are shown, so that those which round alike are marked alike."""
        results = self.findings.results[test_set]
        shown = {method: f"{result.mean(score):.{self.decimals}f}" for method, result in results.items()}
        rivals = [shown[method] for method, result in results.items() if not result.trained_on]
        best = (min if score in LOWER_IS_BETTER else max)(rivals, key=float) if len(rivals) > 1 else None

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


def _pictures(test_set: PictureSet) -> str:
    return f"{len(test_set.stems):,} picture{'s' * (len(test_set.stems) != 1)}"


def _label(method: Method) -> str:
    return f"{method.name} ({len(method.runs)} seeds)" if len(method.runs) > 1 else method.name


def _flagged(text: str, result: Result) -> str:
    return f"{text}†" if result.trained_on else text


def _interval_caption(count: int) -> str:
    if count < FEWEST_PICTURES:
        return f"An interval needs {FEWEST_PICTURES} pictures or more."
    return f"Paired 95 % intervals, from {RESAMPLES:,} resamples of the pictures."
