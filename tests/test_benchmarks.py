"""The benchmark's logic and output. Nothing here depends on how long anything takes."""

import dataclasses
import json
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import race as racing
from benchmarks import scaling
from benchmarks.race import Contender, Pace, Timing, race
from benchmarks.results import result_of
from benchmarks.rows import Row
from benchmarks.run import main
from benchmarks.table import format_result
from benchmarks.workers import Shutdown, Side

ROOT = Path(__file__).parents[1]
SIDES = f"""
import os

def note(file, name):
    while True:
        with open(file, "a") as notes:
            print(name, os.getpid(), file=notes)
        yield name

def compile(cache):
    (cache / "kernel.so").touch()
    while True:
        yield

def missing():
    import a_package_that_is_not_installed
    yield

def killed():
    yield
    os.kill(os.getpid(), {signal.SIGKILL:d})
"""


@pytest.fixture
def sides(tmp_path, monkeypatch):
    """Makes a side of a generator in `SIDES`. Each turn is one piece of work."""
    (tmp_path / "sides.py").write_text(SIDES)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(racing, "TURN_SECONDS", 0)
    return lambda label, work, **arguments: Side(label, f"sides:{work}", arguments)


def timing(name, pieces, result=0.0, units=1):
    return Timing(Contender(Side(name, "", units=units), None, shutdown=Shutdown(result, 0, None)), pieces)


def result_from(heats, beside=(), **options):
    others = [each.contender.side for heat in heats for each in heat[1:]]
    groups = {
        "peers": [side for side in others if side.name not in beside],
        "beside": [side for side in others if side.name in beside],
    }
    return result_of(Row("work", heats[0][0].contender.side, **groups, **options), heats)


def test_sides_take_turns_in_processes_of_their_own(sides, tmp_path):
    ours, first, second = (sides(name, "note", file=tmp_path / "notes", name=name) for name in "oab")
    heats = race(ours, [[first], [second]], Pace(rounds=2, patience=math.inf), tmp_path)
    names, processes = zip(*map(str.split, (tmp_path / "notes").read_text().splitlines()), strict=True)
    assert "".join(names) == "oa" + "oaoa" + "b" + "obob"
    assert len({*processes, str(os.getpid())}) == 4
    assert [[len(each.pieces) for each in heat] for heat in heats] == [[2, 2], [2, 2]]


def test_a_sides_settling_is_not_timed(sides, tmp_path):
    ours = dataclasses.replace(sides("o", "note", file=tmp_path / "notes", name="o"), settling=1e-12)
    ((timed,),) = race(ours, [[]], Pace(rounds=2, patience=math.inf), tmp_path)
    assert (len((tmp_path / "notes").read_text().splitlines()), len(timed.pieces)) == (4, 2)


def test_only_a_side_that_adds_to_the_cache_is_cold(sides, tmp_path):
    ours, peer = (sides(name, "compile", cache=tmp_path) for name in ("ours", "peer"))
    (heat,) = race(ours, [[peer]], Pace(rounds=3, patience=1e-12), tmp_path)
    assert [(each.contender.is_cold, len(each.pieces)) for each in heat] == [(True, 1), (False, 1)]


def test_a_side_that_cannot_run_is_reported_and_the_target_is_not_judged(sides, tmp_path):
    ours, able = (sides(name, "compile", cache=tmp_path) for name in ("ours", "able"))
    peers = [sides("absent", "missing"), sides("greedy", "killed"), able]
    result = result_from(race(ours, [peers], Pace(rounds=2, patience=math.inf), tmp_path), target=0)
    assert "No module named 'a_package_that_is_not_installed'" in result["peers"]["absent"]["error"]
    assert "memory" in result["peers"]["greedy"]["error"]
    assert (result["fastest_peer"], result["met"]) == ("able", None)
    assert format_result("row", result | {"busy_cores": 0}).count("FAILED") == 2


@given(st.lists(st.tuples(st.floats(0.01, 10), st.floats(0.01, 10)), min_size=1, max_size=4))
def test_the_speedup_is_the_least_over_the_heats(medians):
    heats = [
        [timing("ours", [ours / 2, ours, 99]), timing(str(index), [4 * theirs], units=4)]
        for index, (ours, theirs) in enumerate(medians)
    ]
    result = result_from([*heats, [timing("ours", [1]), timing("bare", [1e-9])]], beside=["bare"], target=2)
    least = min(theirs / ours for ours, theirs in medians)
    assert (result["speedup"], result["met"]) == (least, least >= 2)
    assert result["peers"][result["fastest_peer"]]["seconds"] / result["ours"]["seconds"] == least


@pytest.mark.parametrize("theirs", [[1.0, 2.1], [1.0, math.nan], [1.0]])
def test_a_peer_with_other_results_gives_no_speedup(theirs):
    result = result_from([[timing("ours", [1], [1.0, 2.0]), timing("peer", [9], theirs)]], target=2, tolerance=0.01)
    assert (result["speedup"], result["met"]) == (None, None)
    assert "results differ" in result["problems"][0]


def test_a_measure_is_judged_by_its_rate_or_else_its_time():
    heats = [[timing("ours", [2])]]
    assert [result_from(heats, target=target)["met"] for target in (1, 3)] == [False, True]
    assert [result_from(heats, target=target, rate=(10, "a second"))["met"] for target in (4, 6)] == [True, False]


@pytest.mark.parametrize("arguments", [["trian"], ["--repeats=0"], ["--peers=plain,fast"]])
def test_bad_arguments_are_refused(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "error:" in capsys.readouterr().err


def test_the_peer_loads_no_jax():
    modules = ", ".join(f"benchmarks.peer.{name}" for name in ("prediction", "scores", "training"))
    script = f"import sys, benchmarks.run, {modules}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_json_maps_each_row_to_its_speedup(tmp_path):
    options = ["--json", "score", "help", "--repeats", "1", "--count", "2", "--picture", "64", "48", "--peers", "tuned"]
    printed = subprocess.check_output([sys.executable, ROOT / "benchmarks/run.py", *options], cwd=tmp_path)
    ((name, row),) = json.loads(printed).items()
    assert (name, list(row["peers"]), row["problems"]) == ("score", ["tuned"], [])
    assert row["speedup"] == row["peers"]["tuned"]["seconds"] / row["ours"]["seconds"]
    assert row["peers"]["tuned"]["difference"] < 1e-6
    assert row["ours"]["peak_bytes"] > 1e7
    assert row["measures"]["help"]["ours"]["seconds"] > 0
    assert (row["hardware"]["platform"], row["versions"]["pysodmetrics"]) == ("cpu", "1.6.2")


def test_efficiency_is_the_rate_of_a_device_against_that_with_the_fewest():
    points = [{"devices": 2, "pictures_per_second": 10}, {"devices": 8, "pictures_per_second": 30}]
    assert [point["efficiency"] for point in scaling.with_efficiency(points)] == [1, 0.75]


@pytest.mark.slow
def test_scaling_writes_json_and_a_plot_and_never_over_them(tmp_path):
    command = [sys.executable, ROOT / "benchmarks/scaling.py", f"--out={tmp_path}", "--devices", "1", "2"]
    subprocess.run([*command, "--batch-size=2", "--image-size=32", "--repeats=1"], check=True)
    results = json.loads((tmp_path / "scaling.json").read_text())
    cases = [[(point["devices"], point["batch_size"]) for point in results[kind]] for kind in ("strong", "weak")]
    assert cases == [[(1, 2), (2, 2)], [(1, 2), (2, 4)]]
    assert (tmp_path / "scaling.png").read_bytes().startswith(b"\x89PNG")
    assert "exists already" in subprocess.run(command, capture_output=True, text=True).stderr
