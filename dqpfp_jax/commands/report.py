"""`dqpfp report`: from weights and folders of maps to tables, figures and a page."""

import argparse
import sys

from dqpfp_jax.commands.arguments import add_depth_options, add_network, path_argument
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.report.analysis.costs import measure_costs
from dqpfp_jax.report.analysis.findings import measure
from dqpfp_jax.report.analysis.score_cache import ScoreCache
from dqpfp_jax.report.analysis.scoring import PAPERS_SCORES
from dqpfp_jax.report.build import build_report
from dqpfp_jax.report.folder import refuse_foreign_folder, write_files
from dqpfp_jax.report.inputs.methods import METHODS, gather_methods, read_argument
from dqpfp_jax.report.inputs.sets import USUAL_SIZE, find_pictures, open_sets
from dqpfp_jax.report.render.tables import TICK, Tables
from dqpfp_jax.runtime.guard import Guard
from dqpfp_jax.scores.table import HEADINGS


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    args = parse_arguments(parser, argv)
    refuse_foreign_folder(args.out, Guard(overwrite=args.overwrite))
    options = DepthOptions(args.near, args.zero, args.aspect)
    given = [read_argument(argument, args.network) for argument in args.methods]
    if any(each.kind != "maps" for each in given):
        from dqpfp_jax.process import tune_process  # loads JAX, which folders of maps do not need

        tune_process()
    sizes = [each.run.image_size for each in given if each.run]
    sets = open_sets(args.test, options, next(iter(sizes), USUAL_SIZE), for_networks=bool(sizes))
    methods = {method.name: method for method in gather_methods(given, sets)}
    if (reference := args.against or next(iter(methods))) not in methods:
        raise InputError(f"--against must be one of {', '.join(methods)}, not {reference!r}")
    chosen = find_pictures(args.picture, sets)
    inputs = [each.path for each in given if each.kind == "maps" or each.path.is_file()]
    guard = Guard([*inputs, *(path for each in sets for path in each.paths())], overwrite=args.overwrite)
    refuse_foreign_folder(args.out, guard)

    cache = ScoreCache()
    findings = measure(list(methods.values()), sets, args.study, cache)
    tables = Tables(findings, args.scores, methods[reference], args.decimals)
    files, text = build_report(tables, measure_costs(findings.methods, args.timed), chosen, args.worst)
    write_files(args.out, files, guard)
    print(text if TICK.encode(sys.stdout.encoding or "utf-8", "ignore") else text.replace(TICK, "x"))
    print(f"\nScored {cache.computed:,} maps, and reused the scores of {cache.reused:,}.")
    print(f"Report: {args.out / 'index.html'}")
    return 0


def parse_arguments(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    add = parser.add_argument
    add("methods", metavar="[NAME=]METHOD", nargs="+", help=METHODS)
    add("--test", metavar="DIR[,DIR]", action="append", required=True, help="datasets, folders of masks, or DIR@LIST")
    add("--out", metavar="DIR", type=path_argument, required=True, help="a new folder, or an earlier report")
    add("--overwrite", action="store_true", help="replace files there that were edited, or that no report wrote")
    add_network(parser)
    add("--against", metavar="NAME", help="the baseline method for the differences (default: the first)")
    add(
        "--scores",
        metavar="KEY[,KEY]",
        type=_scores,
        default=PAPERS_SCORES,
        help=f"all, or some of {', '.join(HEADINGS)}",
    )
    add("--decimals", metavar="N", type=int, choices=range(1, 9), default=3, help="decimals in tables (default: 3)")
    add("--picture", metavar="SET/STEM", action="append", default=[], help="a picture for the grids; can be repeated")
    add("--worst", metavar="N", type=int, default=8, help="show each set's N worst pictures (default: %(default)s)")
    add("--study", metavar="N", type=int, default=24, help="pictures in the depth study; 0 skips it (default: 24)")
    add("--timed", metavar="N", type=int, default=20, help="passes to time each network; 0 skips it (default: 20)")
    add_depth_options(parser)
    args = parser.parse_intermixed_args(argv)
    for flag in ("worst", "timed"):
        if getattr(args, flag) < 0:
            parser.error(f"--{flag} must be 0 or more")
    if args.study < 0 or args.study == 1:
        parser.error("--study must be 0, or 2 or more")
    return args


def _scores(text: str) -> list[str]:
    scores = list(HEADINGS if text == "all" else dict.fromkeys(map(str.strip, text.split(","))))
    if unknown := [score for score in scores if score not in HEADINGS]:
        raise argparse.ArgumentTypeError(
            f"there is no score {unknown[0]!r}. Choose all, or some of {', '.join(HEADINGS)}."
        )
    return scores
