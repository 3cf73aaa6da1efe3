"""`dqpfp evaluate` and `dqpfp check` judge masks on any ground alike."""

import json

import numpy as np
import pytest
from PIL import Image

from dqpfp_jax.cli import main
from dqpfp_jax.scores import score_map
from tests.samples import make_triple, save, write_dataset

WHITE, BLACK, RED, BLUE = [255] * 3, [0] * 3, [255, 0, 0], [0, 0, 255]


@pytest.fixture
def judge(tmp_path, capsys, monkeypatch):
    """Paints a mask for each (ground, object), and gives what evaluate printed and what check reported."""
    monkeypatch.setattr("dqpfp_jax.commands.evaluate.keep_freed_memory", lambda: None)

    def run(colours, mode="P"):
        folder = write_dataset(tmp_path / "set", range(len(colours)))
        for seed, (ground, paint) in enumerate(colours):
            mask = make_triple(seed).mask
            image = Image.fromarray(mask // 255)
            image.putpalette(ground + paint)
            save(tmp_path / "maps" / f"{seed}.png", mask)
            save(folder / "GT" / f"{seed}.png", image.convert(mode))
        status = main(["evaluate", str(tmp_path / "maps"), str(folder / "GT"), "--json"])
        printed = capsys.readouterr()
        assert main(["check", str(folder), "--size=32", "--json"]) == status
        return printed, json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA"])
@pytest.mark.parametrize("paint", [RED, BLUE, [128, 0, 0], [255, 200, 200]])
def test_colours_on_white_are_the_object(judge, paint, mode):
    printed, _ = judge([(WHITE, paint)], mode)
    assert json.loads(printed.out)["s_measure"] == pytest.approx(1)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("colours", "message"),
    [
        ((WHITE, BLACK), "look inverted"),
        ((WHITE, [100] * 3), "look inverted"),
        ((RED, BLACK), "look inverted"),
        ((WHITE, [200] * 3), "has a background"),
        ((RED, WHITE), "object is unclear"),
        ((BLUE, RED), "object is unclear"),
    ],
)
def test_unclear_grounds_are_refused_by_both(judge, colours, message, count):
    printed, report = judge([colours] * count)
    assert not printed.out
    assert message in printed.err
    assert message in report["problems"][0]


def test_one_inverted_mask_among_others_is_named_by_both(judge):
    printed, report = judge([(BLACK, WHITE)] * 5 + [(WHITE, BLACK)])
    assert "look inverted: 5" in printed.err
    assert "1 with a mask that looks inverted: 5" in report["datasets"][0]["notes"]


@pytest.mark.parametrize("saliency", [0, 128, 255])
@pytest.mark.parametrize("mask", [0, 255])
def test_e_of_one_pixel_is_in_range(saliency, mask):
    scores = score_map(np.uint8([[saliency]]), np.uint8([[mask]]))
    assert 0 <= scores.adaptive_e <= 1
    assert set(scores.e_curve) <= {0, 1}
