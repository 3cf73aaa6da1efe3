"""From findings to the files of a report."""

from collections.abc import Sequence
from typing import NamedTuple

import matplotlib.style

from dqpfp_jax.report import formats, grids, plots
from dqpfp_jax.report.conditions import Trial
from dqpfp_jax.report.findings import Findings
from dqpfp_jax.report.folder import file_stems
from dqpfp_jax.report.page import render_page
from dqpfp_jax.report.samples import Tile, spread_of, tiles_of
from dqpfp_jax.report.sets import FullSet, Picture, PictureSet
from dqpfp_jax.report.spreadsheets import Differences, spreadsheets
from dqpfp_jax.report.style import STYLE, Plate
from dqpfp_jax.report.tables import Table, Tables

BETA_PICTURES = 2


class Section(NamedTuple):
    """What a report says of one test set."""

    test_set: PictureSet
    tables: dict[str, Table]  # by the name of their files
    curves: Plate
    grid: Plate
    worst: list[tuple[str, list[Tile]]]


def build_report(tables: Tables, chosen: Sequence[Picture], worst: int) -> tuple[dict[str, bytes], str]:
    """The files by name, and the text for the terminal. `chosen` are for the grids, and `worst` is for the page."""
    findings = tables.findings
    differences = {test_set: tables.differences(test_set) for test_set in findings.results}
    with matplotlib.style.context(["default", STYLE]):
        sections = _sections(tables, differences, chosen, worst)
        study_plates = [plots.study_curves(findings), *_beta_plates(findings, chosen)] if findings.studies else []
        training = plots.training_curves(findings)
    overview = tables.overview() if len(sections) > 1 else None
    study_tables = tables.of_study()
    narrow = {name: table for section in sections for name, table in section.tables.items()} | study_tables
    every_table = {"overview": overview, **narrow} if overview else narrow

    page = render_page(
        findings,
        overview=overview,
        sections=sections,
        study_plates=study_plates,
        study_tables=study_tables.values(),
        training=training,
    )
    texts = {
        "index.html": page,
        "tables.md": formats.as_markdown(list(every_table.values()), findings.notes),
        "tables.tex": formats.as_latex_document(list(every_table.values()), findings.notes),
        **{f"tables/{name}.tex": formats.as_latex(table) for name, table in every_table.items()},
        **spreadsheets(findings, differences, tables.reference),
    }
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    for plate in filter(None, [*(p for each in sections for p in (each.curves, each.grid)), *study_plates, training]):
        files |= {f"figures/{plate.name}.pdf": plate.pdf, f"figures/{plate.name}.png": plate.png}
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
        choice = "Chosen pictures." if picked[test_set] else "Pictures evenly spaced from the worst to the best by S."
        curves = plots.threshold_curves(findings, test_set, f"curves-{stem}")
        sections.append(Section(test_set, own, curves, grids.map_grid(grid_rows, f"maps-{stem}", choice), gallery))
    return sections


def _beta_plates(findings: Findings, chosen: Sequence[Picture]) -> list[Plate]:
    studied = [(trial.test_set, trial.position) for trial in findings.trials]
    pictures = [(each, index) for each, index in chosen if isinstance(each, FullSet)] or studied[:BETA_PICTURES]
    trials = [Trial(*picture, next(other for other in reversed(studied) if other != picture)) for picture in pictures]
    methods = [each for each in findings.methods if each.runs and getattr(each.runs[0].network, "dpea", False)]
    stems = file_stems(method.name for method in methods)
    return [grids.beta_grid(method, trials, f"beta-{stem}") for method, stem in zip(methods, stems, strict=True)]
