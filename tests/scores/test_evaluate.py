"""`dqpfp evaluate`, on folders that the tests write."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

from dqpfp_jax.cli import main
from dqpfp_jax.scores import format_table, score_map, summarise

MASK = np.pad(np.full((10, 12), 255, np.uint8), ((4, 10), (8, 12)))
MAPS = {stem: cv2.blur(MASK, (size, size)) for stem, size in {"cat": 3, "dog": 5, "fox": 9}.items()}
EXPECTED = summarise(score_map(saliency, MASK) for saliency in MAPS.values())


def write(path, pixels):
    path.parent.mkdir(exist_ok=True)
    assert cv2.imwrite(str(path), pixels)


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dqpfp_jax.commands.evaluate.keep_freed_memory", lambda: None)
    for stem, saliency in MAPS.items():
        write(tmp_path / "maps" / f"{stem}.png", saliency)
        write(tmp_path / "GT" / f"{stem}.bmp", MASK)


@pytest.fixture
def scores(capsys):
    def evaluate(maps="maps", masks="GT"):
        assert main(["evaluate", str(maps), str(masks), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return evaluate


@pytest.fixture
def refusal(capsys):
    def evaluate(maps="maps"):
        assert main(["evaluate", maps, "GT"]) == 1
        printed = capsys.readouterr()
        assert not printed.out
        return printed.err

    return evaluate


def test_json_is_the_flat_summary(scores):
    assert scores() == EXPECTED


def test_a_mask_that_lies_on_its_side_is_refused(tmp_path, refusal):
    write(tmp_path / "GT" / "dog.bmp", np.rot90(MASK))
    assert "dog.png is sideways" in refusal()


def test_a_mask_of_ones_scores_as_one_of_255():
    assert summarise(score_map(saliency, MASK // 255) for saliency in MAPS.values()) == EXPECTED


def test_swapped_folders_are_refused(capsys):
    assert main(["evaluate", "GT", "maps"]) == 1
    assert "look swapped" in capsys.readouterr().err


def test_maps_with_no_mask_are_counted_beside_the_table(tmp_path, capsys):
    write(tmp_path / "maps" / "owl.png", MASK)
    assert main(["evaluate", "maps", "GT"]) == 0
    printed = capsys.readouterr()
    assert printed.out == format_table({"GT": EXPECTED}) + "\n"
    assert "1 of the 4 maps" in printed.err


def test_a_map_of_another_size_is_resized(tmp_path, scores):
    write(tmp_path / "maps" / "dog.png", MAPS["dog"].repeat(2, axis=0).repeat(3, axis=1))
    assert scores() == EXPECTED


def test_masks_of_zeros_and_ones_score_the_same(tmp_path, scores):
    write(tmp_path / "GT" / "dog.bmp", MASK // 255)
    assert scores() == EXPECTED


def test_names_are_paired_as_in_a_dataset(tmp_path, scores):
    (tmp_path / "GT" / "dog.bmp").rename(tmp_path / "GT" / "Dog_GT.bmp")
    assert scores() == pytest.approx(EXPECTED, rel=0, abs=1e-12)


def test_missing_maps_are_named(tmp_path, refusal):
    for stem in ("cat", "fox"):
        (tmp_path / "maps" / f"{stem}.png").unlink()
    assert "2 of the 3 masks: cat, fox" in refusal()


def test_unreadable_files_are_named_together(tmp_path, refusal):
    (tmp_path / "maps" / "cat.png").write_bytes(b"")
    (tmp_path / "GT" / "fox.bmp").write_text("not a picture")
    message = refusal()
    assert "cat.png" in message
    assert "fox.bmp" in message


def test_masks_are_refused_only_if_all_are_empty(tmp_path, scores, refusal):
    for stem in ("cat", "dog"):
        write(tmp_path / "GT" / f"{stem}.bmp", 0 * MASK)
    assert scores()["count"] == 3
    write(tmp_path / "GT" / "fox.bmp", 0 * MASK)
    assert "reads as empty" in refusal()


@pytest.mark.parametrize(
    ("maps", "message"), [("nowhere", "not a folder"), ("maps/cat.png", "not a folder"), (".", "no images")]
)
def test_a_wrong_folder_is_explained(refusal, maps, message):
    assert message in refusal(maps)


def test_scoring_loads_no_jax():
    script = "import sys, dqpfp_jax.cli as cli; sys.exit(cli.main(['evaluate', 'maps', 'GT']) or 'jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_published_maps_read_as_in_the_reference(real_data, scores):
    summary = scores(real_data / "scored_maps/maps/Method_1/Dataset_1", real_data / "scored_maps/GT/Dataset_1")
    reference = {"mae": 0.021565, "s_measure": 0.926112, "max_f": 0.921777, "max_e": 0.973747, "weighted_f": 0.890953}
    assert {key: summary[key] for key in reference} == pytest.approx(reference, rel=0, abs=1e-6)
