"""Differences between methods, in simulated studies whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from dqpfp_jax.report.analysis.differences import method_difference

PICTURES, STUDIES = 40, 1500
# How far a set's score deviates through the seed, through the method's own taste in pictures, and through both at once.
REGIMES = {
    "seeds": (1, 0.1, 0.1),
    "pictures": (0.1, 1, 0.1),
    "even": (1, 1, 1),
}


def simulated(rng, seeds, deviations, gain=0.0):
    """Two methods' records on pictures that are far harder or easier than any of the effects."""
    seed, picture, both = np.multiply(deviations, [1, PICTURES**0.5, PICTURES**0.5])
    scores = rng.normal(0, 50, PICTURES) + rng.normal(0, both, (2, seeds, PICTURES))
    scores += rng.normal(0, seed, (2, seeds, 1)) + rng.normal(0, picture, (2, 1, PICTURES))
    scores[0] += gain
    return scores.view([("s_measure", float)])


def starred_share(seeds, deviations, gain=0.0, studies=STUDIES):
    rng = np.random.default_rng(0)
    pairs = (simulated(rng, seeds, deviations, gain) for _ in range(studies))
    return np.mean([method_difference(*pair, "s_measure").is_clear for pair in pairs])


@pytest.mark.parametrize("regime", REGIMES)
@pytest.mark.parametrize("seeds", [2, 3, pytest.param(5, marks=pytest.mark.slow)])
def test_about_one_in_twenty_is_starred_when_the_methods_are_equal(seeds, regime):
    assert 0.025 < starred_share(seeds, REGIMES[regime]) < 0.075


def test_noise_of_a_seed_on_a_picture_counts_once():
    assert 0.025 < starred_share(5, (0, 0, 1)) < 0.075  # Counted twice, it would be under 0.01.


@pytest.mark.parametrize("regime", REGIMES)
def test_a_real_difference_is_found(regime):
    assert starred_share(3, REGIMES[regime], gain=7, studies=100) > 0.85


def test_without_noise_of_pictures_it_is_welchs_interval():
    ours, theirs = np.array([0.90, 0.91, 0.93]), np.array([0.85, 0.89])
    records = [np.repeat(each[:, None], 12, axis=1).view([("mae", float)]) for each in (ours, theirs)]
    expected = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert method_difference(*records, "mae").difference[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize("seeds", [(1, 1), (1, 3), (3, 1)])
def test_with_one_seed_on_either_side_nothing_is_starred(seeds):
    pair = simulated(np.random.default_rng(0), 3, REGIMES["even"], gain=100)
    found = method_difference(pair[0][: seeds[0]], pair[1][: seeds[1]], "s_measure")
    assert found.difference.low > 90 and not found.is_clear
