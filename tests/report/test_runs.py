"""Reports on weights: seeds, leaks and the depth study."""

import dataclasses
import json
import shutil
import statistics

import jax
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict

from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.datasets.overlap import picture_hashes
from dqpfp_jax.errors import InputError
from dqpfp_jax.evaluate import evaluate
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.models.networks import DQPFPNet, variable_shapes
from dqpfp_jax.models.preprocessing import network_inputs, to_unit
from dqpfp_jax.report.analysis.conditions import CONDITIONS, Condition, alpha_verdict, choose_trials
from dqpfp_jax.report.analysis.score_cache import RECORD, ScoreCache
from dqpfp_jax.report.inputs.methods import gather_methods, read_argument
from dqpfp_jax.report.inputs.sets import open_sets
from dqpfp_jax.scores.table import HEADINGS
from dqpfp_jax.weights import STARTER, Weights, load_weights, save_weights
from dqpfp_jax.weights.leakage import hashes_as_text
from tests.samples import FIRST_STARTER

SIZE = 32
ELSEWHERE = {"name": "elsewhere", "count": 9, "fingerprint": "0"}


@pytest.fixture(autouse=True, scope="module")
def shapes_traced_once():
    with pytest.MonkeyPatch.context() as patch:
        shapes = variable_shapes(DQPFPNet())
        patch.setattr("dqpfp_jax.weights.file.variable_shapes", lambda *_: shapes)
        yield


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, write_scenes):
    return write_scenes(tmp_path_factory.mktemp("sets") / "scenes", 10)


@pytest.fixture(scope="module")
def write_run():
    """A run's directory, with the starter weights shaken a little differently each time."""
    starter, rng = load_weights(FIRST_STARTER), np.random.default_rng(0)

    def write(folder, seed=0, datasets=(ELSEWHERE,), train="gone", **changes):
        folder.mkdir(parents=True)
        config = unflatten_dict({"recipe": "dqpfp", "seed": seed, "data.near": "auto", **changes}, sep=".")
        params = jax.tree.map(lambda array: array * np.float32(rng.normal(1, 0.03)), starter.variables["params"])
        training = {"datasets": list(datasets), "config": config}
        save_weights(
            folder / "weights.safetensors", Weights(DQPFPNet(), {**starter.variables, "params": params}, SIZE, training)
        )
        data = {"train": str(train), "near": "auto", "zero": "auto", "aspect": "match"}
        (folder / "config.json").write_text(json.dumps({**config, "data": data}))
        (folder / "metrics.jsonl").write_text("".join(f'{{"step": {n}, "loss": {9 / n}}}\n' for n in range(1, 300)))
        return folder

    return write


def dataset_of(folder):
    return open_datasets(str(folder), split="test", size=SIZE, options=DepthOptions())[0]


def methods_of(*arguments):
    methods = gather_methods([read_argument(str(argument)) for argument in arguments], [])
    return [(method.name, [run.seed for run in method.runs]) for method in methods]


@pytest.mark.slow
def test_a_whole_report_agrees_with_training_and_with_the_network(tmp_path, scenes, write_run, report, read_csv):
    runs, out = [write_run(tmp_path / f"full-seed{seed}", seed) for seed in range(2)], tmp_path / "out"
    assert report(*runs, "--test", scenes, "--study", 10, "--timed", 0, "--out", out) == 0
    weights, dataset = [load_weights(run) for run in runs], dataset_of(scenes)
    results = [evaluate(each.network, each.variables, dataset) for each in weights]
    (line,) = read_csv(out / "scores.csv")
    assert (line["method"], line["seeds"], line["trained_on"]) == ("full", "2", "0")
    for score in HEADINGS:
        assert float(line[score]) == pytest.approx(statistics.mean(each[score] for each in results), abs=1e-12)
        assert float(line[f"{score}_std"]) == pytest.approx(statistics.stdev(each[score] for each in results))

    study = {(each["degradation"], each["strength"]): each for each in read_csv(out / "depth-study.csv")}  # seed 1's
    batch = dataset.take(np.arange(10))
    alpha_of = jax.jit(lambda variables, *inputs: DQPFPNet().apply(variables, *inputs, train=False).gates["alpha"])
    clean, flat = (
        np.asarray(alpha_of(weights[1].variables, *network_inputs(to_unit(batch.rgb), to_unit(depth))))
        for depth in (batch.depth, 0 * batch.depth)
    )
    assert float(study["blur", "0.0"]["s_measure"]) == pytest.approx(results[1]["s_measure"], abs=1e-4)
    assert [float(study["none", "1.0"][f"alpha_{n}"]) for n in range(1, 6)] == pytest.approx(flat.mean(0), abs=1e-4)
    assert float(study["none", "1.0"]["alpha_change"]) == pytest.approx(np.mean(flat - clean), abs=1e-4)
    assert len({each["mae"] for each in study.values()}) == len(CONDITIONS)

    figures = {"curves-scenes", "maps-scenes", "training", "depth-study", "beta-full"}
    assert {file.name for file in (out / "figures").iterdir()} == {f"{n}.{e}" for n in figures for e in ("pdf", "png")}
    assert str(tmp_path) not in (out / "index.html").read_text("utf-8")


def test_new_weights_or_depth_are_scored_again_and_nothing_else(tmp_path, scenes, write_run, tabulate):
    first, second = (write_run(tmp_path / name, epochs=epochs) for epochs, name in enumerate("ab"))
    folder = shutil.copytree(scenes, tmp_path / "scenes")

    def count(*methods, **options):
        tabulate(methods, folder, cache=(cache := ScoreCache()), **options)
        return cache.computed

    assert count(first, study=2) == 10 + 2 * len(CONDITIONS)
    assert count(first, study=2) == 0
    assert count(first, second) == 10
    shutil.copy(write_run(tmp_path / "c") / "weights.safetensors", first)
    assert count(first, second) == 10
    shutil.copy(folder / "depth/0.png", folder / "depth/1.png")
    assert count(first, second, near="low") == 2
    assert count(first, near="high") == 10


def test_runs_are_pooled_only_if_nothing_but_the_seed_differs(tmp_path, write_run):
    runs = [
        write_run(tmp_path / "no_ddm-seed0", 0, log_every=1),
        write_run(tmp_path / "longer", 2, epochs=9),
        write_run(tmp_path / "no_ddm-seed1", 1, log_every=5),
        write_run(tmp_path / "other_data", 3, datasets=[{**ELSEWHERE, "fingerprint": "1"}]),
        write_run(tmp_path / "again", 0),
    ]
    assert methods_of(*runs) == [("no_ddm", [0, 1]), ("longer", [2]), ("other_data", [3]), ("again", [0])]
    assert methods_of(f"a={runs[0]}", f"b={runs[2]}") == [("a", [0]), ("b", [1])]
    assert methods_of(f"a={runs[0]}", f"a={runs[2] / 'weights.safetensors'}") == [("a", [0, 1])]
    with pytest.raises(InputError, match="not seeds of one run"):
        methods_of(f"a={runs[0]}", f"a={runs[1]}")


def test_runs_that_started_from_unknown_weights_are_not_pooled(tmp_path, write_run):
    runs = [write_run(tmp_path / f"seed{seed}", seed, initial_weights="weights.safetensors") for seed in range(2)]
    assert methods_of(*runs) == [("dqpfp", [0, 1])]
    files = [shutil.copy(run / "weights.safetensors", f"{run}.safetensors") for run in runs]
    assert methods_of(*files) == [("seed0", [0]), ("seed1", [1])]


def test_the_starter_is_a_method_and_a_copy_is_not_another(tmp_path):
    assert methods_of("starter")[0][0] == "starter"
    with pytest.raises(InputError, match="are the same weights"):
        methods_of("starter", shutil.copy(STARTER, tmp_path))


def test_pictures_that_were_trained_on_are_flagged(tmp_path, scenes, write_run, write_scenes, tabulate):
    mixed = write_scenes(tmp_path / "mixed", 6, seed=1)
    for role in ("RGB", "depth", "GT"):
        for stem in range(3):
            shutil.copy(scenes / role / f"{stem}.png", mixed / role / f"copy{stem}.png")
    runs = [
        write_run(tmp_path / "all", datasets=[dataset_of(scenes).describe()]),
        write_run(tmp_path / "some", datasets=[dataset_of(mixed).describe()], train=mixed),
        write_run(tmp_path / "perhaps", datasets=[{**ELSEWHERE, "name": "Scenes"}]),
        write_run(tmp_path / "drawn", datasets=[{"name": "generated training", "count": 9, "generated": True}]),
    ]
    tables = tabulate(runs, scenes)
    ((test_set, results),) = tables.findings.results.items()
    assert [result.trained_on for result in results.values()] == [10, 3, None, 0]
    table = tables.of_set(test_set)
    assert [row.cells[0].value.endswith("†") for row in table.rows] == [True, True, False, False]
    assert not any(cell.is_marked for row in table.rows[:2] for cell in row.cells)
    for text in (table.caption, " ".join(tables.findings.notes)):
        assert "perhaps may have been trained" in text and "drawn was trained on generated scenes" in text


def test_leaks_are_found_in_the_weights_alone_through_ancestors_and_not_in_a_hold_out(
    tmp_path, scenes, write_run, tabulate
):
    start = load_weights(write_run(tmp_path / "start", initial_weights="weights.safetensors"))
    hashed = {"datasets": [ELSEWHERE], "picture_hashes": hashes_as_text(picture_hashes([dataset_of(scenes)])[:4])}
    save_weights(tmp_path / "child", dataclasses.replace(start, ancestry=[{"datasets": [ELSEWHERE]}, hashed]))
    held = write_run(tmp_path / "held", datasets=[dataset_of(scenes).describe()], **{"data.holdout": 0.25})
    private = write_run(tmp_path / "private", initial_weights=str(tmp_path / "start"))
    findings = tabulate([tmp_path / "child", held, private], scenes).findings
    assert [result.trained_on for results in findings.results.values() for result in results.values()] == [4, 7, 0]
    assert str(tmp_path) not in repr([findings.notes, findings.methods[2].runs[0].settings])


def test_weights_need_pictures_and_a_finished_run(tmp_path, write_run, write_planes, tabulate):
    run, masks = write_run(tmp_path / "run"), write_planes(tmp_path / "GT")
    with pytest.raises(InputError, match="needs pictures, and that set has only masks"):
        tabulate([run], masks)
    (run / "weights.safetensors").unlink()
    with pytest.raises(InputError, match="has not finished"):
        tabulate([run], masks)


def test_the_study_takes_a_bounded_sample_from_every_set(tmp_path, scenes, write_scenes):
    sets = open_sets([f"{scenes},{write_scenes(tmp_path / 'few', 2, seed=2)}"], DepthOptions("low"), SIZE)
    trials = choose_trials(sets, 7)
    assert sorted(trial.test_set.name for trial in trials) == ["few"] * 2 + ["scenes"] * 5
    assert all(trial.other != (trial.test_set, trial.index) for trial in trials)
    assert len({trial[:2] for trial in choose_trials(sets, 99)}) == 12


def test_alpha_falls_only_if_it_does_in_every_seed():
    studies = [{condition: np.zeros(10, RECORD) for condition in CONDITIONS} for _ in range(2)]
    for study, holes in zip(studies, (0.1, 0.9), strict=True):
        for records in study.values():
            records["alpha"] = 0.5
        for name, alpha in {"blur": 0.4, "noise": 0.6, "holes": holes}.items():
            study[Condition(name, 1.0)]["alpha"] = alpha
    assert alpha_verdict(studies).startswith("falls with blur; rises with noise; does not clearly move with misa")
    assert alpha_verdict(studies[:1]).startswith("falls with blur, holes; rises with noise;")
