"""What the scores promise beyond agreeing with the reference."""

import math
from functools import partial

import cv2
import numpy as np
import pytest

from dqpfp_jax.errors import InputError
from dqpfp_jax.scores import format_table, score_map, score_pairs, summarise
from dqpfp_jax.scores.summary import AHEAD


def scene(seed):
    mask = np.zeros((24, 32), np.uint8)
    mask[5:15, 8:20] = 255
    return np.random.default_rng(seed).integers(0, 200, mask.shape, np.uint8) | mask // 2, mask


@pytest.mark.parametrize("window", [np.s_[-1, 2:5], np.s_[2:5, -1], np.s_[-1, -1]], ids=["row", "column", "corner"])
def test_an_empty_block_adds_nothing_to_s(window):
    mask = np.zeros((8, 8), np.uint8)
    mask[window] = 255
    assert score_map(mask, mask).s_measure == pytest.approx(1)


def test_weighted_f_can_be_left_out():
    quick, full = score_map(*scene(0), weighted=False), score_map(*scene(0))
    assert math.isnan(quick.weighted_f)
    np.testing.assert_equal(vars(quick) | {"weighted_f": full.weighted_f}, vars(full))


@pytest.mark.parametrize(
    ("saliency", "message"),
    [
        (np.zeros((24, 32), np.float32), "uint8 .* not float32"),
        (np.zeros((24, 32, 3), np.uint8), r"not uint8 \[24, 32, 3\]"),
        (np.zeros((0, 32), np.uint8), "non-empty"),
        (np.zeros((32, 24), np.uint8), r"\[32, 24\] but its mask is \[24, 32\]"),
    ],
)
def test_arrays_of_the_wrong_kind_are_refused(saliency, message):
    with pytest.raises(InputError, match=message):
        score_map(saliency, scene(0)[1])


def test_threads_give_exactly_the_serial_summary():
    summary = score_pairs(partial(scene, seed) for seed in range(100))
    assert summary == summarise(score_map(*scene(seed)) for seed in range(100))
    assert [type(value) for value in summary.values()] == [int] + 9 * [float]


def test_a_map_is_resized_to_its_mask():
    saliency, mask = scene(0)
    small = saliency[::2, ::4]
    enlarged = cv2.resize(small, (32, 24), interpolation=cv2.INTER_LINEAR)
    assert score_pairs([lambda: (small, mask)]) == summarise([score_map(enlarged, mask)])


def test_loaders_are_taken_only_a_few_ahead():
    loaded, leads = [], []

    def load():
        loaded.append(True)
        return scene(0)

    def loaders():
        for taken in range(5 * AHEAD):
            leads.append(taken - len(loaded))
            yield load

    assert score_pairs(loaders())["count"] == 5 * AHEAD
    assert max(leads) <= AHEAD


def test_no_maps_is_an_error():
    with pytest.raises(InputError, match="no maps"):
        score_pairs([])


def test_the_table_has_an_aligned_row_for_each_set():
    summary = summarise([score_map(*scene(0))])
    lines = format_table({"SSD": summary, "a much longer name": summary | {"count": 1000, "mae": 0.5}}).splitlines()
    assert len({len(line) for line in lines}) == 1
    assert lines[0].split()[:5] == ["Test", "set", "Pictures", "MAE", "S"]
    assert lines[1].split() == ["SSD", "1", *(f"{score:.4f}" for score in list(summary.values())[1:])]
    assert lines[2].split()[4:6] == ["1000", "0.5000"]
