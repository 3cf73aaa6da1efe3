"""The figures of the model card on what depth does: python -m benchmarks.depth_study WEIGHTS SET... --near rooms=low

It is the report's depth study at full strength alone, on every picture, with a row for each folder that is named.
"""

import argparse
import functools
from pathlib import Path

import numpy as np

from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.process import tune_process
from dqpfp_jax.report.analysis.conditions import CLEAN, SERIES, Condition, Study, Trial, change, choose_trials
from dqpfp_jax.report.analysis.score_cache import ScoreCache
from dqpfp_jax.report.analysis.study import study_run
from dqpfp_jax.report.inputs.runs import Run
from dqpfp_jax.report.inputs.sets import FullSet, open_sets
from dqpfp_jax.weights.file import weights_file

FULL_STRENGTH = {"as it is": CLEAN} | {name: series[-1] for name, series in SERIES.items()}


def measure(weights: str, folders: list[str], near: str) -> tuple[list[Trial], Study]:
    run = Run(Path(weights_file(weights)))
    sets = [each for each in open_sets(folders, DepthOptions(near), run.image_size) if isinstance(each, FullSet)]
    trials = choose_trials(sets, sum(len(each.stems) for each in sets))
    return trials, study_run(run, trials, ScoreCache(), list(FULL_STRENGTH.values()))


def rows_of(folder: str, trials: list[Trial], study: Study) -> dict[Condition, np.ndarray]:
    inside = [trial.test_set.location.startswith(folder.rstrip("/")) for trial in trials]
    return {condition: records[inside] for condition, records in study.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights")
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--near", default="auto")
    args = parser.parse_args()
    tune_process()
    trials, study = measure(args.weights, args.folders, args.near)
    line = functools.partial(print, sep=" | ")
    line("S", *FULL_STRENGTH)
    for folder in [*args.folders, ""]:
        line(folder or "all", *(f"{each['s_measure'].mean():.4f}" for each in rows_of(folder, trials, study).values()))
    line("alpha", *(f"{each['alpha'].mean():.3f}" for each in study.values()))
    for name, quantity in (("none", "s_measure"), ("other_scene", "alpha")):
        value, low, high = change(study, FULL_STRENGTH[name], quantity)
        print(f"With {name}, {quantity} changes by {value:.4f} (95 % interval: {low:.4f} to {high:.4f}).")


if __name__ == "__main__":
    main()
