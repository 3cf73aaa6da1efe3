"""Reports on a study of small networks: seeds, unfinished runs, and sets without depth."""

import json
import shutil
import zlib

import jax
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict

from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.report.analysis.findings import Findings
from dqpfp_jax.report.inputs.methods import gather_methods, pooling_notes, read_argument
from dqpfp_jax.report.render import plots
from dqpfp_jax.weights import Weights, save_weights
from dqpfp_jax.weights.code import code_of
from tests.own_code import StockLayers

SIZE = 16
NETWORK = "tests.own_code:StockLayers"


@pytest.fixture(scope="module")
def write_run():
    start, code = random_variables(StockLayers(), 0, SIZE), [code_of(StockLayers(), (), SIZE)]

    def write(folder, seed, config=(), file="weights", **training):
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(zlib.crc32(f"{folder.name} {training.get('step')}".encode()))
        params = jax.tree.map(lambda array: array * np.float32(rng.normal(1, 0.1)), start["params"])
        settings = {"seed": seed, "loss": "ppai", "augment": True, "validation.score": "max_f", **dict(config)}
        record = {"datasets": [{"name": "elsewhere"}], "config": unflatten_dict(settings, sep="."), "code": code}
        record = {key: value for key, value in (record | {"step": 20} | training).items() if value is not None}
        save_weights(folder / f"{file}.safetensors", Weights(StockLayers(), start | {"params": params}, SIZE, record))
        lines = [{"step": n, "loss": 9 / n} | ({} if n % 10 else {"validation/max_f": n / 50}) for n in range(1, 31)]
        (folder / "metrics.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines) + '{"step": 3')
        return folder

    return write


@pytest.fixture(scope="module")
def root(tmp_path_factory, write_run, write_scenes, report):
    root = tmp_path_factory.mktemp("study")
    shutil.rmtree(write_scenes(root / "plain", 10) / "depth")
    write_scenes(root / "rgbd", 3, seed=1)
    runs = [
        *(write_run(root / f"full-seed{seed}", seed, {"degrade.none": 0.2}) for seed in range(2)),
        *(write_run(root / f"bce-seed{seed}", seed, {"degrade.none": 0.2, "loss": "*b|c_e"}) for seed in range(2)),
        write_run(root / "stopped", 0, {"degrade.none": 0.0, "augment": False}, "best", kept="best", steps=99),
    ]
    options = ["--network", NETWORK, "--near", "low", "--picture", "plain/1", "--out", root / "out"]
    assert report(*runs, "--test", f"{root / 'plain'},{root / 'rgbd'}", *options) == 0
    return root


def methods_of(*arguments):
    return gather_methods([read_argument(str(argument), NETWORK) for argument in arguments], [])


def test_tables_say_what_an_interval_covers(root, read_csv):
    covers = {(line["method"], line["covers"]) for line in read_csv(root / "out/differences.csv")}
    assert covers == {("bce", "seeds and pictures"), ("stopped", "pictures")}
    table = (root / "out/tables/differences-plain.tex").read_text("utf-8")
    assert "stopped (pictures only) &" in table and "\nbce &" in table and "there is one seed of stopped" in table


def test_a_set_without_depth_is_scored_labelled_and_not_degraded(root, read_csv):
    for name in ("scores", "differences", "pictures"):
        labels = {(line["test_set"], line["depth"]) for line in read_csv(root / f"out/{name}.csv")}
        assert labels == {("plain", "no depth"), ("rgbd", "")}
    assert {line["pictures"] for line in read_csv(root / "out/depth-study.csv")} == {"3"}
    text = (root / "out/tables.md").read_text("utf-8")
    assert "plain (no depth), 10 pictures" in text and "plain, 10" not in text and "rgbd (no depth)" not in text
    assert text.count("gets flat depth") == 1 and "stopped gets flat depth on plain" in text


def test_an_ablation_has_a_column_for_each_setting_that_differs(root, read_csv):
    table = (root / "out/tables.md").read_text("utf-8").split("## Ablation of StockLayers: plain")[1].splitlines()[2:7]
    head, _, *rows = ([cell.strip() for cell in line.split(" | ")[1:5]] for line in table)
    assert (head[0], {*head[1:3]}, head[3]) == ("augment", {"loss", "degrade.none"}, "S")
    assert [(row[0], row[head.index("loss")]) for row in rows] == [("✓", "ppai"), ("✓", r"\*b\|c\_e"), ("", "ppai")]
    assert [line["augment"] for line in read_csv(root / "out/ablation.csv")] == ["True", "True", "False"]


def test_one_architecture_is_timed_once(root, read_csv):
    lines = read_csv(root / "out/costs.csv")
    (milliseconds,) = {line["milliseconds"] for line in lines}
    assert len(lines) == 3 and float(milliseconds) > 0
    assert int(lines[0]["parameters"]) == (3 * 3 * 4 * 4 + 4) + 2 * 4 + (4 * 4 + 4) + (4 + 1)
    assert float(lines[0]["gflops"]) == pytest.approx(2 * SIZE**2 * (3 * 3 * 4 * 4 + 4) / 1e9)
    assert int(lines[2]["file_bytes"]) == (root / "stopped/best.safetensors").stat().st_size


def test_the_training_figure_marks_the_kept_step_on_the_selecting_score(root, monkeypatch):
    monkeypatch.setattr(plots, "finish", lambda figure, *_: figure)
    _, validation = plots.training_curves(Findings(methods_of(root / "stopped"), {})).axes
    assert validation.get_ylabel() == "Validation max F"
    assert validation.lines[0].get_xydata().tolist() == [[10, 0.2], [20, 0.4], [30, 0.6]]
    assert validation.collections[0].get_offsets().tolist() == [[20, 0.4]]


def test_a_stopped_run_is_scored_at_its_save(root):
    text = (root / "out/tables.md").read_text("utf-8")
    assert "stopped has not finished training. It is scored at the best save so far, of step 20 of 99." in text
    assert "network has changed" not in text


def test_a_save_that_is_replaced_meanwhile_is_not_mixed_in(tmp_path, write_run, monkeypatch):
    (method,) = methods_of(write_run(tmp_path / "run", 0, file="latest", kept="latest"))
    write_run(tmp_path / "run", 0, file="latest", kept="latest", step=30)
    monkeypatch.setattr("dqpfp_jax.report.inputs.runs._load", None)  # as if other runs had pushed it out of memory
    assert method.runs[0].weights.training["step"] == 20


@pytest.mark.parametrize(
    ("training", "reason"),
    [
        ({"code": [{"network_source": "other"}]}, "trained with different code"),
        ({"code": None}, "only one records its code"),
        ({"schedule_changes": [{"step": 5}]}, "schedules were not changed alike"),
        ({"kept": "latest", "steps": 99}, "one is at its end, and the other at the latest save so far, of step 20"),
    ],
)
def test_runs_that_were_trained_otherwise_are_not_pooled(tmp_path, write_run, training, reason):
    usual, alike = write_run(tmp_path / "a", 0), write_run(tmp_path / "b", 1, step=10)
    odd = [write_run(tmp_path / f"odd{seed}", seed, **training) for seed in (2, 3)]
    methods = methods_of(usual, alike, *odd)
    assert [[run.seed for run in method.runs] for method in methods] == [[0, 1], [2, 3]]
    (note,) = pooling_notes(methods)
    assert reason in note
    with pytest.raises(InputError, match=reason):
        methods_of(f"x={usual}", f"x={odd[0]}")


def test_code_that_changed_since_training_is_noted(root, tmp_path, write_run, tabulate):
    run = write_run(tmp_path / "run", 0, code=[{**code_of(StockLayers(), (), SIZE), "network": "earlier"}])
    notes = tabulate([run], root / "plain", network=NETWORK).findings.notes
    assert any("run's network has changed since it was trained" in note for note in notes)
