"""The one command for whoever has a GPU or TPU."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from benchmarks import hardware, waves
from benchmarks.hardware_parts import ON_CPU, ON_DEVICE, parts
from benchmarks.hardware_report import has_passed, report
from benchmarks.waves import OUT_OF_TIME, Outcome, run_in_waves
from benchmarks.workers import Side

MACHINE = {
    "platform": "gpu",
    "device": "G",
    "devices": 6,
    "processor": "P",
    "cores": 1,
    "memory_bytes": 1,
    "system": "",
}
TOYS = """
import os, subprocess, sys, time

def steady():
    while True:
        time.sleep(0.04)
        yield 1.5

def raising():
    raise MemoryError("no room")

def crashing():
    os._exit(3)

def hanging(note):
    note.write_text(str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid))
    time.sleep(60)
"""


def test_a_part_survives_the_others_errors_crashes_and_hangs(tmp_path, monkeypatch):
    (tmp_path / "toys.py").write_text(TOYS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(waves, "TIMED_SECONDS", 0.1)
    sides = [Side(name, f"toys:{name}") for name in ("raising", "crashing")]
    sides += [Side("hanging", "toys:hanging", {"note": tmp_path / "pid"}), Side("steady", "toys:steady", units=4)]
    start = time.monotonic()
    outcomes = dict(run_in_waves(sides, jobs=4, seconds=12))
    assert time.monotonic() - start < 30
    errors = ["MemoryError: no room", "its process ended with status 3", OUT_OF_TIME, ""]
    assert [outcome.error for outcome in outcomes.values()] == errors
    assert outcomes["steady"].result == 1.5 and 0.01 <= outcomes["steady"].seconds < 0.04
    child = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("scale", "passes"), [(1.01, True), (1.2, False), (np.nan, False)])
def test_the_report_judges_the_gradient_and_compares_like_with_like(tmp_path, scale, passes):
    planned = parts(MACHINE, tmp_path, batch_size=2, image_size=32)
    assert [part.changes["batch_size"] for part in planned if "devices" in part.side.name] == [12, 8, 4]
    outcomes = {part.side.name: Outcome(seconds=0.03 if part.is_peer else 0.01, result=1.0) for part in planned}
    outcomes["PyTorch graphed, bfloat16"] = Outcome(seconds=0.02, result=1.0)
    outcomes["PyTorch graphed, float32"] = Outcome(f"no compiler in {Path.home()}/bin")
    outcomes |= {ON_CPU: Outcome(result=(1.0, np.ones(3))), ON_DEVICE: Outcome(result=(1.0, scale * np.ones(3)))}
    text = report(MACHINE, {"jax": "1"}, planned, outcomes)
    assert has_passed(planned, outcomes) == passes == ("**Failed:** the device's gradient" not in text)
    assert "| plain operations, float32 | 2 | 10.00 ms | 200 | 10.9 min | 3.00 |" in text
    assert "| plain operations, bfloat16 | 2 | 10.00 ms | 200 | 10.9 min | 2.00 |" in text
    assert "PyTorch graphed, float32: no compiler in ~/bin" in text


def test_a_file_that_exists_is_refused_before_any_work(tmp_path, capsys):
    (out := tmp_path / "mine.md").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        hardware.main([f"--out={out}"])
    assert "--overwrite" in capsys.readouterr().err and out.read_text() == "mine"


@pytest.mark.slow
def test_the_whole_command_on_two_devices(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    subprocess.run([sys.executable, hardware.__file__, f"--out={tmp_path / 'out.md'}", "--minutes=60"], check=True)
    text = (tmp_path / "out.md").read_text()
    assert "Failed" not in text and "The device's gradient is" in text
    names = ["tuned operations, bfloat16", "plain operations, float32", "PyTorch", "2 devices", "train.py"]
    assert all(f"| {name}" in text for name in names)
