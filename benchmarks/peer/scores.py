"""PySODMetrics: `plain` as its README shows it, and `tuned` with our allocator settings and, for files, on all cores.

python -m benchmarks.peer.scores MAPS MASKS SETTING
"""

import json
import multiprocessing
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import py_sod_metrics

from dqpfp_jax.runtime.allocator import keep_freed_memory

QUICK = ("MAE", "Smeasure", "Fmeasure", "Emeasure")


def decoded_maps(pairs: Sequence[tuple[np.ndarray, np.ndarray]], setting: str) -> Iterator[dict[str, float]]:
    if setting == "tuned":
        keep_freed_memory()
    while True:
        yield _summary(_means(pairs, QUICK), len(pairs))


def score_folders(maps: Path, masks: Path, setting: str) -> dict[str, float]:
    files = [(maps / mask.name, mask) for mask in sorted(masks.iterdir())]
    if setting == "plain":
        return _summary(_means_of_files(files), len(files))
    keep_freed_memory()
    cv2.setNumThreads(0)
    count = min(os.cpu_count() or 1, len(files))
    shares = [files[len(files) * index // count : len(files) * (index + 1) // count] for index in range(count)]
    with multiprocessing.get_context("fork").Pool(count) as pool:
        parts = pool.map(_means_of_files, shares)
    sizes = list(map(len, shares))
    return _summary({key: np.average([part[key] for part in parts], 0, sizes) for key in parts[0]}, len(files))


def _means_of_files(files: Sequence[tuple[Path, Path]]) -> dict[str, Any]:
    pairs = ([cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in pair] for pair in files)
    return _means(pairs, (*QUICK, "WeightedFmeasure"))


def _means(pairs: Iterable[Sequence[Any]], names: Sequence[str]) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # Fmeasure is deprecated, for a class that does more.
        metrics = [getattr(py_sod_metrics, name)() for name in names]
    for pair in pairs:
        for metric in metrics:
            metric.step(*pair)
    results = {key: value for metric in metrics for key, value in metric.get_results().items()}
    means = {"mae": results["mae"], "s_measure": results["sm"]}
    for letter in "fe":
        means |= {f"adaptive_{letter}": results[f"{letter}m"]["adp"], letter: results[f"{letter}m"]["curve"]}
    return means | ({"weighted_f": results["wfm"]} if "wfm" in results else {})


def _summary(means: dict[str, Any], count: int) -> dict[str, float]:
    for letter in "fe":
        curve = means.pop(letter)
        means |= {f"max_{letter}": curve.max(), f"mean_{letter}": curve.mean()}
    return {"count": count} | {key: float(value) for key, value in means.items()}


if __name__ == "__main__":
    print(json.dumps(score_folders(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])))
