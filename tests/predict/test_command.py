import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from dqpfp_jax.cli import main
from dqpfp_jax.predict import views
from dqpfp_jax.runtime.seals import is_unedited

ALL_VIEWS = ("--masks", "--cutouts", "--overlays")


@pytest.fixture
def predict(predictor, monkeypatch):
    """The command, around a predictor that is compiled already."""
    monkeypatch.setattr("dqpfp_jax.commands.predict.Predictor", lambda *_, **__: predictor)
    return lambda rgb, depth, out, *flags: main(["predict", str(rgb), str(depth), f"--out={out}", *flags])


@pytest.fixture
def folders(write_scenes, tmp_path):
    write_scenes(tmp_path, 6)
    return tmp_path / "RGB", tmp_path / "depth", tmp_path / "out"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_every_view_is_upright_and_at_full_size(predict, predictor, folders, tmp_path):
    _, depth, out = folders
    upright = np.asarray(Image.open(folders[0] / "0.png").resize((400, 300)))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "phone.png", exif=exif)
    probabilities = predictor(upright, depth / "0.png")
    threshold = (probabilities.min() + probabilities.max()) / 2
    assert predict(tmp_path / "phone.png", depth / "0.png", out, *ALL_VIEWS, f"--threshold={threshold}") == 0

    grey, mask, cutout, overlay = (np.asarray(Image.open(out / view / "phone.png")) for view in list(views.VIEWS)[:4])
    np.testing.assert_array_equal(grey, np.rint(255 * probabilities).astype(np.uint8), strict=True)
    np.testing.assert_array_equal(mask, np.where(grey > 255 * threshold, 255, 0))
    inside, far_outside = mask > 0, cv2.dilate(mask, np.ones((5, 5))) == 0
    assert inside.any() and far_outside.any()
    np.testing.assert_array_equal(cutout, predictor.cutout(upright, depth / "0.png", threshold=threshold))
    np.testing.assert_array_equal(overlay[far_outside], upright[far_outside])
    assert (overlay != upright).any(axis=2)[inside].mean() > 0.99


def test_every_kind_of_bad_pair_is_named_and_the_rest_are_written(predict, folders, capsys):
    rgb, depth, out = folders
    (depth / "0.png").unlink()
    (rgb / "1.png").write_bytes((rgb / "1.png").read_bytes()[:99])
    shutil.copy(depth / "5.png", depth / "2.bmp")
    shutil.copy(depth / "5.png", depth / "spare.png")
    assert predict(*folders, "--masks") == 1
    errors = capsys.readouterr().err
    for problem in ("0.png has no depth", "1.png is truncated", "2.bmp and 2.png", "spare.png has no picture"):
        assert errors.count(problem) == 1
    assert sorted(contents(out)) == [folder / f"{stem}.png" for folder in (out, out / "masks") for stem in "345"]


def test_with_no_pair_at_all_nothing_is_made(predict, folders, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    assert predict(folders[0], tmp_path / "empty", folders[2]) == 1
    assert "0.png has no depth" in capsys.readouterr().err and not folders[2].exists()


def test_only_its_own_files_are_replaced_and_never_an_input(predict, folders, tmp_path, capsys):
    rgb, depth, out = folders
    assert predict(*folders, *ALL_VIEWS) == predict(*folders, *ALL_VIEWS) == 0
    (tmp_path / "link").symlink_to(out / "cutouts")
    shutil.copy(tmp_path / "GT" / "4.png", out / "masks")
    before = contents(tmp_path)
    assert predict(tmp_path / "link", depth, out, "--cutouts", "--overwrite") == predict(rgb, out, out) == 1
    assert capsys.readouterr().err.count("is an input") == 2
    assert predict(*folders, "--masks") == 1 and "exists already" in capsys.readouterr().err
    assert predict(rgb, depth, rgb, "--overwrite") == 1 and "is an input" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_datasets_masks_are_never_replaced(predict, folders, tmp_path, capsys):
    rgb, depth, _ = folders
    before = contents(tmp_path)
    assert predict(rgb, depth, tmp_path / "GT", "--overwrite") == 1 and contents(tmp_path) == before
    (tmp_path / "GT").rename(tmp_path / "masks")
    assert predict(rgb, depth, tmp_path, "--masks", "--overwrite") == 1
    assert capsys.readouterr().err.count("holds the masks of these pictures") == 2
    shutil.rmtree(tmp_path / "masks")
    assert predict(rgb, depth, tmp_path / "masks") == predict(rgb, depth, tmp_path / "masks") == 0


def test_the_last_line_names_each_folder_that_was_written(predict, folders, capsys):
    out = folders[2]
    assert predict(*folders) == predict(*folders, "--cutouts", "--masks") == 0
    assert capsys.readouterr().out.splitlines() == [
        f"Wrote 6 of 6 maps to {out}",
        f"Wrote 6 of 6 maps to {out}, masks to {out / 'masks'}, cutouts to {out / 'cutouts'}",
    ]


def copy_pair(folders, stem, target):
    target.mkdir()
    names = {folders[0]: "rgb.png", folders[1]: "depth.png"}
    return [shutil.copy(folder / f"{stem}.png", target / name) for folder, name in names.items()]


def test_another_inputs_result_is_replaced_only_on_request_and_then_whole(predict, folders, tmp_path, capsys):
    first, second, out = copy_pair(folders, 0, tmp_path / "a"), copy_pair(folders, 1, tmp_path / "b"), folders[2]
    assert predict(*first, out, "--masks") == 0
    before = contents(out)
    assert predict(*second, out) == 1 and contents(out) == before
    assert "the result of another input" in capsys.readouterr().err
    assert predict(*second, out, "--overwrite") == predict(*second, tmp_path / "fresh", "--masks") == 0
    assert {*contents(out).values()} == {*contents(tmp_path / "fresh").values()} != {*before.values()}


def test_an_input_that_moved_or_was_saved_again_is_the_same_one(predict, folders, tmp_path):
    first, moved = copy_pair(folders, 0, tmp_path / "a"), copy_pair(folders, 0, tmp_path / "b")
    assert predict(*first, folders[2]) == predict(*moved, folders[2]) == 0
    shutil.copy(folders[0] / "1.png", moved[0])
    assert predict(*moved, folders[2]) == 0


def test_a_mask_that_was_corrected_in_an_editor_is_kept(predict, folders, capsys):
    assert predict(*folders, "--masks") == 0
    with Image.open(file := folders[2] / "masks/2.png") as mask:
        text = PngImagePlugin.PngInfo()
        text.add_text("Software", mask.text["Software"])
        mask.putpixel((0, 0), 255 - mask.getpixel((0, 0)))
        mask.save(file, pnginfo=text)
    corrected = file.read_bytes()
    assert predict(*folders, "--masks") == 1 and "has been edited" in capsys.readouterr().err
    assert predict(*folders, "--near=high", "--overwrite") == 0 and file.read_bytes() == corrected
    assert predict(*folders, "--masks", "--overwrite") == 0 and file.read_bytes() != corrected


def test_a_mixture_of_two_weights_maps_is_not_scored(predict, predictor, folders, tmp_path, monkeypatch, capsys):
    evaluate = ["evaluate", str(folders[2]), str(tmp_path / "GT")]
    monkeypatch.setattr("dqpfp_jax.commands.evaluate.keep_freed_memory", lambda: None)
    assert predict(*folders) == main(evaluate) == 0 and capsys.readouterr().err == "Paired by name.\n"
    (folders[1] / "3.png").write_bytes(b"")
    assert predict(*folders, "--near=high") == 1 and main(evaluate) == 0
    assert "do not all come from one prediction" in capsys.readouterr().err
    monkeypatch.setitem(vars(predictor.weights), "digest", "other weights")
    assert predict(*folders) == main(evaluate) == 1
    assert "different weights: 5 like 0.png, and 1 like 3.png" in capsys.readouterr().err


def test_runs_side_by_side_all_finish_and_leave_only_their_maps(predict, folders):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: predict(*folders, "--masks"), range(4))) == [0] * 4
    assert len(contents(folders[2])) == 12 and all(map(is_unedited, contents(folders[2]).values()))


def test_a_tilde_is_the_home_folder(predict, folders, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(folders[0].parent)
    assert predict("~/RGB", "~/depth", "~/maps") == 0
    assert len(contents(tmp_path / "maps")) == 6 and not (tmp_path / "~").exists()


def test_a_cutout_keeps_the_pictures_colour_profile(predict, folders):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    with Image.open(folders[0] / "0.png") as picture:
        picture.save(folders[0] / "0.png", icc_profile=profile)
    assert predict(*folders, *ALL_VIEWS) == predict(*folders, *ALL_VIEWS) == 0
    for view, expected in {"": None, "cutouts": profile, "overlays": profile}.items():
        with Image.open(folders[2] / view / "0.png") as written:
            assert written.info.get("icc_profile") == expected


@pytest.mark.parametrize("threshold", ["0", "128", "nan"])
def test_the_threshold_is_a_probability(predict, folders, threshold, capsys):
    assert predict(*folders, f"--threshold={threshold}") == 1
    assert "between 0 and 1" in capsys.readouterr().err


def test_maps_never_go_among_a_folder_of_pictures(predict, folders, capsys):
    rgb, depth, _ = folders
    for file in list(rgb.iterdir()):
        file.rename(file.with_suffix(".jpg"))
    before = contents(rgb)
    assert predict(rgb, depth, rgb) == 1
    assert "holds input files" in capsys.readouterr().err and contents(rgb) == before
