"""From findings to the files of a report."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib.style

from dqpfp_jax.report.analysis.ablations import find_ablations
from dqpfp_jax.report.analysis.conditions import Trial
from dqpfp_jax.report.analysis.costs import Cost
from dqpfp_jax.report.analysis.findings import Findings
from dqpfp_jax.report.folder import file_stems
from dqpfp_jax.report.inputs.methods import Method
from dqpfp_jax.report.inputs.sets import FullSet, Picture, PictureSet
from dqpfp_jax.report.render import formats, grids, plots
from dqpfp_jax.report.render.ablation_tables import ablation_table
from dqpfp_jax.report.render.cost_table import cost_table
from dqpfp_jax.report.render.page import render_page
from dqpfp_jax.report.render.samples import Tile, spread_of, tiles_of
from dqpfp_jax.report.render.spreadsheets import Differences, spreadsheets
from dqpfp_jax.report.render.style import STYLE, RenderedFigure, noting_missing_letters
from dqpfp_jax.report.render.tables import Table, Tables

BETA_PICTURES = 2


class Section(NamedTuple):
    """What a report says of one test set."""

    test_set: PictureSet
    tables: dict[str, Table]  # by the name of their files
    curves: RenderedFigure
    grid: RenderedFigure
    worst: list[tuple[str, list[Tile]]]


def build_report(
    tables: Tables, costs: Mapping[Method, Cost], chosen: Sequence[Picture], worst: int
) -> tuple[dict[str, bytes], str]:
    """The files by name, and the text for the terminal. `chosen` are for the grids, and `worst` is for the page."""
    findings = tables.findings
    differences = {test_set: tables.differences(test_set) for test_set in findings.results}
    with matplotlib.style.context(["default", STYLE]), noting_missing_letters(findings.notes):
        sections = _sections(tables, differences, chosen, worst)
        study_figures = [plots.study_curves(findings), *_beta_figures(findings, chosen)] if findings.studies else []
        training = plots.training_curves(findings)
    overview = (
        {"overview": tables.overview(), **_ablations(tables, list(findings.results))} if len(sections) > 1 else {}
    )
    cost_tables = {"costs": cost_table(findings.methods, costs)} if costs else {}
    study_tables = tables.of_study()
    narrow = (
        {name: table for section in sections for name, table in section.tables.items()} | study_tables | cost_tables
    )
    every_table = overview | narrow

    page = render_page(
        findings,
        overview=list(overview.values()),
        cost_tables=cost_tables.values(),
        sections=sections,
        study_figures=study_figures,
        study_tables=study_tables.values(),
        training=training,
    )
    texts = {
        "index.html": page,
        "tables.md": formats.as_markdown(list(every_table.values()), findings.notes),
        "tables.tex": formats.as_latex_document(list(every_table.values()), findings.notes),
        **{f"tables/{name}.tex": formats.as_latex(table) for name, table in every_table.items()},
        **spreadsheets(findings, differences, tables.reference, costs),
    }
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    for figure in filter(None, [*(p for each in sections for p in (each.curves, each.grid)), *study_figures, training]):
        files |= {f"figures/{figure.name}.pdf": figure.pdf, f"figures/{figure.name}.png": figure.png}
    notes = "\n".join(f"Note: {note}" for note in findings.notes)
    return files, "\n\n".join(filter(None, [*map(formats.as_text, narrow.values()), notes]))


def _sections(tables: Tables, differences: Differences, chosen: Sequence[Picture], worst: int) -> list[Section]:
    findings, sets = tables.findings, list(tables.findings.results)
    picked = {test_set: [index for owner, index in chosen if owner is test_set] for test_set in sets}
    in_grid = {test_set: picked[test_set] or spread_of(findings, test_set) for test_set in sets}
    in_gallery = {test_set: findings.worst_first(test_set)[:worst] for test_set in sets}
    tiles = tiles_of(findings, list({(each, index): 0 for each in sets for index in in_grid[each] + in_gallery[each]}))

    sections = []
    for test_set, stem in zip(sets, file_stems(each.name for each in sets), strict=True):
        grid_rows, gallery = (
            [(test_set.stems[index], tiles[test_set, index]) for index in shown[test_set]]
            for shown in (in_grid, in_gallery)
        )
        own = {f"scores-{stem}": tables.of_set(test_set)}
        if differences[test_set]:
            own[f"differences-{stem}"] = tables.of_differences(test_set, differences[test_set])
        own |= {f"{name}-{stem}": table for name, table in _ablations(tables, [test_set]).items()}
        choice = "Chosen pictures." if picked[test_set] else "Pictures evenly spaced from the worst to the best by S."
        curves = plots.threshold_curves(findings, test_set, f"curves-{stem}")
        sections.append(Section(test_set, own, curves, grids.map_grid(grid_rows, f"maps-{stem}", choice), gallery))
    return sections


def _ablations(tables: Tables, sets: Sequence[PictureSet]) -> dict[str, Table]:
    return {
        f"ablation{number if number > 1 else ''}": ablation_table(tables, ablation, sets)
        for number, ablation in enumerate(find_ablations(tables.findings.methods), start=1)
        if any(ablation.methods[0] in tables.findings.results[test_set] for test_set in sets)
    }


def _beta_figures(findings: Findings, chosen: Sequence[Picture]) -> list[RenderedFigure]:
    studied = [(trial.test_set, trial.position) for trial in findings.trials]
    pictures = [(each, index) for each, index in chosen if isinstance(each, FullSet) and not each.lacks_depth]
    pictures = pictures or studied[:BETA_PICTURES]
    trials = [Trial(*picture, next(other for other in reversed(studied) if other != picture)) for picture in pictures]
    methods = [
        each for each in findings.methods if each.runs and getattr(each.runs[0].gates.get("beta"), "ndim", 0) == 4
    ]
    stems = file_stems(method.name for method in methods)
    return [grids.beta_grid(method, trials, f"beta-{stem}") for method, stem in zip(methods, stems, strict=True)]
