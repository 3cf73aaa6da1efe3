import cv2
import numpy as np
import pytest
from PIL import Image

from dqpfp_jax.datasets.loading import open_datasets
from dqpfp_jax.datasets.overlap import find_overlap, refuse_overlap
from dqpfp_jax.errors import InputError
from dqpfp_jax.io.inputs import DepthOptions
from tests.samples import make_triple, open_all, save, write_dataset


def test_a_renamed_and_resized_copy_is_refused_and_a_repeated_stem_is_not(tmp_path):
    train = open_all(write_dataset(tmp_path / "A"))
    test = write_dataset(tmp_path / "B")
    for stem in range(3):
        save(test / f"RGB/{stem}.png", make_triple(10 + stem).rgb)
    refuse_overlap(train, open_all(test))
    (test / "RGB/0.png").unlink()
    save(test / "RGB/0.jpg", cv2.resize(make_triple(2).rgb, (128, 96)))
    with pytest.raises(InputError, match=r"(?s)^1 of .*B/0 is A/2.* config\.data\.allow_overlap=True"):
        refuse_overlap(train, open_all(test))


def test_blank_pictures_match_only_their_copies(tmp_path):
    for name, levels in {"A": [0, 50, 100], "B": [100, 150, 200]}.items():
        write_dataset(tmp_path / name)
        for stem, level in enumerate(levels):
            save(tmp_path / name / f"RGB/{stem}.png", np.full((48, 64, 3), level, np.uint8))
    assert list(find_overlap(open_all(tmp_path / "A"), open_all(tmp_path / "B"))) == [("B/0", "A/2")]


def test_datasets_without_files_are_not_compared(tmp_path):
    datasets = open_all(write_dataset(tmp_path))
    assert list(find_overlap([object()], datasets)) == list(find_overlap(datasets, [object()])) == []


@pytest.mark.parametrize("pattern", ["real/*/RGB/*", pytest.param("*/RGB/*", marks=pytest.mark.slow)])
def test_real_copies_are_found_and_different_pictures_are_not(tmp_path, real_data, pattern):
    files = sorted(real_data.glob(pattern))
    _, depth, mask = make_triple(0)
    for stem, file in enumerate(files):
        for name in ("even" if stem % 2 == 0 else "odd", "copies"):
            save(tmp_path / name / f"depth/{stem}.png", depth)
            save(tmp_path / name / f"GT/{stem}.png", mask)
            picture = Image.open(file).convert("RGB")
            save(
                tmp_path / name / f"RGB/{stem}.jpg",
                picture.resize((224, 224)) if name == "copies" else picture,
                quality=50,
            )
    copies, even, odd = open_datasets(str(tmp_path), split="test", size=256, options=DepthOptions(aspect="stretch"))
    refuse_overlap([even], [odd])
    assert sorted(find_overlap([even], [copies])) == sorted(
        (f"copies/{n}", f"even/{n}") for n in range(0, len(files), 2)
    )
