"""`dqpfp check` notes a set whose depth does not lie over its pictures."""

import cv2
import numpy as np
import pytest

from dqpfp_jax.datasets.checking.survey import survey
from tests.samples import make_triple, motorcycle, open_all, save, write_dataset


def notes(folder, **options):
    found = [note for dataset in open_all(folder, **options) for note in survey(dataset, "full")["notes"]]
    return [note for note in found if "edges miss" in note]


@pytest.mark.parametrize(
    ("zoom", "shift", "expected"),
    [(1, 0, None), (1, 0.01, None), (0.72, 0, "zoomed 1.4 times"), (1.3, 0, "zoomed 0.8 times"), (1, 0.08, "by 8%")],
)
def test_another_lens_or_viewpoint(tmp_path, zoom, shift, expected):
    rgb, mm = motorcycle()
    height, width = mm.shape
    warp = cv2.getRotationMatrix2D((width / 2, height / 2), 0, zoom)
    warp[0, 2] += shift * width
    depth = cv2.warpAffine(mm, warp, (width, height), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    for role, pixels in {"RGB": rgb, "depth": depth, "GT": np.pad(np.ones((200, 441), bool), 150)}.items():
        save(tmp_path / role / "a.png", pixels)
    assert [expected in note for note in notes(tmp_path, near="low")] == ([True] if expected else [])


def test_mirrored_depth(tmp_path):
    assert not notes(write_dataset(tmp_path, range(4)))
    for seed in range(4):
        save(tmp_path / f"depth/{seed}.png", make_triple(seed).depth[:, ::-1])
    assert notes(tmp_path, near="high")


@pytest.mark.parametrize("folder", ["real", "sensor"])
def test_real_sets_have_no_such_note(real_data, folder):
    assert not notes(real_data / folder, near="auto" if folder == "real" else "low")
