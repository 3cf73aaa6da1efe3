import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax.datasets.finding.matching import match_stems
from dqpfp_jax.datasets.finding.pairing import list_images, pair_inputs
from dqpfp_jax.errors import InputError


def touch(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).touch()
    return folder


def test_only_pictures_are_listed(tmp_path):
    touch(tmp_path, "b.JPG", "a.1.png", "a.png", ".a.png", "._b.JPG", "Thumbs.db", "notes.txt")
    assert list(list_images(tmp_path)) == ["a", "a.1", "b"]


def test_duplicate_stems_are_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.jpg and a\.png"):
        list_images(touch(tmp_path, "a.png", "a.jpg"))


def test_pairs_go_by_stem_not_position(tmp_path):
    rgb = touch(tmp_path / "rgb", "1.jpg", "10.jpg", "2_left.jpg", "é.jpg")
    depths = ["1_depth.png", "10_Depth.bmp", "2_left.png", unicodedata.normalize("NFD", "é.png")]
    assert [depth.name for _, _, depth in pair_inputs(rgb, touch(tmp_path / "depth", *depths))] == depths


def test_one_folder_may_hold_both(tmp_path):
    touch(tmp_path, "a.jpg", "a_depth.png")
    assert pair_inputs(tmp_path, tmp_path) == [("a", tmp_path / "a.jpg", tmp_path / "a_depth.png")]


def test_orphans_on_both_sides_are_named(tmp_path):
    rgb, depth = touch(tmp_path / "rgb", "a.jpg", "b_left.jpg"), touch(tmp_path / "depth", "a.png", "b.png")
    with pytest.raises(InputError, match=r"(?s)b_left\.jpg has no depth.*b\.png has no picture"):
        pair_inputs(rgb, depth)


def test_two_files_pair_and_a_file_with_a_folder_does_not(tmp_path):
    touch(tmp_path, "a.jpg", "z.png")
    assert pair_inputs(tmp_path / "a.jpg", tmp_path / "z.png") == [("a", tmp_path / "a.jpg", tmp_path / "z.png")]
    with pytest.raises(InputError, match="two files or two folders"):
        pair_inputs(tmp_path / "a.jpg", tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        pair_inputs(tmp_path / "b.jpg", tmp_path / "z.png")


STEMS = st.sets(st.builds(str.__add__, st.sampled_from("aAb"), st.sampled_from(["", "_depth", "_Depth", "_left"])))


@given(STEMS, STEMS)
def test_every_file_is_paired_once_or_named(left, right):
    pictures, depths = ({stem: Path(stem) for stem in stems} for stems in (left, right))
    partners, problems = match_stems(pictures, depths, "depth")
    assert len(set(partners.values())) == len(partners)
    assert 2 * len(partners) + len(problems) == len(left) + len(right)
