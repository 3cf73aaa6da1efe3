import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from dqpfp_jax.datasets import cache
from dqpfp_jax.datasets.loading import open_datasets, refuse_unknown_names
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.io.masks import read_mask
from tests.samples import everything, make_triple, open_all, read, save, write_dataset


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DQPFP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def assert_equals_the_reader(dataset):
    indices = np.arange(len(dataset))[::-1]
    for index, rgb, depth, _ in zip(indices, *dataset.take(indices), strict=True):
        picture_file, depth_file, mask_file = dataset.triples.files(index)
        inputs = read(picture_file, depth_file, dataset.describe()["near"], size=32)
        np.testing.assert_array_equal(rgb, inputs.rgb, strict=True)
        np.testing.assert_array_equal(depth, inputs.depth, strict=True)
        np.testing.assert_array_equal(dataset.mask(index), read_mask(mask_file), strict=True)


def test_real_sets_find_their_polarity_and_equal_the_reader(real_data):
    datasets = open_all(real_data / "real", "test")
    assert {each.name: (len(each), each.describe()["near"]) for each in datasets} == {
        "DUT-RGBD": (7, "high"),
        "NJU2K": (28, "high"),
        "NLPR": (2, "high"),
        "SSD": (3, "low"),
    }
    for dataset in datasets:
        assert_equals_the_reader(dataset)


@pytest.mark.parametrize("near", ["low", "high"])
def test_sensor_depth_with_zeros_finds_its_polarity_and_equals_the_reader(tmp_path, near):
    write_dataset(tmp_path)
    for seed in range(3):
        depth = make_triple(seed).depth * np.uint16(10)
        depth = 4000 - depth if near == "low" else depth
        depth[:, 40:] = 0  # taken for a value, this would put the near-low object behind its background
        save(tmp_path / f"depth/{seed}.png", depth)
    (dataset,) = open_all(tmp_path)
    assert dataset.describe().items() >= {"near": near, "near_source": "masks", "count": 3}.items()
    assert_equals_the_reader(dataset)


def test_mixed_polarity_is_asked_for(tmp_path):
    write_dataset(write_dataset(tmp_path / "mix", range(3)), range(3, 5), near="low")
    with pytest.raises(InputError, match=r"60% of pictures.* config\.data\.near='mix=low'"):
        open_all(tmp_path)
    assert open_all(tmp_path, near="low")[0].describe().items() >= {"near": "low", "near_source": "set"}.items()


@pytest.mark.parametrize("noise", [0, 200])
def test_weak_polarity_is_asked_for(tmp_path, noise):
    write_dataset(tmp_path)
    for seed in range(3):
        depth = noise * (np.arange(48)[:, None] // 4 % 2) + (make_triple(seed).mask > 0) * noise // 20
        save(tmp_path / f"depth/{seed}.png", depth.astype(np.uint8))
    with pytest.raises(InputError, match="cannot tell whether near is low or high"):
        open_all(tmp_path)


def test_polarity_by_name(tmp_path):
    for name in "ABC":
        write_dataset(tmp_path / name)
    described = [each.describe() for each in open_all(tmp_path, near="A=low, B=high")]
    assert [(each["near"], each["near_source"]) for each in described] == [
        ("low", "set"),
        ("high", "set"),
        ("high", "masks"),
    ]
    assert described[0]["near_from_masks"] == "high"
    assert [each.describe()["near"] for each in open_all(tmp_path, near="low,B=high")] == ["low", "high", "low"]
    with pytest.raises(InputError, match="set for D, but the datasets are A, B, C"):
        refuse_unknown_names(DepthOptions("D=low"), open_all(tmp_path))


def test_every_problem_is_named_at_once(tmp_path):
    write_dataset(tmp_path, range(7))
    (tmp_path / "depth/0.png").unlink()
    (tmp_path / "RGB/1.png").unlink()
    shutil.copy(tmp_path / "GT/2.png", tmp_path / "GT/2.tif")
    (tmp_path / "RGB/3.png").write_bytes(b"")
    (tmp_path / "GT/3.png").write_bytes(b"\x89PNG")
    save(tmp_path / "GT/4.png", make_triple(4).mask[:20])
    (tmp_path / "depth/5.png").unlink()
    (tmp_path / "depth/5.png").symlink_to("nowhere")
    save(tmp_path / "RGB/more/9.png", make_triple(9).rgb)
    with pytest.raises(InputError) as error:
        open_all(tmp_path)
    for name in ("RGB/0.png", "depth/1.png", "2.tif", "RGB/3.png", "GT/3.png", "GT/4.png", "depth/5.png", "RGB/more"):
        assert name in str(error.value)


@pytest.mark.parametrize(("spoil", "message"), [(np.zeros_like, "every mask .* is empty"), (np.invert, "inverted")])
def test_empty_or_inverted_masks_are_refused(tmp_path, spoil, message):
    write_dataset(tmp_path)
    for seed in range(3):
        save(tmp_path / f"GT/{seed}.png", spoil(make_triple(seed).mask))
    with pytest.raises(InputError, match=message):
        open_all(tmp_path, near="high")


def test_the_fingerprint_follows_content_and_polarity_not_the_path(tmp_path):
    def fingerprint(folder, **options):
        return open_all(folder, **options)[0].describe()["fingerprint"]

    original = fingerprint(write_dataset(tmp_path / "a"))
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert fingerprint(copy) == fingerprint(copy, near="high") == original
    assert fingerprint(copy, near="low") != original
    save(copy / "GT/0.png", make_triple(1).mask)
    assert fingerprint(copy) != original


def test_a_second_start_decodes_nothing_and_the_dataset_is_untouched(tmp_path, monkeypatch, capsys):
    before = sorted(write_dataset(tmp_path).rglob("*"))
    first = everything(open_all(tmp_path)[0])
    monkeypatch.delattr(cache, "read_triple")
    np.testing.assert_equal(tuple(everything(open_all(tmp_path)[0])), tuple(first))
    assert sorted(tmp_path.rglob("*")) == before
    assert capsys.readouterr() == ("", "")


def test_a_changed_file_replaces_the_cache_even_with_its_old_size_and_date(tmp_path, own_cache):
    folder = write_dataset(tmp_path / "data")
    (folder / "RGB/0.png").unlink()
    file = save(folder / "RGB/0.bmp", make_triple(0).rgb)
    (old,), status = open_all(folder), file.stat()
    old_batch = everything(old)
    save(file, make_triple(9).rgb)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_equals_the_reader(open_all(folder)[0])
    np.testing.assert_array_equal(everything(old).rgb, old_batch.rgb)
    assert len(list(own_cache.glob("datasets/*/index.json"))) == 1


def zero_the_last_tenth(path):
    content = path.read_bytes()
    path.write_bytes(content[: -len(content) // 10].ljust(len(content), b"\0"))


@pytest.mark.parametrize("name", ["index.json", "depth"])
@pytest.mark.parametrize(
    "damage",
    [
        os.unlink,
        lambda path: os.truncate(path, 10),
        zero_the_last_tenth,
        lambda path: path.write_text("{}"),
        lambda path: path.write_text("[]"),
    ],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, own_cache, name, damage):
    open_all(write_dataset(tmp_path / "data"))
    damage(next(own_cache.glob(f"datasets/*/{name}")))
    assert_equals_the_reader(open_all(tmp_path / "data")[0])


def test_an_unusable_cache_folder_names_the_setting(tmp_path, own_cache):
    own_cache.touch()
    with pytest.raises(InputError, match="DQPFP_CACHE"):
        open_all(write_dataset(tmp_path / "data"))


def test_two_processes_share_the_cache(tmp_path, own_cache):
    folder = write_dataset(tmp_path / "data", range(60))
    command = [sys.executable, "-c", "import sys, dqpfp_jax.cli as c; sys.exit(c.main())", "check", folder, "--size=32"]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert_equals_the_reader(open_all(folder)[0])
    assert len(list(own_cache.glob("datasets/*/index.json"))) == 1


def test_a_name_list_picks_a_subset_and_follows_its_edits(tmp_path, write_scenes):
    folder, names = write_scenes(tmp_path / "a@b", 4), tmp_path / "hard@night.txt"

    def opened(spec):
        return open_datasets(spec, split="test", size=16, options=DepthOptions("low"))

    for text, places in {"RGB/3.png\n1\n": [1, 3], "0\n2\n": [0, 2]}.items():
        names.write_text(text)
        whole, part = opened(f"{folder},{folder}@{names}")
        assert (part.name, len(part), len(whole)) == ("hard@night", 2, 4)
        np.testing.assert_array_equal(part.take(np.arange(2)).rgb, whole.take(np.array(places)).rgb)
        np.testing.assert_array_equal(part.mask(1), whole.mask(places[1]))
    for text, message in {"1\n9\n": "lists 9, and there is no such picture", "\n": "lists no pictures"}.items():
        names.write_text(text)
        with pytest.raises(InputError, match=message):
            opened(f"{folder}@{names}")
