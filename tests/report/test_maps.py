"""Reports on other methods' folders of maps."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from dqpfp_jax.cli import main
from dqpfp_jax.datasets.standard_sets import incompleteness
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from dqpfp_jax.report.analysis.score_cache import ScoreCache
from dqpfp_jax.report.inputs.sets import FullSet, open_sets
from dqpfp_jax.scores.table import HEADINGS

# From PySODMetrics 1.6.2: MAE, S, max F, max E and weighted F.
EXPECTED = {
    ("Method_1", "Dataset_1"): (0.021565, 0.926112, 0.921777, 0.973747, 0.890953),
    ("Method_1", "Dataset_2"): (0.055450, 0.857894, 0.868938, 0.923651, 0.827753),
    ("Method_2", "Dataset_1"): (0.020292, 0.938284, 0.931448, 0.981417, 0.900999),
    ("Method_2", "Dataset_2"): (0.043267, 0.893875, 0.892659, 0.954244, 0.865296),
}


@pytest.fixture
def root(tmp_path, write_planes):
    """GT/A and GT/B, with a good and a poor method's maps."""
    for name in "AB":
        write_planes(tmp_path / "GT" / name)
        write_planes(tmp_path / "good" / name, noise=40)
        write_planes(tmp_path / "poor" / name, noise=120)
    return tmp_path


def rows_of(tables, name):
    test_set = next(each for each in tables.findings.results if each.name == name)
    return {row.label: row.cells for row in tables.of_set(test_set).rows}


def test_published_maps_get_the_reference_scores(real_data, tmp_path, report, read_csv):
    folder = real_data / "scored_maps"
    assert report(*sorted((folder / "maps").iterdir()), "--test", folder / "GT", "--out", tmp_path) == 0
    keys = ("mae", "s_measure", "max_f", "max_e", "weighted_f")
    lines = read_csv(tmp_path / "scores.csv")
    found = {(line["method"], line["test_set"]): tuple(float(line[key]) for key in keys) for line in lines}
    assert found == {name: pytest.approx(scores, abs=1e-6) for name, scores in EXPECTED.items()}


def test_scores_equal_those_of_evaluate_and_no_jax_is_loaded(root, capsys, read_csv):
    small = root / "poor/A/3.png"
    cv2.imwrite(str(small), cv2.resize(cv2.imread(str(small), 0), (17, 11)))
    script = "import sys; from dqpfp_jax.cli import main; assert main() == 0; assert 'jax' not in sys.modules"
    arguments = ["report", "good", "poor", "--test", "GT/A", "--out", "out", "--scores", "all", "--against", "poor"]
    text = subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=root, text=True)
    assert all(words in text for words in ("A, 12 pictures: difference from poor", *HEADINGS.values()))
    main(["evaluate", str(root / "poor/A"), str(root / "GT/A"), "--json"])
    evaluated, line = json.loads(capsys.readouterr().out), read_csv(root / "out/scores.csv")[1]
    assert {key: float(line[key]) for key in HEADINGS} == {key: evaluated[key] for key in HEADINGS}
    assert len(read_csv(root / "out/pictures.csv")) == 24


def test_folders_of_maps_get_an_interval_and_no_star(root, tabulate):
    tables = tabulate([root / "poor", root / "good"], root / "GT/A")
    (test_set,) = tables.findings.results
    table = tables.of_differences(test_set, tables.differences(test_set))
    assert table.rows[0].cells[0].detail.startswith("[+0.") and not any(cell.is_marked for cell in table.rows[0].cells)
    assert "over pictures only" in table.caption and "a folder of maps is one run (poor, good)" in table.caption


def test_the_best_is_the_highest_but_the_lowest_mae(root, tabulate):
    rows = rows_of(tabulate([root / "poor", root / "good"], root / "GT"), "A")
    assert float(rows["good"][3].value) < float(rows["poor"][3].value)
    assert [[cell.is_marked for cell in cells] for cells in rows.values()] == [[False] * 4, [True] * 4]


@pytest.mark.parametrize(("decimals", "marks"), [(3, 2), (8, 1)])
def test_values_that_round_alike_are_marked_alike(root, tabulate, decimals, marks):
    twin = shutil.copytree(root / "good", root / "twin") / "A/0.png"
    pixels = cv2.imread(str(twin), 0)
    pixels[0, 0] ^= 1
    cv2.imwrite(str(twin), pixels)
    rows = rows_of(tabulate([root / "good", root / "twin", root / "poor"], root / "GT", decimals=decimals), "A")
    assert sum(cells[3].is_marked for cells in rows.values()) == marks


def test_a_method_is_scored_on_a_whole_set_or_not_at_all(root, tabulate, write_planes):
    (root / "poor/B/7.png").unlink()
    write_planes(root / "GT/C")
    tables = tabulate([root / "good", root / "poor"], root / "GT")
    assert [cell.value for cell in rows_of(tables, "B")["poor"]] == ["n/a"] * 4
    assert not any(cell.is_marked for cell in rows_of(tables, "B")["good"])
    assert tables.findings.notes == [
        "B has no scores for poor: 1 of the 12 maps are missing (7).",
        "C has no scores for good, poor: no folder of maps has that name.",
    ]


def test_only_what_changed_is_scored_again(root, tabulate, monkeypatch, write_planes):
    monkeypatch.setenv("DQPFP_CACHE", str(root / "cache"))

    def count(*methods):
        tables = tabulate([root / method for method in methods], root / "GT/A", cache=(cache := ScoreCache()))
        return cache.computed, rows_of(tables, "A")[methods[0]][3].value

    first = count("good")
    assert first[0] == 12
    assert count("good") == (0, first[1])
    assert count("good", "poor") == (12, first[1])
    (root / "good").rename(root / "renamed")
    assert count("renamed", "poor") == (0, first[1])
    write_planes(root / "renamed/A", stems=[0], noise=200)
    computed, mae = count("renamed", "poor")
    assert computed == 1 and float(mae) > float(first[1])
    write_planes(root / "GT/A", stems=[5])
    assert count("renamed", "poor")[0] == 2
    (root / "cache/scores.sqlite").write_bytes(b"damaged" * 100)
    with pytest.raises(InputError, match="Delete it"):
        count("poor")


def test_unreadable_maps_are_all_named_and_spoil_no_saved_score(root, tabulate, write_planes, monkeypatch):
    monkeypatch.setenv("DQPFP_CACHE", str(root / "cache"))
    (root / "good/A/1.png").write_bytes(b"")
    cv2.imwrite(str(root / "good/A/4.png"), np.zeros((32, 24), np.uint8))
    with pytest.raises(InputError, match=r"(?s)1\.png is empty.*4\.png is sideways"):
        tabulate([root / "good"], root / "GT/A")
    write_planes(root / "good/A", noise=40)
    repaired = rows_of(tabulate([root / "good"], root / "GT/A", decimals=8), "A")
    monkeypatch.setenv("DQPFP_CACHE", str(root / "fresh"))
    assert repaired == rows_of(tabulate([root / "good"], root / "GT/A", decimals=8), "A")


@pytest.mark.parametrize(
    ("masks", "test", "maps", "given", "names"),
    [
        ("sets/SSD/GT", "sets", "M/SSD", "M", ("SSD", "M")),
        ("sets/SSD/GT", "sets/SSD/GT", "M/ssd", "M/ssd", ("SSD", "M")),
        ("data/GT/DES", "data", "M/RGBD135", "M", ("DES", "M")),
        ("truth", "truth", "lr=1", "lr=1", ("truth", "lr=1")),
        ("truth", "truth", "lr=1", "=a=b=lr=1", ("truth", "=a=b")),
    ],
)
def test_layouts_and_names(tmp_path, monkeypatch, write_planes, tabulate, masks, test, maps, given, names):
    monkeypatch.chdir(tmp_path)
    write_planes(tmp_path / masks)
    write_planes(tmp_path / maps, noise=40)
    ((test_set, (method,)),) = tabulate([given], test).findings.results.items()
    assert (test_set.name, method.name) == names


def test_a_name_list_picks_masks_and_finds_the_whole_sets_maps(root, tabulate):
    (names := root / "hard.txt").write_text("7.png\n2\n")
    results = tabulate([root / "good"], f"{root / 'GT/A'},{root / 'GT/A'}@{names}").findings.results
    (whole, (of_whole,)), (part, (of_part,)) = ((each, found.values()) for each, found in results.items())
    assert (part.name, part.stems) == ("hard", ["2", "7"])
    places = [whole.stems.index(stem) for stem in part.stems]
    assert of_part.records["mae"].tolist() == of_whole.records["mae"][:, places].tolist()


def test_datasets_and_masks_mix(tmp_path, write_scenes, write_planes):
    specs = [f"{write_scenes(tmp_path / 'full', 4)},{write_planes(tmp_path / 'bare')}"]
    sets = open_sets(specs, DepthOptions(), 32)
    assert [(each.name, isinstance(each, FullSet), len(each.stems)) for each in sets] == [
        ("full", True, 4),
        ("bare", False, 12),
    ]


def test_namesakes_are_told_apart_by_their_paths(root, tabulate):
    paths = [shutil.copytree(root / "good", root / parent / "maps") for parent in ("2020", "2021")]
    methods = tabulate([*paths, root / "poor"], root / "GT").findings.methods
    assert [method.name for method in methods] == ["2020/maps", "2021/maps", "poor"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("good nothing --test GT", "nothing does not exist"),
        ("good --test nothing", "nothing does not exist"),
        ("good good/ --test GT", "are the same maps"),
        ("x=good x=poor --test GT", "both called x"),
        ("good --test GT,poor/A", "would share the name A"),
        ("good --test GT --against best", "must be one of good"),
        ("good --test GT --picture A/99", "no test set has the picture"),
        (". --test GT", "name each of them"),
        ("flat --test GT", "could be for either"),
        ("flat --test GT/A", "10 of the 12 maps are missing"),
        ("good --test GT/A@none.txt", "'none.txt' is not a file"),
        ("good --test GT@names.txt", "from one set only, not from A and B"),
        ("good --test GT/A@names.txt", "lists 99, and there is no such picture"),
        ("flat --test blank", "reads as empty"),
    ],
)
def test_mistakes_are_named(root, report, write_planes, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(root)
    write_planes(root / "flat", stems=range(2), noise=40)
    (root / "names.txt").write_text("1\n99\n")
    (root / "blank").mkdir()
    cv2.imwrite("blank/0.png", np.zeros((24, 32), np.uint8))
    assert report(*arguments.split(), "--out", "out") == 1
    assert message in capsys.readouterr().err
    assert not (root / "out").exists()


def test_maps_given_as_masks_are_noticed(root, tabulate):
    assert "largely grey" in tabulate([root / "GT"], root / "poor/A").findings.notes[0]


@pytest.mark.parametrize(("name", "count", "quoted"), [("RGBD135", 135, True), ("DES", 134, False), ("SSD", 80, False)])
def test_the_paper_is_quoted_beside_a_whole_set_only(tmp_path, write_planes, tabulate, name, count, quoted):
    masks = write_planes(tmp_path / name, range(count))
    methods = [write_planes(tmp_path / f"noise{noise}", range(count), noise) for noise in (100, 200)]
    rows = rows_of(tabulate(methods, masks), name)
    published = [(cell.value, cell.is_marked) for cell in rows.get("DQPFPNet (published)", [])]
    assert published == [(value, False) for value in ("0.941", "0.942", "0.976", "0.019")] * quoted
    assert rows["noise100"][0].is_marked


@pytest.mark.parametrize("name", ["NJU2K", "NLPR"])
def test_a_test_half_is_known_by_its_names(real_data, name):
    train, test = ((real_data / f"splits/{name}_{half}.txt").read_text().split() for half in ("train", "test"))
    assert incompleteness(f"{name}_test", [f"{stem}_GT" for stem in reversed(test)]) == ""
    assert "do not have the names" in incompleteness(name, [train[0], *test[1:]])
    assert "this has" in incompleteness(name, train + test)


@pytest.mark.slow
def test_the_page_stays_small_with_a_thousand_pictures(tmp_path, write_planes, report):
    masks = write_planes(tmp_path / "STERE", range(1000))
    maps = write_planes(tmp_path / "m0", range(1000), 60)
    others = [shutil.copytree(maps, tmp_path / f"m{number}") for number in range(1, 4)]
    assert report(maps, *others, "--test", masks, "--out", tmp_path / "out") == 0
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert len(page) < 1.5e6
    assert "DQPFPNet (published)" in page and "<th>999</th>" in page


def test_sharp_maps_given_as_masks_are_noticed_here_and_by_evaluate(real_data, tabulate, capsys):
    maps, masks = (real_data / "scored_maps" / part / "Dataset_1" for part in ("maps/Method_1", "GT"))
    for first, second, is_swapped in [(maps, masks, False), (masks, maps, True)]:
        assert ("Swapped?" in " ".join(tabulate([first], second).findings.notes)) == is_swapped
        assert main(["evaluate", str(first), str(second)]) == 0
        assert ("Swapped?" in capsys.readouterr().err) == is_swapped
