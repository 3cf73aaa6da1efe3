"""The report's numbers as CSV, unrounded."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dqpfp_jax.report.analysis import published
from dqpfp_jax.report.analysis.ablations import find_ablations
from dqpfp_jax.report.analysis.conditions import SERIES, change, per_picture
from dqpfp_jax.report.analysis.costs import Cost
from dqpfp_jax.report.analysis.differences import MethodDifference
from dqpfp_jax.report.analysis.findings import Findings
from dqpfp_jax.report.analysis.scoring import PAPERS_SCORES, scores_by_picture, summary_of
from dqpfp_jax.report.inputs.methods import Method
from dqpfp_jax.report.inputs.sets import PictureSet
from dqpfp_jax.scores import SCORES

Line = dict[str, Any]
Differences = Mapping[PictureSet, dict[Method, dict[str, MethodDifference]]]


def spreadsheets(
    findings: Findings, differences: Differences, reference: Method, costs: Mapping[Method, Cost]
) -> dict[str, str]:
    """By file name, without those that would be empty."""
    files = {
        "scores.csv": _scores(findings),
        "differences.csv": _differences(differences, reference),
        "pictures.csv": _pictures(findings),
        "depth-study.csv": _study(findings),
        "costs.csv": _costs(findings, costs),
        "ablation.csv": _ablations(findings),
    }
    return {name: text for name, lines in files.items() if (text := as_csv(lines))}


def as_csv(lines: Iterable[Line]) -> str:
    lines, text = list(lines), io.StringIO()
    if lines:
        writer = csv.DictWriter(text, dict.fromkeys(column for line in lines for column in line))
        writer.writeheader()
        writer.writerows({column: _inert(value) for column, value in line.items()} for line in lines)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return None if isinstance(value, float) and math.isnan(value) else value


def _scores(findings: Findings) -> Iterator[Line]:
    for test_set, results in findings.results.items():
        start = {"test_set": test_set.name, "pictures": len(test_set.stems)}
        for method, result in results.items():
            trained_on = result.trained_on if method.runs else None
            line = {**start, "method": method.name, "seeds": len(method.runs) or None, "trained_on": trained_on}
            line |= {score: result.mean(score) for score in SCORES}
            yield line | {f"{score}_std": result.deviation(score) for score in SCORES} | _depth(test_set)
        if quoted := published.published_scores(test_set):
            yield {"test_set": test_set.name, "method": published.LABEL, **quoted}


def _differences(differences: Differences, reference: Method) -> Iterator[Line]:
    for test_set, by_method in differences.items():
        for method, by_score in by_method.items():
            for score, each in by_score.items():
                line: Line = {"test_set": test_set.name, "pictures": len(test_set.stems), "method": method.name}
                line |= {"against": reference.name, "score": score}
                line |= zip(("difference", "low", "high"), each.difference, strict=True)
                line |= {"covers": "seeds and pictures" if each.covers_seeds else "pictures", "starred": each.is_clear}
                yield line | _depth(test_set)


def _pictures(findings: Findings) -> Iterator[Line]:
    for test_set, results in findings.results.items():
        for method, result in results.items():
            for seed, records in zip([run.seed for run in method.runs] or [None], result.records, strict=True):
                for stem, scores in zip(test_set.stems, scores_by_picture(records), strict=True):
                    line = {"test_set": test_set.name, "picture": stem, "method": method.name, "seed": seed}
                    yield line | scores | _depth(test_set)


def _costs(findings: Findings, costs: Mapping[Method, Cost]) -> Iterator[Line]:
    for method in findings.methods if costs else []:
        line = {"image_size": method.runs[0].image_size, **costs[method]._asdict()} if method in costs else {}
        yield {"method": method.name, **line}


def _ablations(findings: Findings) -> Iterator[Line]:
    for methods, settings in find_ablations(findings.methods):
        for number, method in enumerate(methods):
            yield {"method": method.name} | {name: values[number] for name, values in settings.items()}


def _depth(test_set: PictureSet) -> Line:
    return {"depth": "no depth"} if test_set.lacks_depth else {}


def _study(findings: Findings) -> Iterator[Line]:
    runs = [(method, run) for method in findings.methods for run in method.runs if run in findings.studies]
    for method, run in runs:
        study = findings.studies[run]
        for degradation, conditions in SERIES.items():
            for condition in conditions:
                records = study[condition]
                line: Line = {"method": method.name, "seed": run.seed, "degradation": degradation}
                line |= {"strength": condition.strength, "pictures": len(records)}
                summary = summary_of(records)
                line |= {score: summary[score] for score in PAPERS_SCORES}
                line["alpha"] = per_picture(records, "alpha").mean()
                line |= {f"alpha_{level}": alpha for level, alpha in enumerate(records["alpha"].mean(axis=0), start=1)}
                for quantity in ("s_measure", "alpha"):
                    columns = (f"{quantity}_{part}" for part in ("change", "change_low", "change_high"))
                    line |= zip(columns, change(study, condition, quantity), strict=True)
                yield line
