import json

import numpy as np
import pytest
from PIL import Image

from dqpfp_jax.cli import main
from dqpfp_jax.datasets.standard_sets import standard_counts
from tests.samples import make_triple, save, write_dataset


@pytest.fixture
def check(capsys):
    def run(*arguments):
        status = main(["check", *map(str, arguments), "--size=32", "--json"])
        report = json.loads(capsys.readouterr().out)
        assert report["ok"] == (status == 0) == (not report["problems"])
        return report

    return run


def test_a_good_dataset_is_described(tmp_path, check):
    folder = write_dataset(tmp_path / "SSD100", near="low")
    depth = 4000 - make_triple(0).depth * np.uint16(10)
    depth[:, 48:] = 0
    save(folder / "depth/0.png", depth)
    save(folder / "GT/1.png", make_triple(1).mask // 255)
    save(folder / "GT/2.png", 0 * make_triple(2).mask)
    report = check(folder)
    (found,) = report["datasets"]
    assert report["ok"]
    assert (found["count"], found["layout"], found["near"]) == (3, "RGB, depth, GT", "low")
    assert found["standard"] == {"name": "SSD", "counts": {"full": 80}}
    assert found["picture_sizes"] == {"64 x 48": 3}
    assert found["depth_kinds"] == {"8-bit": 2, "16-bit": 1}
    assert found["holes"]["max"] == 0.25
    assert found["mask_encodings"] == {"0/255": 2, "0/1": 1}
    assert "1 with an empty mask: 2" in found["notes"]
    assert "near is set to high, and the masks say low" in check(folder, "--near=high")["datasets"][0]["notes"]


def test_problems_are_listed_beside_the_facts(tmp_path, check, capsys):
    write_dataset(tmp_path)
    (tmp_path / "GT/0.png").unlink()
    (tmp_path / "RGB/1.png").write_bytes(b"")
    report = check(tmp_path)
    assert (len(report["problems"]), report["datasets"][0]["count"]) == (2, 1)
    assert main(["check", str(tmp_path)]) == 1
    text = capsys.readouterr().out
    assert all(problem in text for problem in report["problems"])


def test_nothing_readable_is_still_a_report(tmp_path, check):
    assert "does not exist" in check(tmp_path / "absent")["problems"][0]
    write_dataset(tmp_path, [0]).joinpath("RGB/0.png").write_bytes(b"")
    assert "is empty" in check(tmp_path, "--sheet", tmp_path / "sheet.png")["problems"][0]


def test_both_halves_are_checked_and_compared(tmp_path, check):
    write_dataset(tmp_path / "test", [3, 4])
    write_dataset(tmp_path / "train", [0, 1, 2])
    assert [(each["split"], each["count"]) for each in check(tmp_path)["datasets"]] == [("train", 3), ("test", 2)]
    write_dataset(tmp_path / "test", [0])
    assert "also training pictures" in check(tmp_path)["problems"][0]


def test_a_folder_of_test_sets_is_checked(tmp_path, check, capsys):
    write_dataset(tmp_path / "A_test", [0, 1])
    write_dataset(tmp_path / "B/testset", [2])
    assert [(each["name"], each["split"]) for each in check(tmp_path)["datasets"]] == [
        ("A_test", "test"),
        ("B", "test"),
    ]
    assert main(["check", str(tmp_path), "--size=32"]) == 0
    assert "No problems. It has only test sets" in capsys.readouterr().out
    (tmp_path / "A_test/GT/0.png").unlink()
    assert "has no mask" in check(tmp_path)["problems"][0]


def test_a_tilde_is_the_home_folder(tmp_path, check, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(write_dataset(tmp_path / "a,b"))
    assert check("~/a,b", "--sheet=~/sheet.png")["ok"]
    assert (tmp_path / "sheet.png").exists()


def test_the_contact_sheet_shows_depth_with_near_bright(tmp_path, check):
    check(write_dataset(tmp_path / "data", [0], near="low"), "--sheet", tmp_path / "out/sheet.png")
    sheet = np.asarray(Image.open(tmp_path / "out/sheet.png").convert("L"))
    depth, inside = sheet[18:178, 160:320], sheet[18:178, 320:480] > 128
    assert depth[inside].mean() > depth[~inside].mean() + 100


@pytest.mark.parametrize(
    ("name", "standard"),
    [
        ("NJUD", "NJU2K"),
        ("NJU2K_TEST", "NJU2K"),
        ("RGBD135", "DES"),
        ("SSB", "STERE"),
        ("STEREO", "STERE"),
        ("DUTLF-D", "DUT-RGBD"),
        ("NJU2K+NLPR", None),
        ("desks", None),
    ],
)
def test_benchmarks_are_known_by_their_other_names(name, standard):
    assert (standard_counts(name) or [None])[0] == standard


@pytest.mark.parametrize("name", ["sheet.png", "sheet.jpg"])
def test_a_sheet_replaces_only_this_datasets_earlier_sheet(tmp_path, capsys, name):
    def draw(dataset, sheet, *flags):
        return main(["check", str(dataset), "--size=32", f"--sheet={sheet}", *flags])

    first, second, sheet = write_dataset(tmp_path / "A"), write_dataset(tmp_path / "B", [3, 4]), tmp_path / name
    mask = (first / "GT/0.png").read_bytes()
    for spoiling in ("GT/0.png", f"RGB/{name}"):
        assert draw(first, first / spoiling, "--overwrite") == 1 and "input" in capsys.readouterr().err
    assert (first / "GT/0.png").read_bytes() == mask and not (first / "RGB" / name).exists()
    assert draw(first, sheet) == draw(first, sheet) == 0
    assert draw(second, sheet) == 1 and "another input" in capsys.readouterr().err
    assert draw(second, sheet, "--overwrite") == 0
    with Image.open(sheet) as picture:
        picture.load()
