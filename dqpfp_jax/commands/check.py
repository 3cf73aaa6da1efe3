"""`dqpfp check`: what a dataset holds, and whether it will train."""

import argparse
import json
from typing import Any

from dqpfp_jax.commands.arguments import add_depth_options, path_argument
from dqpfp_jax.datasets.checking.contact_sheet import write_contact_sheet
from dqpfp_jax.datasets.checking.survey import survey
from dqpfp_jax.datasets.loading import find_splits, inspect_dataset, refuse_unknown_names
from dqpfp_jax.datasets.overlap import refuse_overlap
from dqpfp_jax.datasets.stored import StoredDataset
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions


def run(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("dataset", help="a dataset, a folder of datasets or tfds:NAME, or several with commas between")
    add_depth_options(parser)
    parser.add_argument("--simulate-depth", action="store_true", help="accept a dataset that has no depth")
    parser.add_argument("--size", type=int, default=256, help="decode at this size, and cache it for training")
    parser.add_argument(
        "--sheet", type=path_argument, metavar="FILE", help="draw some samples into this .png or .jpg file"
    )
    parser.add_argument("--overwrite", action="store_true", help="let --sheet replace an unrelated file")
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments = parser.parse_args(argv)
    if arguments.size < 8:
        parser.error("--size must be 8 or more")
    if arguments.sheet and arguments.sheet.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        parser.error("--sheet must name a .png or .jpg file")

    options = DepthOptions(arguments.near, arguments.zero, arguments.aspect)
    report, datasets = _check(arguments.dataset, arguments.size, options, need_depth=not arguments.simulate_depth)
    print(json.dumps(report, indent=2) if arguments.json else _format_report(report))
    if arguments.sheet and datasets:
        write_contact_sheet(datasets, arguments.sheet, overwrite=arguments.overwrite)
    return 0 if report["ok"] else 1


def _check(
    spec: str, size: int, options: DepthOptions, *, need_depth: bool
) -> tuple[dict[str, Any], list[StoredDataset]]:
    surveys, datasets, problems = [], [], []
    try:
        splits = {
            split: [inspect_dataset(triples, size=size, options=options) for triples in found]
            for split, found in find_splits(spec, need_depth=need_depth).items()
        }
        datasets = [dataset for found in splits.values() for dataset in found]
        surveys = [survey(dataset, split) for split, found in splits.items() for dataset in found]
        refuse_unknown_names(options, datasets)
        # An undivided dataset beside divided ones is found for both splits, which is no fault of its files.
        trained = {dataset.triples.identity for dataset in splits.get("train", [])}
        tested = [dataset for dataset in splits.get("test", []) if dataset.triples.identity not in trained]
        refuse_overlap(splits.get("train", []), tested)
    except InputError as error:
        problems.append(str(error))
    problems = [problem for each in surveys for problem in each["problems"]] + problems
    return {"ok": not problems, "datasets": surveys, "problems": list(dict.fromkeys(problems))}, datasets


def _format_report(report: dict[str, Any]) -> str:
    problems = report["problems"]
    only_tests = {each["split"] for each in report["datasets"]} == {"test"}
    if problems:
        verdict = f"It {'cannot be tested on' if only_tests else 'will not train'}: {len(problems)} to fix."
    else:
        verdict = f"No problems. It {'has only test sets, and can be tested on' if only_tests else 'will train'}."
    return "\n".join([*map(_format_survey, report["datasets"]), *(f"problem: {each}" for each in problems), verdict])


def _format_survey(found: dict[str, Any]) -> str:
    count = str(found["count"])
    if standard := found["standard"]:
        counts = (f"{n} {'in all' if key == 'full' else key}" for key, n in standard["counts"].items())
        count += f" (the standard {standard['name']}: {', '.join(counts)})"
    rows = [
        ("layout", found["layout"]),
        ("triples", count),
        ("pictures", _format_tally(found["picture_sizes"])),
        *(
            [("depth", "none, so it is simulated for training and flat for testing")]
            if found.get("simulated_depth")
            else _depth_rows(found)
        ),
        ("masks", _format_tally(found["mask_encodings"])),
        *(("note", note) for note in found["notes"]),
    ]
    split = "" if found["split"] == "full" else f", {found['split']} split"
    return f"{found['name']}{split} ({found['location']})\n" + "".join(f"  {key:<9} {text}\n" for key, text in rows)


def _depth_rows(found: dict[str, Any]) -> list[tuple[str, str]]:
    near = "unclear" if found["near_source"] == "masks" and found["near_from_masks"] != found["near"] else found["near"]
    return [
        ("depth", f"{_format_tally(found['depth_kinds'])}; {_format_tally(found['depth_sizes'])}"),
        ("holes", "{mean:.1%} on average, {max:.1%} at most".format(**found["holes"])),
        ("near", f"{near}{', as set' if found['near_source'] == 'set' else ''}: {found['near_evidence']}"),
    ]


def _format_tally(tally: dict[str, int]) -> str:
    shown = ", ".join(f"{key} ({count})" for key, count in list(tally.items())[:4])
    return f"{shown} and {len(tally) - 4} more" if len(tally) > 4 else shown or "none"
