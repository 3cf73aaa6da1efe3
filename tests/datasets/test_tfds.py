import argparse
import subprocess
import sys

import numpy as np
import pytest

from dqpfp_jax.commands.tfds import run
from dqpfp_jax.errors import InputError
from tests.samples import everything, make_triple, open_all, save, write_dataset


@pytest.fixture(autouse=True)
def data_dir(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("tfds")
    monkeypatch.setenv("TFDS_DATA_DIR", str(folder))
    return folder


def prepare(folder, name="copy"):
    assert run(argparse.ArgumentParser(), [str(folder), name]) == 0


def assert_same_datasets(folder, split):
    for original, copy in zip(open_all(folder, split), open_all("tfds:copy", split), strict=True):
        assert copy.describe() == original.describe()
        np.testing.assert_equal(tuple(everything(copy)), tuple(everything(original)))
        np.testing.assert_array_equal(copy.mask(len(copy) - 1), original.mask(len(copy) - 1))
    assert "tensorflow" not in sys.modules


def test_a_copy_gives_the_folders_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("dqpfp_jax.datasets.tfds._SHARD_LENGTH", 2)
    train = write_dataset(tmp_path / "trainset", range(5), near="low")
    write_dataset(tmp_path / "testset/A", [5, 6])
    write_dataset(tmp_path / "testset/深度 B", [7], near="low")
    depth = 4000 - make_triple(0).depth * np.uint16(10)
    depth[-1] = 0  # the file ends in zero bytes, which NumPy's strings would drop
    (train / "depth/0.png").unlink()
    save(train / "depth/0.npy", depth)
    prepare(tmp_path)
    assert_same_datasets(tmp_path, "train")
    assert_same_datasets(tmp_path, "test")


def test_a_copy_of_the_real_sets(real_data):
    prepare(real_data / "real")
    assert_same_datasets(real_data / "real", "train")


def test_preparing_again_replaces_the_copy(tmp_path):
    for seeds in ([0, 1], [2]):
        prepare(write_dataset(tmp_path, seeds))
        assert_same_datasets(tmp_path, "test")


def test_a_test_half_is_not_trained_on(tmp_path):
    write_dataset(tmp_path / "testset")
    prepare(tmp_path)
    with pytest.raises(InputError, match="no train split"):
        open_all("tfds:copy", "train")


def test_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="tfds:absent does not exist"):
        open_all("tfds:absent")
    with pytest.raises(InputError, match="cannot name"):
        prepare(write_dataset(tmp_path), "my copy")
    (tmp_path / "GT/0.png").unlink()
    with pytest.raises(InputError, match="has no mask"):
        prepare(tmp_path)


@pytest.mark.parametrize("arguments", [["tfds", ".", "copy"], ["check", "tfds:copy"]])
def test_a_system_without_array_record_gets_a_short_error(tmp_path, arguments):
    program = "import sys; sys.modules['array_record'] = None; from dqpfp_jax.cli import main; sys.exit(main())"
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=write_dataset(tmp_path), capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "need the package array_record" in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def test_a_damaged_copy_is_named(tmp_path, data_dir):
    prepare(write_dataset(tmp_path))
    next(data_dir.rglob("*.array_record*")).write_bytes(b"cut short")
    with pytest.raises(InputError, match="is damaged"):
        open_all("tfds:copy")


@pytest.mark.slow
def test_a_split_past_1000_mib(tmp_path, data_dir):
    _, depth, mask = make_triple(0)
    noise = np.random.default_rng(0).integers(0, 256, (1200, 1600, 3), np.uint8)
    files = {
        "RGB": save(tmp_path / "rgb.bmp", noise),
        "depth": save(tmp_path / "d.png", depth),
        "GT": save(tmp_path / "m.png", mask),
    }
    for role, file in files.items():
        (tmp_path / "data" / role).mkdir(parents=True)
        for stem in range(200):
            (tmp_path / "data" / role / f"{stem}{file.suffix}").symlink_to(file)
    prepare(tmp_path / "data")
    shards = list(data_dir.rglob("*.array_record*"))
    assert sum(shard.stat().st_size for shard in shards) > 1000 * 2**20
    assert_same_datasets(tmp_path / "data", "train")
    for shard in shards:
        shard.unlink()
