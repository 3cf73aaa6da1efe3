"""The table of scores."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import dqpfp_jax
from dqpfp_jax.scores import SCORES, score_map, summarise

NEW_FILE = """
import numpy as np

def spill(comparison):
    return float(comparison.counts[0, 128:].sum())

def spill_curve(comparison):
    return comparison.counts[0, ::-1].cumsum()[::-1]
"""
NEW_ROWS = """
        Score("spill", "Spill", spill, lower_is_better=True),
        Score("most_spill", "Most", spill_curve, curve="spill_curve", over_thresholds="max"),
"""


def test_every_score_knows_its_direction():
    mask = np.zeros((24, 32), np.uint8)
    mask[5:15, 8:20] = 255
    right, shifted = (summarise([score_map(saliency, mask)]) for saliency in (mask, np.roll(mask, 6, axis=1)))
    for key, score in SCORES.items():
        assert score.is_better(right[key], than=shifted[key]) and not score.is_better(right[key], than=right[key]), key


def test_a_new_score_takes_one_file_and_its_row(tmp_path):
    package = shutil.copytree(Path(dqpfp_jax.__file__).parent, tmp_path / "dqpfp_jax")
    (package / "scores/spill.py").write_text(NEW_FILE)
    table = package / "scores/definitions.py"
    rows = table.read_text().replace("    for score in (\n", "    for score in (" + NEW_ROWS)
    table.write_text("from dqpfp_jax.scores.spill import spill, spill_curve\n" + rows)
    for folder, width in {"masks": 10, "tight": 11, "loose": 14}.items():
        (tmp_path / folder).mkdir()
        plane = np.zeros((24, 32), np.uint8)
        plane[5:15, 8 : 8 + width] = 255
        for stem in range(10):
            cv2.imwrite(str(tmp_path / folder / f"{stem}.png"), plane)

    def dqpfp(arguments):
        command = [sys.executable, "-c", "from dqpfp_jax.cli import main; raise SystemExit(main())", *arguments.split()]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    def read(name):
        return list(csv.DictReader((tmp_path / "out" / name).read_text().splitlines()))

    summary = json.loads(dqpfp("evaluate loose masks --json"))
    assert (summary["spill"], summary["most_spill"]) == (40, 24 * 32 - 100)
    assert "Spill" in dqpfp("evaluate loose masks")
    dqpfp("report loose tight --test masks --scores spill,most_spill --out out")
    assert [float(line["spill"]) for line in read("scores.csv")] == [40, 10]
    intervals = [float(line[end]) for line in read("differences.csv") for end in ("low", "high")]
    assert intervals == pytest.approx([-30, -30, 0, 0])
    tables = (tmp_path / "out/tables.md").read_text()
    assert "**10.000**" in tables and "**40.000**" not in tables and "Lower is better for Spill." in tables
