import pytest

from dqpfp_jax.datasets.finding.layouts import find_datasets
from dqpfp_jax.datasets.loading import find_triples
from dqpfp_jax.errors import InputError


def lay_out(folder, stems="ab", roles="RGB depth GT"):
    for role in roles.split():
        (folder / role).mkdir(parents=True, exist_ok=True)
        for stem in stems:
            (folder / role / f"{stem}.png").touch()
    return folder


def found(folder, split):
    listings = find_datasets(folder, split)
    assert [problem for listing in listings for problem in listing.problems] == []
    return {listing.name: "".join(listing.triples) for listing in listings}


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize(
    "roles",
    [
        "RGB depth GT",
        "Image Depth Mask",
        "RGB depths GT",
        "images depths gts",
        "imgs_right depths gt_right",
        "train_images train_depth train_masks",
        "test_images test_depth test_masks",
    ],
)
def test_folder_triples(tmp_path, roles, case):
    folder = lay_out(tmp_path / "my 数据", roles=case(f"{roles} edge contour"))
    for split in ("train", "test"):
        (listing,) = find_datasets(folder, split)
        assert (listing.name, list(listing.triples), listing.problems) == ("my 数据", ["a", "b"], [])
        assert [path.parent.name for path in listing.triples["a"]] == case(roles).split()


@pytest.mark.parametrize(
    "halves", ["trainset testset", "Train Test", "train_data test_data", "TrainDataset TestDataset", "train val"]
)
def test_a_level_of_splits(tmp_path, halves):
    train, test = halves.split()
    lay_out(tmp_path / "DUT" / train, "ab")
    lay_out(tmp_path / "DUT" / test, "c")
    for folder in (tmp_path, tmp_path / "DUT"):
        assert (found(folder, "train"), found(folder, "test")) == ({"DUT": "ab"}, {"DUT": "c"})
    assert found(tmp_path / "DUT" / test, "train") == {"DUT": "c"}


@pytest.mark.parametrize("roles", ["{0}_images {0}_depth {0}_masks", "RGB/{0} depth/{0} GT/{0}"])
def test_splits_side_by_side(tmp_path, roles):
    lay_out(tmp_path / "D", "ab", roles.format("train"))
    lay_out(tmp_path / "D", "c", roles.format("test"))
    assert (found(tmp_path, "train"), found(tmp_path, "test")) == ({"D": "ab"}, {"D": "c"})


def test_a_folder_for_each_test_set(tmp_path):
    for name, stems in {"RGBD_for_train": "a", "RGBD_for_test/SIP": "b", "RGBD_for_test/DES": "c", "SSD": "d"}.items():
        lay_out(tmp_path / name, stems)
    assert found(tmp_path, "train") == {"RGBD_for_train": "a"}
    assert found(tmp_path, "test") == {"DES": "c", "SIP": "b", "SSD": "d"}


@pytest.mark.parametrize("roles", ["testset/RGB testset/depth testset/GT", "test_images test_depth test_masks"])
def test_a_lone_test_half_is_not_trained_on_unless_named(tmp_path, roles):
    lay_out(tmp_path / "D", roles=roles)
    with pytest.raises(InputError, match="no train split"):
        find_datasets(tmp_path, "train")


@pytest.mark.parametrize(
    "content",
    [
        b"a\nb\n",
        b"a\r\n\r\nb",
        b"a\rb\r",
        b"\xef\xbb\xbf a.jpg \nb.PNG",
        "a\r\nb".encode("utf-16"),
        b"RGB\\a.jpg\nRGB/b.jpg GT/b.png",
    ],
)
def test_name_lists(tmp_path, content):
    folder = lay_out(tmp_path / "D", "abcd")
    (folder / "NJU2K_train.txt").write_bytes(content)
    assert (found(folder, "train"), found(folder, "test")) == ({"D": "ab"}, {"D": "cd"})
    (folder / "Test.TXT").write_text("c")
    assert (found(folder, "train"), found(folder, "test")) == ({"D": "ab"}, {"D": "c"})
    assert find_datasets(folder, "train")[0].unlisted == ["d"]


def test_a_test_list_alone_keeps_its_pictures_from_training(tmp_path):
    folder = lay_out(tmp_path / "D", ["a", "a.1", "b c"])
    (folder / "splits").mkdir()
    (folder / "splits/test.txt").write_text("a.1\nb c.jpg")
    assert found(folder, "train") == {"D": "a"}


def test_faults_in_lists_are_named(tmp_path):
    folder = lay_out(tmp_path, "abc")
    (folder / "train.txt").write_text("a\na\nb\nz")
    (folder / "test.txt").write_text("b\nc")
    twice, missing, shared = find_datasets(folder, "train")[0].problems
    assert "lists a twice" in twice
    assert "lists z" in missing
    assert shared.startswith("b is in both")


def test_the_standard_lists_split_nju2k(tmp_path, real_data):
    lists = [real_data / "splits" / f"NJU2K_{split}.txt" for split in ("train", "test")]
    lay_out(tmp_path, [stem for path in lists for stem in path.read_text().split()])
    for path in lists:
        (tmp_path / path.name).symlink_to(path)
    assert [len(find_datasets(tmp_path, split)[0].triples) for split in ("train", "test")] == [1485, 500]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ("RGB GT", "no folder of depth"),
        ("RGB disparity labels", "no folder of masks.*found RGB, disparity, labels"),
        ("RGB images depth GT", "could each be the pictures"),
        ("train_images train_masks test_images test_depth", "depth only in test_depth"),
    ],
)
def test_an_incomplete_dataset_among_others_is_not_passed_over(tmp_path, roles, message):
    lay_out(tmp_path / "good")
    lay_out(tmp_path / "bad", roles=roles)
    with pytest.raises(InputError, match=message):
        find_triples(str(tmp_path), "train")


def test_missing_and_empty_folders(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        find_datasets(tmp_path / "absent", "train")
    with pytest.raises(InputError, match="holds no dataset"):
        find_datasets(tmp_path, "train")
    assert "holds no pictures" in find_datasets(lay_out(tmp_path, ""), "train")[0].problems[0]


def test_names_differ_within_a_list(tmp_path):
    old, new = lay_out(tmp_path / "old/SSD"), lay_out(tmp_path / "new/SSD")
    assert [triples.name for triples in find_triples(f"{old}, {new}", "test")] == ["old-SSD", "new-SSD"]
    with pytest.raises(InputError, match="named twice"):
        find_triples(f"{old},{old.parent}", "test")


def test_duts_as_distributed(tmp_path):
    train = lay_out(tmp_path / "DUTS-TR", "ab", "DUTS-TR-Image DUTS-TR-Mask")
    test = lay_out(tmp_path / "DUTS-TE", "c", "DUTS-TE-Image DUTS-TE-Mask")
    assert found(tmp_path, "train") == found(train, "train") == found(train, "test") == {"DUTS-TR": "ab"}
    assert found(tmp_path, "test") == found(test, "test") == {"DUTS-TE": "c"}


@pytest.mark.parametrize(
    ("roles", "others"),
    [
        ("color_frames depth_images mask_images", "mask_edges"),
        ("DUTLF-Depth-Image DUTLF-Depth-Depth DUTLF-Depth-GT", ""),
        ("leftImages aligned_depth_to_color Ground-Truth", "depth_vis"),
        ("RGB raw_depth GT", "RGB_small GT_old"),
    ],
)
def test_role_words_inside_longer_folder_names(tmp_path, roles, others):
    (listing,) = find_datasets(lay_out(tmp_path, roles=f"{roles} {others}"), "train")
    assert [path.parent.name for path in listing.triples["a"]] == roles.split()


def test_a_role_word_in_a_datasets_name_does_not_hide_it(tmp_path):
    lay_out(tmp_path / "RGB-D scenes", "a")
    lay_out(tmp_path / "NYU_depth", "b")
    lay_out(tmp_path, "c", "sample_images old_masks notes/more_images")
    assert found(tmp_path, "train") == {"NYU_depth": "b", "RGB-D scenes": "a"}


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
@pytest.mark.parametrize("line", ["img 2", "img 2.png", "RGB/img 2", "v1.2.9", "v1.2.9.png", "img.old", "img (1)"])
def test_a_listed_name_is_not_cut_down_to_another(tmp_path, line, suffix):
    lay_out(tmp_path, ["img", "v1.2"]).joinpath(f"train{suffix}").write_text(line)
    (listing,) = find_datasets(tmp_path, "train")
    assert not listing.triples
    assert f"lists {line}, and there is no such picture" in listing.problems[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.csv", "2\n3\n"),
        ("train.csv", 'image,mask\n"RGB/2.png",GT/2.png\n3.png,3.png\n,\n'),
        ("train.csv", ",filename\n0,2\n1,3\n"),
        ("train.csv", "id;File name\n0;2.png\n1;3.png\n"),
        ("train.csv", ",2\n,3\n"),
        ("train.tsv", "2\tcat\n3\tdog\n"),
        ("trainval.txt", "2\n3"),
        ("Train_Val.lst", "2.png 0\nRGB/3 GT/3"),
    ],
)
def test_tables_and_trainval_are_read(tmp_path, name, text):
    lay_out(tmp_path / "D", "0123").joinpath(name).write_text(text)
    assert (found(tmp_path, "train"), found(tmp_path, "test")) == ({"D": "23"}, {"D": "01"})


def test_lists_that_are_not_read_are_named(tmp_path):
    lay_out(tmp_path, "abc").joinpath("train.txt").write_text("a")
    for name in ("test.json", "train.csv", "trainval.txt", "readme.txt"):
        (tmp_path / name).write_text("a\nb")
    (triples,) = find_triples(str(tmp_path), "train")
    assert triples.stems == ["a"]
    assert triples.layout.endswith("not read as a name list: test.json, train.csv, trainval.txt")
