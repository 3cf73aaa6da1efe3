import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax.datasets.finding.layouts import find_datasets
from dqpfp_jax.datasets.finding.matching import match_frames, match_stems
from dqpfp_jax.datasets.finding.pairing import pair_inputs
from dqpfp_jax.datasets.loading import find_triples
from dqpfp_jax.errors import InputError

EPOCH = 1_700_000_000 * 10**9
MS = 10**6
CLOCKS = {
    "seconds": lambda t: f"{(EPOCH + t) // 10**9}.{t % 10**9 // 1000:06d}",
    "ms": lambda t: str((EPOCH + t) // MS),
    "us": lambda t: f"frame_{(EPOCH + t) // 1000}",
    "ns": lambda t: str(EPOCH + t),
    "fractional ms": lambda t: f"{(EPOCH + t) // MS}.{t % MS:06d}",
}
STYLES = [
    ("frame-{:06d}.color", "frame-{:06d}.depth", "role word"),
    ("color_{:04d}", "depth_{:04d}", "role word"),
    ("table_1_{}", "table_1_{}_depth", "by name"),
    ("a_RGB_{}_b", "a_Depth_{}_b", "role word"),
    ("ColorImage{}", "DepthImage{}", "role word"),
    ("rgb_{:05d}", "sync_depth_{:05d}", "frame number"),
    ("rgb{}", "depth{:06d}", "frame number"),
    ("left{:06d}", "depth{:06d}", "frame number"),
    ("color_{}", "aligned_depth_to_color_{}", "frame number"),
]


def files(stems, folder="rgb"):
    return {stem: Path(folder, f"{stem}.png") for stem in stems}


def match(pictures, depths):
    matches = match_frames(files(pictures), files(depths, "depth"), "depth", by_time=True)
    return matches._replace(partners={stem: path.stem for stem, path in matches.partners.items()})


def touch(folder, stems, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    for stem in stems:
        (folder / f"{stem}{suffix}").touch()
    return folder


@pytest.mark.parametrize("folders", [("rgb", "depth"), ("all", "all")])
@pytest.mark.parametrize(("picture", "depth", "rule"), STYLES)
def test_role_words_and_frame_numbers(tmp_path, folders, picture, depth, rule):
    expected = {picture.format(n): depth.format(n) for n in (0, 1, 2, 10)}
    rgb = touch(tmp_path / folders[0], expected)
    touch(rgb, [f"frame-{n:06d}.pose" for n in range(3)], ".txt")
    said = []
    pairs = pair_inputs(rgb, touch(tmp_path / folders[1], expected.values()), explain=said.append)
    assert {stem: path.stem for stem, _, path in pairs} == expected
    assert rule in said[0]


def test_masks_in_the_same_folder_are_no_pictures(tmp_path):
    touch(
        tmp_path, ["a", "a_depth", "a_mask", "face_mask", "face_mask_depth", "depth_of_field", "depth_of_field_depth"]
    )
    assert [stem for stem, _, _ in pair_inputs(tmp_path, tmp_path)] == ["a", "depth_of_field", "face_mask"]


NUMBERS = st.sets(st.integers(0, 30), min_size=1)


@given(NUMBERS, NUMBERS, st.sampled_from([0, 10**6, 1_700_000_000]), st.sampled_from([1, 10]), st.sampled_from(STYLES))
def test_a_frame_gets_only_the_depth_of_its_own_number(left, right, start, stride, style):
    left, right = {start + n * stride for n in left}, {start + n * stride + n % 2 for n in right}
    matches = match(map(style[0].format, left), map(style[1].format, right))
    assert matches.partners == {style[0].format(n): style[1].format(n) for n in left & right}
    assert len(matches.problems) == len(left ^ right)


@pytest.mark.parametrize(
    ("pictures", "depths"),
    [
        ("7", "8"),
        ("0 10 20 30", "1 11 21 31"),
        ("0 1000 2000", "1 1001 2001"),
        ("1700000007", "1700000008"),
        ("1700000000006 1700000000007", "1700000000008 1700000000009"),
        ("1.1 2.1 3.1", "1.2 2.2 3.2"),
        ("1.05", "1.5"),
        ("kitchen_1 kitchen_2", "office_1 office_2"),
        ("1_left 2_left", "1_right 2_right"),
        ("cam1_1700000000.100", "cam2_1700000000.101"),
        ("1700000000.100", "1700000000.120"),
        ("a b", "c d"),
    ],
)
def test_what_does_not_belong_together_is_a_problem(pictures, depths):
    matches = match(pictures.split(), depths.split())
    assert not matches.partners
    assert matches.problems


@pytest.mark.parametrize(
    ("pictures", "depths", "message"),
    [
        ("color_1", "depth_01 depth_001", "is ambiguous: color_1.png, depth_01.png, depth_001.png"),
        ("color_1 rgb_1", "depth_1", "is ambiguous"),
        ("1700000000.100", "1700000000.11 1700000000.110", "have the same time"),
    ],
)
def test_ambiguity_is_named(pictures, depths, message):
    matches = match(pictures.split(), depths.split())
    assert not matches.partners
    assert message in matches.problems[0]


@given(
    st.sampled_from(list(CLOCKS)),
    st.sampled_from(list(CLOCKS)),
    st.integers(-12, 12),
    st.lists(st.integers(-1000, 1000), min_size=20, max_size=20),
    st.sets(st.integers(0, 19), max_size=4),
    st.sets(st.integers(0, 19), min_size=1, max_size=4),
)
def test_nearest_time_survives_jitter_and_dropped_frames(first, second, lag, jitter, no_picture, no_depth):
    times = [(n + 1) * 33_333_333 for n in range(20)]
    pictures = {n: CLOCKS[first](t) for n, t in enumerate(times) if n not in no_picture}
    depths = {n: CLOCKS[second](t + lag * MS + jitter[n] * 1000) for n, t in enumerate(times) if n not in no_depth}
    matches = match(pictures.values(), reversed(depths.values()))
    assert matches.partners == {pictures[n]: depths[n] for n in pictures.keys() & depths.keys()}
    assert not matches.problems
    assert f"over {len(no_depth - no_picture)} of {len(pictures)} pictures" in matches.rule
    assert f"and {len(no_picture - no_depth)} of {len(depths)} depth maps" in matches.rule


@pytest.mark.parametrize(
    ("pictures", "depths"),
    [
        ("1700000000.175304", "1700000000.160407"),
        ("0.0 0.033333 0.066667", "0.004 0.037333 0.070667"),
        ("1000 1033 1067", "1004 1037 1071"),
        ("100ms 200ms", "110ms 210ms"),
        ("500000 533333 566667", "504000 537333 570667"),
        ("r-1294439283.377657-2381571548", "d-1294439283.370000-2380000000"),
        ("a_305.377 b_305.378", "a_305.379 b_305.376"),
    ],
)
def test_other_clocks(pictures, depths):
    matches = match(pictures.split(), depths.split())
    assert matches.partners == dict(zip(pictures.split(), depths.split(), strict=True))
    assert matches.rule.startswith("by nearest time")


def test_a_photograph_named_by_its_date_still_needs_its_depth():
    stems = [CLOCKS["ms"](n * 60_000 * MS) for n in range(3)]
    assert match(stems, stems[:2]).problems == [f"{Path('rgb', stems[2])}.png has no depth"]


def test_maps_pair_by_role_word_and_never_by_time_or_number():
    masks = files(["mask_1", "1700000000.175304", "0002"])
    partners, _ = match_stems(masks, files(["color_1", "1700000000.175305", "2"]), "map")
    assert list(partners) == ["mask_1"]


@pytest.mark.parametrize("name", [lambda n, lag: CLOCKS["ns"](n * 33 * MS + lag), lambda n, lag: f"{n:0{5 + lag}d}"])
def test_time_grows_in_proportion(name):
    def seconds(count):
        stems = [files(name(n, lag) for n in range(count)) for lag in (0, 1)]
        start = time.process_time()
        assert len(match_frames(*stems, "depth", by_time=True).partners) == count
        return time.process_time() - start

    assert seconds(25_000) < 40 * seconds(2_500)


def test_a_dataset_pairs_depth_by_time_and_masks_by_name(tmp_path):
    pictures, depths = ([CLOCKS["seconds"]((n * 33 + lag) * MS) for n in range(5)] for lag in (0, 5))
    touch(tmp_path / "rgb", pictures)
    touch(tmp_path / "depth", depths[:3])
    touch(tmp_path / "mask", pictures[:4])
    (triples,) = find_triples(str(tmp_path), "train")
    assert (triples.stems, triples.problems) == (pictures[:3], [])
    assert "depth paired by nearest time, at most 5.0 ms apart, leaving over 2 of 5 pictures" in triples.layout
    (tmp_path / "mask" / f"{pictures[0]}.png").rename(tmp_path / "mask" / f"{depths[0]}.png")
    assert "has no mask" in find_triples(str(tmp_path), "train")[0].problems[0]


def test_a_dataset_in_one_folder(tmp_path):
    with pytest.raises(InputError, match="holds no dataset"):
        find_datasets(touch(tmp_path / "train", ["f1.color", "f1.depth"]), "train")
    touch(tmp_path / "train", ["f1.mask"])
    touch(tmp_path / "test", ["f2.color", "f2.depth", "f2.mask"])
    (listing,) = find_datasets(tmp_path, "train")
    assert [[path.stem for path in triple] for triple in listing.triples.values()] == [
        ["f1.color", "f1.depth", "f1.mask"]
    ]
