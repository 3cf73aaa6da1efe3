"""Sets that are found by their masks."""

import pytest

from dqpfp_jax.datasets.finding.mask_sets import find_sets


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("1.png face_mask.png", [("root", "masks", "1.png face_mask.png")]),
        ("A/GT/1.png B/masks/2.png", [("A", "masks", "A/GT/1.png"), ("B", "masks", "B/masks/2.png")]),
        ("GT/A/1.png GT/B/2.png RGB/B/2.jpg", [("A", "masks", "GT/A/1.png"), ("B", "masks pictures", "GT/B/2.png")]),
        ("GT/1.png GT_old/1.png Method/1.png preview.png", [("root", "masks", "GT/1.png")]),
        ("D-TE/D-TE-Image/1.jpg D-TE/D-TE-Mask/1.png", [("D-TE", "masks pictures", "D-TE/D-TE-Mask/1.png")]),
        ("train_masks/1.png test_masks/2.png", [("root", "masks", "test_masks/2.png")]),
        ("1.jpg 1_mask.png", [("root", "masks pictures", "1_mask.png")]),
        ("1.color.png 1.depth.png 1.mask.png", [("root", "depth masks pictures", "")]),
        ("A/RGB/1.jpg A/depth/1.png A/GT/1.png cover.png", [("A", "depth masks pictures", "")]),
        ("RGB/1.jpg depth/1.png", [("root", "depth pictures", "")]),
        ("RGB/1.jpg notes/1.txt", []),
    ],
)
def test_names_roles_and_masks(tmp_path, files, expected):
    root = tmp_path / "root"
    for file in files.split():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    found = [
        (name, " ".join(sorted(roles)), " ".join(file.relative_to(root).as_posix() for file in masks.values()))
        for name, _, roles, masks, _ in find_sets(root)
    ]
    assert found == expected
