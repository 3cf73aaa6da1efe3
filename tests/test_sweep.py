"""`dqpfp sweep`. The quick tests put a small script in the place of `dqpfp train` and `dqpfp report`."""

import contextlib
import csv
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dqpfp_jax.cli import main
from dqpfp_jax.sweep.processes import locked
from dqpfp_jax.sweep.runs import DQPFP
from dqpfp_jax.sweep.slots import MEMORY_FRACTION, local_gpus, share_machine

ROOT = Path(__file__).parents[1]
NETWORK = "tests.own_code:StockLayers"
TINY = ["--config=loss_bce,dqpfp", f"--config.network={NETWORK}", "--config.image_size=16"]

FAKE = """
import json, os, pathlib, sys, time
calls = pathlib.Path(__file__).with_name("calls")
with calls.open("a") as file:
    print(json.dumps({"argv": sys.argv[1:], "gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}), file=file)
if sys.argv[1] == "train":
    flags = dict(word.split("=", 1) for word in sys.argv if "=" in word)
    workdir = pathlib.Path(flags["--workdir"])
    deadline = time.time() + 30
    while len(calls.read_text().splitlines()) < int(os.environ.get("SIDE_BY_SIDE", 1)):
        assert time.time() < deadline
        time.sleep(0.01)
    if workdir.name in os.environ.get("FAILING", ""):
        sys.exit("the loss is not finite")
    scores = {"generated scenes": {"mae": 0.1 * int(flags["--config.seed"])}}
    (workdir / "results.json").write_text(json.dumps({"test": scores}))
"""
SLOW_TO_SAVE = """
import os, pathlib, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, stops := {signal.SIGINT, signal.SIGTERM})
print("cores", sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else "", "ready")
signal.alarm(60)
signal.sigwait(stops)
time.sleep(1)
print("saved")
"""
THREE_JOBS = f"""
import pathlib, sys
from dqpfp_jax.sweep import processes
from dqpfp_jax.sweep import slots
out = pathlib.Path(sys.argv[1])
jobs = [processes.Job(name, [sys.executable, "-c", {SLOW_TO_SAVE!r}], out / name) for name in "abc"]
with processes.locked(out) as lock:
    try:
        processes.run_jobs(jobs, slots.share_machine(2, []), lock)
    except processes.Stopped as stop:
        sys.exit(128 + stop.signal)
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    (script := tmp_path / "fake.py").write_text(FAKE)
    (log := tmp_path / "calls").touch()
    for module in ("sweep.runs", "commands.sweep"):
        monkeypatch.setattr(f"dqpfp_jax.{module}.DQPFP", (sys.executable, "-S", str(script)))
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


@pytest.fixture(scope="module")
def test_set(tmp_path_factory, write_scenes):
    return write_scenes(tmp_path_factory.mktemp("data") / "unseen", 4, seed=1)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def holds(file, text):
    return file.exists() and text in file.read_text()


@contextlib.contextmanager
def started(command):
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_a_failure_is_shown_and_the_others_are_reported(tmp_path, calls, test_set, monkeypatch, capsys):
    monkeypatch.setenv("FAILING", "loss_bce-seed0 dqpfp-seed0 dqpfp-seed1")
    out = tmp_path / "it's $HOME; a=b"
    options = [f"--config.data.test={test_set}", "--config.data.near=seen=high,unseen=low", "--study", "0"]
    assert main(["sweep", *TINY, "--seeds=0,1", f"--out={out}", "--against=dqpfp", *options]) == 1
    *trainings, report = (call["argv"] for call in calls())
    order = ["loss_bce-seed0", "dqpfp-seed0", "loss_bce-seed1", "dqpfp-seed1"]
    assert [argv[-2] for argv in trainings] == [f"--workdir={out / name}" for name in order]
    flags = ["--study", "0", f"--test={test_set}", "--near=unseen=low", f"--out={out}/report", f"--network={NETWORK}"]
    assert report == ["report", f"loss_bce={out}/loss_bce-seed1", *flags]
    printed = capsys.readouterr()
    assert "No run of dqpfp finished" in printed.out and "3 of 4 runs failed" in printed.err
    assert f"{out}/dqpfp-seed1/train.log:\n    the loss is not finite" in printed.err


def test_without_a_test_set_the_runs_own_results_are_shown(tmp_path, calls, capsys):
    assert main(["sweep", *TINY, "--seeds", "1,2,3", "--out", str(tmp_path / "out")]) == 0
    notice, _, *rows = capsys.readouterr().out.splitlines()[-4:]
    assert "no report" in notice and len(calls()) == 6
    expected = [f"{name} generated scenes 3 0.200 ± 0.100" for name in ("loss_bce", "dqpfp")]
    assert [" ".join(row.split()) for row in rows] == expected


def test_printed_commands_are_those_that_the_sweep_runs(tmp_path, calls, test_set, capsys):
    (file := tmp_path / "my nets.py").write_text(
        "from dqpfp_jax import recipes\nfrom tests.own_code import StockLayers\nprint('noise')\n"
        "class Mine(StockLayers): pass\n"
        "def get_config(noise='0'): return recipes.with_network(recipes.dqpfp(), Mine, noise=float(noise))\n"
    )
    out = tmp_path / "a `b` $c"
    command = ["sweep", f"--config={file},{file}:0.5", "--seeds=4,2", f"--out={out}", "--config.image_size", "16"]
    command += [f"--config.data.test={test_set}", "--scores=mae", "--against=0.5"]
    assert main([*command, "--print"]) == 0 and not calls() and not out.exists()
    printed = capsys.readouterr()
    lines = [*printed.out.splitlines(), printed.err.splitlines()[-1]]
    assert main(command) == 0
    assert [shlex.split(line)[3:] for line in lines] == [call["argv"] for call in calls()]
    assert all(line.endswith("--hosts=1") and "--config.image_size 16" in line for line in lines[:4])
    report = calls()[-1]["argv"]
    assert [word.partition("=")[0] for word in report[1:5]] == ["my_nets", "my_nets", "0.5", "0.5"]
    assert {f"--network={file}:Mine", "--scores=mae", "--against=0.5"} <= set(report)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config=loss_bec", "no recipe or ablation 'loss_bec'"),
        ("--config=ablations:loss_bce", "both be called loss_bce"),
        ("--config.loss=mse", "the same config"),
        ("--config.epochs=0", "epochs must be 1 or more"),
        ("--config.epochs=many", "invalid int value"),
        ("--config.seed=1", "Give --seeds"),
        ("--config.data.train=nowhere", "nowhere"),
        ("--against=cfd", "--against must be one of loss_bce, dqpfp"),
        ("--scores=luck", "no score 'luck'"),
        ("--seeds=1,1", "different numbers"),
        ("--jobs=0", "1 or more"),
        ("--sedes=1", "unrecognized"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(tmp_path, calls, capsys, flag, message):
    with pytest.raises(SystemExit) as ended:
        sys.exit(main(["sweep", *TINY, f"--out={tmp_path / 'out'}", flag]))
    assert ended.value.code and message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["dqpfp-seed2/train.log", "dqpfp-seed2", "report/index.html"])
def test_other_files_are_left_alone(tmp_path, calls, test_set, name):
    (file := tmp_path / "out" / name).parent.mkdir(parents=True)
    file.write_text("mine")
    assert main(["sweep", *TINY, f"--config.data.test={test_set}", f"--out={tmp_path / 'out'}"]) == 1
    assert file.read_text() == "mine" and not calls()


def test_two_sweeps_cannot_share_a_folder(tmp_path, calls, capsys):
    with locked(tmp_path):
        assert main(["sweep", *TINY, f"--out={tmp_path}"]) == 1
    assert "another sweep" in capsys.readouterr().err and not calls()


def test_runs_go_side_by_side_with_a_gpu_each(tmp_path, calls, monkeypatch):
    (smi := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a\necho GPU-b\n")
    smi.chmod(0o755)
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SIDE_BY_SIDE", "2")
    assert main(["sweep", *TINY, f"--out={tmp_path / 'out'}"]) == 0
    gpus = [call["gpu"] for call in calls()]
    assert set(gpus[:2]) == set(gpus) == {"GPU-a", "GPU-b"}
    for visible, expected in {"3, 1": ["3", "1"], "": [], "2,-1,0": ["2"]}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert local_gpus() == expected
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert local_gpus() == []


def test_jobs_share_cores_and_a_gpus_memory(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 4, 8, 9}, raising=False)
    monkeypatch.delenv(MEMORY_FRACTION, raising=False)
    slots = share_machine(3, ["0", "1"])
    assert [slot.cores for slot in slots] == [[2], [3, 4], [8, 9]]
    assert [list(slot.environment.values()) for slot in slots] == [["0", "0.375"], ["1"], ["0", "0.375"]]
    assert all(len(slot.cores) == 1 for slot in share_machine(7, []))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_runs_save_before_the_next_sweep_starts(tmp_path, number):
    logs = [tmp_path / "a", tmp_path / "b"]
    with started([sys.executable, "-c", THREE_JOBS, tmp_path]) as sweep:
        wait_until(lambda: all(holds(log, " ready\n") for log in logs))
        (os.killpg if number == signal.SIGINT else os.kill)(sweep.pid, number)
        assert sweep.wait() == (-number if number == signal.SIGKILL else 128 + number)
        with locked(tmp_path):
            assert all(log.read_text().endswith("\nsaved\n") for log in logs) and not (tmp_path / "c").exists()
    assert all(
        holds(log, f"cores {slot.cores}") for log, slot in zip(logs, share_machine(2, []), strict=True) if slot.cores
    )


@pytest.mark.slow
def test_a_killed_sweep_gives_the_same_table(tmp_path, test_set):
    def command(out):
        data = [f"--config.data.test={test_set}", "--config.data.near=low", "--study=0"]
        return [*DQPFP, "sweep", *TINY, "--config.epochs=60", "--seeds=0,1,2", f"--out={out}", *data]

    whole, killed = tmp_path / "whole", tmp_path / "killed"
    subprocess.run(command(whole), cwd=ROOT, check=True)
    with started(command(killed)) as sweep:
        wait_until(lambda: holds(killed / "dqpfp-seed1/metrics.jsonl", "loss"), 600)
        sweep.kill()
        sweep.wait()
        subprocess.run(command(killed), cwd=ROOT, check=True)
    assert holds(killed / "dqpfp-seed1/train.log", "Resuming from step")
    first, second = ((out / "report/scores.csv").read_text() for out in (whole, killed))
    rows = list(csv.DictReader(first.splitlines()))
    assert first == second and [(row["method"], row["seeds"]) for row in rows] == [("loss_bce", "3"), ("dqpfp", "3")]
