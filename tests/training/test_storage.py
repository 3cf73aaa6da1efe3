"""A work directory in a bucket, the event files, and batches that are built early."""

import threading

import pytest
from etils import epath
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX.record_writer import RecordWriter

from dqpfp_jax import train
from dqpfp_jax.errors import InputError
from dqpfp_jax.training.batches import prefetched
from dqpfp_jax.training.logs.events import opening
from dqpfp_jax.weights import load_weights
from tests.training.runs import outcome, records, tensorboard_steps, train_until


class Bucket(MemoryFileSystem):
    """Like a real one, it cannot append."""

    protocol = "gs"
    cachable = False

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + str(path).removeprefix("gs://").strip("/")

    def glob(self, path):
        return [found.lstrip("/") for found in super().glob(path)]

    def _open(self, path, mode="rb", **keywords):
        assert "a" not in mode
        return super()._open(path, mode, **keywords)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """Every gs:// path leads into memory, so nothing is contacted."""
    memory = Bucket()
    memory.store, memory.pseudo_dirs = {}, [""]
    monkeypatch.setenv("EPATH_USE_TF", "false")
    monkeypatch.setattr(epath.backend.fsspec_backend, "fs", lambda _: memory)
    (tmp_path / "current").mkdir()
    monkeypatch.chdir(tmp_path / "current")
    yield epath.Path("gs://bucket")
    assert not list((tmp_path / "current").iterdir())


def test_a_bucket_serves_as_a_disk_does(config, bucket, tmp_path, monkeypatch, capsys):
    run, config.profile_steps = bucket / "run", "9"
    (run / "checkpoints").mkdir(parents=True)
    with pytest.raises(InputError, match="from another program"):
        train(config, run)
    (run / "checkpoints").rmtree()

    for step in (2, 4, 7):
        train_until(step, config, run, monkeypatch)
    (run / "checkpoints" / "7" / "commit_success.txt").unlink()  # as a kill inside the upload leaves it
    results = train(config, run)
    printed = capsys.readouterr()
    assert "Resuming from step 4" in printed.out and "damaged" not in printed.err

    assert train(config, run) == results
    train(config, tmp_path / "disk")
    assert outcome(run) == outcome(tmp_path / "disk")
    assert load_weights(run).image_size == 32
    assert tensorboard_steps(run)["loss"] == [2, 4, 5, 10, 12]
    assert list(run.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["12", "4"]


def test_events_are_framed_as_tensorboardx_frames_them(tmp_path):
    ours, theirs = opening(first_step=300), RecordWriter(str(tmp_path / "events"))
    for record in records(ours):
        theirs.write(record)
    theirs.close()
    assert ours and (tmp_path / "events").read_bytes() == ours


@given(start=st.integers(0, 5), count=st.integers(0, 12), ahead=st.integers(1, 5))
def test_batches_come_in_order_and_only_a_few_are_built_early(start, count, ahead):
    built, steps = [], range(start, start + count)

    def build(step):
        built.append(step)
        return step

    for step, batch in zip(steps, prefetched(build, steps, ahead=ahead), strict=True):
        assert batch == step and max(built) <= step + ahead
    assert sorted(built) == list(steps)


def test_batches_are_built_side_by_side():
    all_four = threading.Barrier(4, timeout=60)
    assert sorted(prefetched(lambda _: all_four.wait(), range(4), ahead=4)) == [0, 1, 2, 3]
