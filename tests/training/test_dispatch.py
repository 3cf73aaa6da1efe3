"""What keeps an accelerator busy: a packed state, several steps in a dispatch, and a dataset that stays on it."""

import itertools
import re
from unittest import mock

import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree

from dqpfp_jax import recipes, train
from dqpfp_jax.config.building import network_of
from dqpfp_jax.errors import InputError
from dqpfp_jax.models.networks import random_variables
from dqpfp_jax.ops.formulation import formulation
from dqpfp_jax.synthetic.scenes import Scenes
from dqpfp_jax.training import loop, resident
from dqpfp_jax.training.batches import Feeder, batch_at, dispatches, step_numbers
from dqpfp_jax.training.optimiser import adam_update, initial_moments
from dqpfp_jax.training.packing import Packed, pack, unpack, with_short_sources
from dqpfp_jax.training.step import Progress, TrainState, make_step, replicate
from tests.training.gradients import SCENES, largest_gap
from tests.training.runs import logged, outcome, train_until

AS_AN_ACCELERATOR = {"ops": "plain", "optimiser.average": 0.9, "optimiser.weight_decay": 0.1}
SHAPES = st.lists(st.lists(st.integers(0, 3), max_size=3), min_size=1, max_size=40)


def assert_same(ours, reference):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), ours, reference)


@given(SHAPES)
def test_packing_keeps_every_array_in_the_order_of_adams_moments(shapes):
    tree = {f"layer_{index}": np.random.default_rng(index).random(shape, "f") for index, shape in enumerate(shapes)}
    assert_same(unpack(pack(tree)), tree)
    assert_same(pack(tree).vector, np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)]))


def test_arrays_of_several_types_are_left_apart():
    tree = {"count": np.array([2**24 + 1], np.int32), "mean": np.zeros(2, "f")}
    assert pack(tree) is tree
    assert_same(jax.jit(with_short_sources)(tree), tree)


@pytest.mark.parametrize("arrange", [pack, lambda tree: tree])
def test_the_update_is_optaxs_adamw_with_a_rate_for_the_backbone(arrange):
    rng = np.random.default_rng(0)
    params, grads = (
        {
            name: {"kernel": rng.normal(size=(3, 2)).astype("f"), "bias": rng.normal(size=2).astype("f")}
            for name in "abc"
        }
        for _ in range(2)
    )

    def adamw(rate):
        kernels = lambda tree: jax.tree.map(lambda leaf: leaf.ndim > 1, tree)  # noqa: E731
        return optax.chain(optax.clip(0.5), optax.adamw(rate, weight_decay=0.3, mask=kernels))

    theirs = optax.partition({"a": adamw(0.1), "b": adamw(0.025), "c": adamw(0.1)}, {name: name for name in "abc"})
    expected = jax.jit(lambda: optax.apply_updates(params, theirs.update(grads, theirs.init(params), params)[0]))()
    options = {"learning_rate": 0.1, "clip": 0.5, "factors": {"b": 0.25}, "weight_decay": 0.3}
    ours, _ = jax.jit(lambda: adam_update(arrange(params), arrange(grads), initial_moments(params), **options))()
    np.testing.assert_allclose(ravel_pytree(unpack(ours))[0], ravel_pytree(expected)[0], atol=1e-6)


@given(st.integers(0, 20), st.integers(1, 40), st.integers(1, 9), st.sets(st.integers(0, 60)))
def test_dispatches_take_each_step_once_and_end_at_every_pause(first, count, most, pauses):
    steps = range(first, first + count)
    runs = list(dispatches(steps, most, pauses.__contains__))
    assert list(itertools.chain(*runs)) == list(steps)
    for run in runs:
        assert len(run) == most or (len(run) < most and run.stop in {*pauses, steps.stop})
        assert not pauses.intersection(run[1:])
        assert np.unique(step_numbers(run, most)).tolist() == list(run)


@settings(max_examples=6)
@given(count=st.integers(2, 11), most=st.sampled_from([1, 3]), first=st.integers(1, 10**6), seed=st.integers(0, 9))
def test_a_dataset_on_the_devices_gives_the_hosts_batches(count, most, first, seed):
    changes = {"batch_size": 8, "accumulation": 2, "seed": seed, "steps_per_dispatch": most, "data.keep_on": "device"}
    config, scenes, devices = recipes.override(recipes.dqpfp(), changes), Scenes("kept", count, 16, 0), jax.devices()
    with (
        mock.patch.object(resident, "CHUNK_BYTES", 3 * resident.picture_bytes(scenes)),
        Feeder(config, scenes, devices, range(10**7)) as feeder,
    ):
        batches = feeder.build(range(first, first + most))
    for index in range(most):
        own = batches if most == 1 else jax.tree.map(lambda rows, index=index: np.asarray(rows)[:, index], batches)
        assert_same(own, batch_at(first + index, config, scenes, len(devices)))


@pytest.mark.parametrize(
    ("keep_on", "steps", "limit", "is_kept"),
    [
        ("auto", 9, 2e9, True),
        ("auto", 9, 1e9, False),
        ("auto", 9, None, False),
        ("auto", 1, 2e9, False),
        ("host", 9, 2e9, False),
    ],
)
def test_a_dataset_stays_if_it_is_reused_and_the_step_leaves_room(keep_on, steps, limit, is_kept, monkeypatch, capsys):
    monkeypatch.setattr(resident, "memory_limit", lambda _: limit)
    monkeypatch.setattr(resident, "memory_in_use", lambda _: 0.95e9)
    with Feeder(recipes.override(recipes.dqpfp(), {"data.keep_on": keep_on}), SCENES, jax.devices(), range(steps)) as f:
        f.after_first_step(None)
    assert ("stay on the device" in capsys.readouterr().out) == is_kept


def test_packed_steps_in_one_dispatch_on_all_devices_are_stock_steps_on_one(config):
    recipes.override(config, AS_AN_ACCELERATOR | {"dtype": "float64", "augment": False})  # whose grid is float32
    network, rates = network_of(config), np.array([0.01, 0.02, 0.03, 0.03])
    variables = jax.tree.map(lambda array: array.astype(float), random_variables(network, seed=0))

    def after(ops, devices, calls):
        with jax.enable_x64(), formulation(ops):
            start = TrainState.starting_from(variables, network, averaged=True)
            state, losses = replicate(start.packed() if ops == "plain" else start, devices), []
            assert isinstance(state.params, Packed) == (ops == "plain")
            step = make_step(network, loop.step_options(config), devices)
            for numbers in calls:
                batch = batch_at(numbers, config, SCENES, len(devices))
                state, report = step(state, batch, Progress(np.uint32(0), numbers, rates[numbers]))
                losses += np.ravel(report.loss).tolist()
            leaves = jax.tree.leaves(jax.device_get(state).unpacked())
        return [np.array(losses[:3]), np.concatenate([np.ravel(leaf) for leaf in leaves])]

    together = after("plain", jax.devices(), [step_numbers(range(3), 4)])
    alone = after("stock", jax.devices()[:1], np.arange(3, dtype=np.uint32))
    assert largest_gap(together, alone) < 1e-9


@pytest.fixture
def busy(config, tmp_path, write_scenes, monkeypatch):
    """Twelve steps as an accelerator takes them, validated after the sixth and the last."""
    data = {"data.train": str(write_scenes(tmp_path / "set", 10)), "data.holdout": 0.2, "validation.every_epochs": 3}
    monkeypatch.setattr(loop, "lookahead", lambda _: (1, 2))
    return recipes.override(config, AS_AN_ACCELERATOR | data | {"steps_per_dispatch": 4, "data.keep_on": "device"})


def test_a_resume_ends_with_the_same_bits_wherever_its_dispatches_begin(busy, tmp_path, monkeypatch):
    train(busy, tmp_path / "whole")
    train_until(6, busy, tmp_path / "resumed", monkeypatch, lag=3)
    train(busy, tmp_path / "resumed")
    assert outcome(tmp_path / "resumed") == outcome(tmp_path / "whole")
    assert [line["step"] for line in logged(tmp_path / "whole") if "validation/mae" in line] == [6, 12]

    busy.steps_per_dispatch, busy.data.keep_on = 1, "host"
    train(busy, tmp_path / "singly")
    for ours, single in zip(logged(tmp_path / "whole"), logged(tmp_path / "singly"), strict=True):
        assert ours == pytest.approx(single, rel=1e-3)


@pytest.mark.filterwarnings("ignore:builtin type .* has no __module__ attribute:DeprecationWarning")  # from jaxlib
@pytest.mark.parametrize(("most", "keep_on", "programs"), [(4, "device", 2), (1, "host", 1)])
def test_a_steady_step_makes_no_hidden_transfer_eager_operation_or_compilation(
    busy, tmp_path, caplog, most, keep_on, programs
):
    changes = {"steps_per_dispatch": most, "data.keep_on": keep_on, "epochs": 24, "profile_steps": "17-28"}
    recipes.override(busy, changes | {"validation.every_epochs": 100})

    def guard(is_on):
        """Unlike a context, a setting reaches the threads that build batches too."""
        jax.config.update("jax_transfer_guard", "disallow" if is_on else "allow")
        jax.config.update("jax_log_compiles", is_on)

    try:
        train(busy, tmp_path / "run", callback=lambda record: guard(12 <= record["step"] < 32))
    finally:
        guard(False)
    assert not [record for record in caplog.records if record.message.startswith(("Compiling", "Finished tracing"))]
    (trace,) = (tmp_path / "run").rglob("*.xplane.pb")
    lines = [line for plane in jax.profiler.ProfileData.from_file(str(trace)).planes for line in plane.lines]
    called = re.findall(r"PjitFunction\((.*)\)", "\n".join(event.name for line in lines for event in line.events))
    assert len(set(called)) == programs  # the step, and the gather of its pictures


def test_validation_fetches_no_moments(busy, tmp_path):
    with mock.patch.object(jax, "device_get", wraps=jax.device_get) as device_get:
        train(busy, tmp_path / "run")
    states = [call.args[0] for call in device_get.call_args_list if isinstance(call.args[0], TrainState)]
    assert [bool(jax.tree.leaves(state.moments)) for state in states] == [False, True]


def test_a_full_device_is_explained(config, tmp_path, monkeypatch):
    full = mock.Mock(side_effect=jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory"))
    monkeypatch.setattr(loop, "make_step", lambda *_: full)
    with pytest.raises(InputError, match=r"ran out of memory.*config\.remat"):
        train(config, tmp_path)
