"""What the readers make of sensors' files, judged by version 0.1's starter, whose maps lean hard on the depth."""

import numpy as np
import pytest

from dqpfp_jax import Predictor
from dqpfp_jax.predict import to_grey_levels
from dqpfp_jax.scores import score_map
from tests.samples import FIRST_STARTER, motorcycle, open_all


@pytest.fixture(scope="module")
def starter():
    return Predictor(FIRST_STARTER)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "near", "reference"),
    [("tabletop", None, 0.922), ("tabletop", "low", 0.922), ("rooms", None, 0.579), ("rooms", "low", 0.575)],
)
def test_s_on_real_sensors(starter, real_data, name, near, reference):
    (dataset,) = open_all(real_data / "sensor" / name, "test", near="low")
    maps = (to_grey_levels(starter(*dataset.triples.files(index)[:2], near)) for index in range(len(dataset)))
    scores = [score_map(each, dataset.mask(index), weighted=False).s_measure for index, each in enumerate(maps)]
    assert np.mean(scores) >= reference - 0.005


CASES = {
    **{f"{bits} bits": (lambda rgb, mm, n=bits - 8: (rgb.astype("u2") << n, mm), 0.95) for bits in (10, 12, 14)},
    "8-bit holes": (lambda rgb, mm: (rgb, np.rint(0.03 * mm).astype("u1")), 0.95),
    "fifths of a millimetre cut to 8 bits": (lambda rgb, mm: (rgb, (5 * mm // 256).astype("u1")), 0.95),
    "zero past the range": (lambda rgb, mm: (rgb, mm * (mm <= 3200)), 0.9),
    "infinity past the range": (lambda rgb, mm: (rgb, np.where(mm > 3200, np.inf, mm / 1000)), 0.9),
}


@pytest.mark.parametrize("near", [None, "low"])
@pytest.mark.parametrize("case", CASES)
def test_the_mask_is_that_of_the_clean_pair(starter, case, near):
    form, least_overlap = CASES[case]
    clean, found = starter(*motorcycle()) > 0.5, starter(*form(*motorcycle()), near) > 0.5
    assert (clean & found).sum() / (clean | found).sum() > least_overlap
