"""Small folders of masks and maps, and reports on them."""

import csv

import cv2
import numpy as np
import pytest

from dqpfp_jax.cli import main
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.report.analysis.findings import measure
from dqpfp_jax.report.analysis.score_cache import ScoreCache
from dqpfp_jax.report.analysis.scoring import PAPERS_SCORES
from dqpfp_jax.report.inputs.methods import gather_methods, read_argument
from dqpfp_jax.report.inputs.sets import open_sets
from dqpfp_jax.report.render.tables import Tables


@pytest.fixture(autouse=True, scope="module")
def untuned_process():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dqpfp_jax.process.tune_process", lambda: None)
        yield


@pytest.fixture(scope="session")
def write_planes():
    """Saves a rectangle for each stem: masks, or with `noise` a method's maps of them."""

    def write(folder, stems=range(12), noise=0, seed=0):
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(seed)
        for number, stem in enumerate(stems):
            plane = np.zeros((24, 32))
            plane[3 + number % 7 : 18, 5 : 14 + number % 13] = 255
            plane += rng.normal(0, noise * rng.uniform(0.5, 1.5), plane.shape)
            cv2.imwrite(str(folder / f"{stem}.png"), plane.clip(0, 255).astype(np.uint8))
        return folder

    return write


@pytest.fixture(scope="session")
def tabulate():
    """All of a report up to its tables, without the time that figures take."""

    def tables(methods, test, *, study=0, cache=None, decimals=3, near="auto", network=None):
        sets = open_sets([str(test)], DepthOptions(near), 32)
        found = gather_methods([read_argument(str(method), network) for method in methods], sets)
        return Tables(measure(found, sets, study, cache or ScoreCache()), PAPERS_SCORES, found[0], decimals)

    return tables


@pytest.fixture(scope="session")
def report():
    return lambda *arguments: main(["report", *map(str, arguments)])


@pytest.fixture(scope="session")
def read_csv():
    return lambda file: list(csv.DictReader(file.read_text("utf-8").splitlines()))
