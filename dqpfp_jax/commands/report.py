"""`dqpfp report`: from weights and folders of maps to tables, figures and a page."""

import argparse
from pathlib import Path

from dqpfp_jax.data.inputs import CHOICES, DepthOptions
from dqpfp_jax.errors import InputError
from dqpfp_jax.report.build import build_report
from dqpfp_jax.report.findings import measure
from dqpfp_jax.report.folder import refuse_foreign_folder, write_files
from dqpfp_jax.report.methods import STARTER, gather_methods, read_argument
from dqpfp_jax.report.saved import SavedScores
from dqpfp_jax.report.scoring import PAPERS_SCORES
from dqpfp_jax.report.sets import USUAL_SIZE, find_pictures, open_sets
from dqpfp_jax.report.tables import Tables
from dqpfp_jax.scores.table import HEADINGS


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    args = _parse(parser, argv)
    refuse_foreign_folder(args.out)
    options = DepthOptions(args.near, args.zero, args.aspect)
    given = [read_argument(argument) for argument in args.methods]
    if any(each.kind != "maps" for each in given):
        from dqpfp_jax.process import tune_process  # loads JAX, which folders of maps do not need

        tune_process()
    sets = open_sets(args.test, options, next((each.run.image_size for each in given if each.run), USUAL_SIZE))
    methods = {method.name: method for method in gather_methods(given, sets)}
    if (reference := args.against or next(iter(methods))) not in methods:
        raise InputError(f"--against must be one of {', '.join(methods)}, not {reference!r}")
    chosen = find_pictures(args.picture, sets)

    saved = SavedScores()
    findings = measure(list(methods.values()), sets, args.study, saved)
    files, text = build_report(Tables(findings, args.scores, methods[reference], args.decimals), chosen, args.worst)
    write_files(args.out, files)
    print(text)
    print(f"\nScored {saved.computed:,} maps, and reused the scores of {saved.reused:,}.")
    print(f"Report: {args.out / 'index.html'}")
    return 0


def _parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    add = parser.add_argument
    add("methods", metavar="[NAME=]METHOD", nargs="+", help=f"a run, a weights file, a folder of maps, or {STARTER}")
    add("--test", metavar="DIR[,DIR]", action="append", required=True, help="datasets or masks, or folders of either")
    add("--out", metavar="DIR", type=Path, required=True, help="a new folder, or an earlier report")
    add("--against", metavar="NAME", help="the method that differences are taken from (default: the first)")
    add("--scores", metavar="KEY[,KEY]", type=_scores, default=PAPERS_SCORES, help=f"all, or of {', '.join(HEADINGS)}")
    add("--decimals", metavar="N", type=int, choices=range(1, 9), default=3, help="in tables (default: %(default)s)")
    add("--picture", metavar="SET/STEM", action="append", default=[], help="show it in the grids; may be repeated")
    add("--worst", metavar="N", type=int, default=8, help="pictures of each set on the page (default: %(default)s)")
    add("--study", metavar="N", type=int, default=24, help="pictures in the depth study, or 0 (default: %(default)s)")
    add("--near", default=DepthOptions.near, help="low, high, or by name: SSD=low (default: from masks)")
    add("--zero", default=DepthOptions.zero, choices=CHOICES["zero"], help="what zero depth means")
    add("--aspect", default=DepthOptions.aspect, choices=CHOICES["aspect"], help="stretch accepts other aspect ratios")
    args = parser.parse_intermixed_args(argv)
    if args.worst < 0:
        parser.error("--worst must be 0 or more")
    if args.study < 0 or args.study == 1:
        parser.error("--study must be 0, or 2 or more")
    args.out = args.out.expanduser()
    return args


def _scores(text: str) -> list[str]:
    scores = list(HEADINGS if text == "all" else dict.fromkeys(map(str.strip, text.split(","))))
    if unknown := [score for score in scores if score not in HEADINGS]:
        raise argparse.ArgumentTypeError(f"there is no score {unknown[0]!r}. Choose all, or of {', '.join(HEADINGS)}.")
    return scores
