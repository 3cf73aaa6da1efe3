"""The paired bootstrap."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dqpfp_jax.report.analysis.bootstrap import picture_shares, resampled_runs
from dqpfp_jax.report.analysis.differences import method_difference
from dqpfp_jax.report.analysis.score_cache import RECORD
from dqpfp_jax.report.analysis.scoring import summary_of
from dqpfp_jax.scores.table import HEADINGS


def random_records(seed, runs, pictures):
    return np.random.default_rng(seed).random((runs, pictures, RECORD.itemsize // 8)).view(RECORD)[..., 0]


@given(st.integers(0, 99), st.integers(1, 3), st.integers(1, 15), st.sampled_from(list(HEADINGS)), st.integers(0, 2000))
def test_a_resample_is_scored_as_a_set_of_those_pictures_would_be(seed, runs, pictures, score, resample):
    records = random_records(seed, runs, pictures)
    repeats = np.rint(picture_shares(pictures)[resample] * pictures).astype(int)
    expected = [summary_of(np.repeat(run, repeats))[score] for run in records]
    assert repeats.sum() == pictures
    assert resampled_runs(records, score)[:, resample] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("score", ["s_measure", "max_f"])
def test_intervals_agree_with_scipy(score):
    ours, theirs = random_records(0, 2, 40)

    def difference(indices):
        if score == "max_f":
            return ours["f_curve"][indices].mean(axis=0).max() - theirs["f_curve"][indices].mean(axis=0).max()
        return np.mean(ours[score][indices] - theirs[score][indices])

    expected = stats.bootstrap([np.arange(40)], difference, n_resamples=5000, method="percentile", rng=0)
    value, *interval = method_difference(ours[None], theirs[None], score).difference
    assert value == pytest.approx(difference(np.arange(40)))
    assert interval == pytest.approx(list(expected.confidence_interval), abs=0.25 * expected.standard_error)


def test_pairing_finds_a_small_steady_gain_among_unlike_pictures():
    reference = random_records(0, 1, 10)
    better = reference.copy()
    better["s_measure"] += 0.002
    assert method_difference(better, reference, "s_measure").difference == pytest.approx((0.002,) * 3)
    too_few = method_difference(better[:, :9], reference[:, :9], "s_measure").difference
    assert np.isnan(too_few.low) and not too_few.is_clear
