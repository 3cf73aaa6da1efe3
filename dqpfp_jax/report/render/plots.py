"""Precision-recall and F-measure curves, training curves, and the depth study."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullFormatter

from dqpfp_jax.report.analysis.conditions import SERIES, has_alpha, per_picture, title_of
from dqpfp_jax.report.analysis.findings import Findings
from dqpfp_jax.report.inputs.sets import PictureSet
from dqpfp_jax.report.render.style import WIDTH, RenderedFigure, add_legend, finish, line_style
from dqpfp_jax.scores import SCORES

if TYPE_CHECKING:
    from dqpfp_jax.report.inputs.runs import Run

_LOSS_POINTS = 120
_LEAST_STUDY_SPAN = 0.1  # or a change of a hundredth would fill the panel


def threshold_curves(findings: Findings, test_set: PictureSet, name: str) -> RenderedFigure:
    results = findings.results[test_set]
    figure = Figure((WIDTH, 2.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    for method, result in results.items():
        precision, recall, f = (result.records[curve].mean(axis=(0, 1)) for curve in ("precision", "recall", "f_curve"))
        style = line_style(method, findings.methods)
        left.plot(recall, precision, **style)
        right.plot(f, **style)
    left.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.005))
    right.set(xlabel="Threshold", ylabel="F-measure", xlim=(0, 255))
    for axes in (left, right):
        lowest_peak = min(np.max(line.get_ydata()) for line in axes.lines)
        axes.set_ylim(max(0, math.floor(10 * lowest_peak - 3) / 10), 1.005)  # The curves' ends would squeeze the rest.
        axes.set_title(test_set.label)
        axes.grid()
    add_legend(figure, {each: each.name + "†" * bool(results[each].trained_on) for each in results}, findings.methods)
    caption = f"Precision, recall and F at the 256 thresholds, averaged over {len(test_set.stems):,} pictures"
    return finish(figure, name, caption + (" and the seeds." if any(len(each.runs) > 1 for each in results) else "."))


def training_curves(findings: Findings) -> RenderedFigure | None:
    figure = Figure((WIDTH, 2.8), layout="constrained")
    validated = [
        key for key in SCORES if any(len(_selecting(run, key)) for each in findings.methods for run in each.runs)
    ]
    (axes, *others), labels = figure.subplots(1, 1 + len(validated), sharex=True, squeeze=False)[0], {}
    for method in findings.methods:
        for losses in filter(len, (run.curve("loss") for run in method.runs)):
            window = math.ceil(len(losses) / _LOSS_POINTS)
            means = losses[len(losses) % window :].reshape(-1, window, 2).mean(axis=1)
            axes.plot(*means.T, linewidth=1, **line_style(method, findings.methods))
            labels[method] = method.name
    if not labels:
        return None
    axes.set(xlabel="Step", ylabel="Training loss", yscale="log")
    bottom, top = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if top > 5 * bottom else MaxNLocator(5))
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid()
    for key, panel in zip(validated, others, strict=True):
        _draw_validation(panel, findings, key)
    axes.set_xlim(left=0)
    add_legend(figure, labels, findings.methods)
    caption = f"A line for each run, averaged to at most {_LOSS_POINTS} points. Different losses do not compare."
    caption += (
        " Beside the loss is the validation score that selects the weights. A dot marks the step that was kept."
        * bool(validated)
    )
    return finish(figure, "training", caption)


def _selecting(run: "Run", key: str) -> np.ndarray:
    """The run's validation curve, if this is the score that selects its weights."""
    return run.curve(f"validation/{key}") if run.config.get("validation.score") == key else np.empty((0, 2))


def _draw_validation(axes: Axes, findings: Findings, key: str) -> None:
    for method in findings.methods:
        style = line_style(method, findings.methods)
        for run in method.runs:
            steps, scores = _selecting(run, key).T
            axes.plot(steps, scores, linewidth=1, marker=".", markersize=2, **style)
            kept = steps == run.training.get("step")
            axes.scatter(steps[kept], scores[kept], 26, style["color"], edgecolors="white", linewidths=0.6, zorder=3)
    axes.set(xlabel="Step", ylabel=f"Validation {SCORES[key].heading}")
    axes.grid()


def study_curves(findings: Findings) -> RenderedFigure:
    methods = [method for method in findings.methods if method.runs]
    gated = [method for method in methods if has_alpha(findings.studies[method.runs[0]])]
    rows = [("s_measure", "S-measure", methods), ("alpha", "DQPW's alpha", gated)][: 1 + bool(gated)]
    figure = Figure((WIDTH, 0.45 + 1.45 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(SERIES), sharex="col", sharey="row", squeeze=False)
    for (quantity, label, chosen), row in zip(rows, grid, strict=True):
        row[0].set_ylabel(label)
        for conditions, axes in zip(SERIES.values(), row, strict=True):
            strengths = [condition.strength for condition in conditions]
            for method in chosen:
                studies = [findings.studies[run] for run in method.runs]
                values = np.array(
                    [[per_picture(study[each], quantity).mean() for each in conditions] for study in studies]
                )
                style = line_style(method, findings.methods)
                axes.plot(strengths, values.mean(axis=0), marker="o", markersize=2.2, linewidth=1.1, **style)
                axes.fill_between(
                    strengths, values.min(0), values.max(0), color=style["color"], alpha=0.15, linewidth=0
                )
            axes.set_xlim(-0.08, 1.08)
            axes.set_xticks(*(([0, 0.5, 1], ["0", "0.5", "1"]) if len(conditions) > 2 else ([0, 1], ["no", "yes"])))
            axes.grid(axis="y")
        bottom, top = row[0].get_ylim()
        if top - bottom < _LEAST_STUDY_SPAN:
            top = min((bottom + top + _LEAST_STUDY_SPAN) / 2, 1.005)
            row[0].set_ylim(top - _LEAST_STUDY_SPAN, top)
    for degradation, axes in zip(SERIES, grid[0], strict=True):
        axes.set_title(title_of(degradation))
    grid[-1, len(SERIES) // 2].set_xlabel(f"Strength, on {len(findings.trials)} pictures")
    add_legend(figure, {method: method.name for method in methods}, findings.methods)
    caption = (
        f"S and alpha on {len(findings.trials)} pictures as their depth is degraded. Alpha is the mean of five levels."
    )
    if not gated:
        caption = f"S on {len(findings.trials)} pictures as their depth is degraded. None of these networks has DQPW."
    return finish(figure, "depth-study", caption + " A band spans the seeds." * any(len(m.runs) > 1 for m in methods))
