"""The hash behind RReLU's slopes, the augmentation and the initial weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dqpfp_jax.ops.noise import uniform

SHAPE = (4, 64, 64, 16)
seeds = st.tuples(*[st.integers(0, 2**32 - 1)] * 2).map(lambda words: np.array(words, np.uint32))


def slopes(seed):
    return np.asarray(uniform(seed, SHAPE, 1 / 8, 1 / 3))


def assert_independent(a, b):
    table, *_ = np.histogram2d(a.ravel(), b.ravel(), bins=16)
    assert stats.chi2_contingency(table).pvalue > 1e-6


@given(seeds)
def test_values_are_uniform(seed):
    values = slopes(seed).ravel()
    assert values.min() >= 1 / 8 - 1e-7 and values.max() <= 1 / 3
    assert stats.kstest(values, stats.uniform(1 / 8, 1 / 3 - 1 / 8).cdf).pvalue > 1e-6


@given(seeds, st.integers(0, 3))
def test_neighbours_are_independent(seed, axis):
    values = np.moveaxis(slopes(seed), axis, 0)
    assert_independent(values[::2], values[1::2])


@pytest.mark.parametrize("other", [(1, 0), (0, 1), (0x9ABCDEF0, 0x12345678)])
def test_seeds_are_independent(other):
    seed = np.array([2027, 77], np.uint32)
    assert_independent(slopes(seed), slopes(seed ^ np.array(other, np.uint32)))


@given(seeds, st.integers(0, 3))
def test_a_part_of_the_batch_gets_its_part_of_the_noise(seed, row):
    np.testing.assert_array_equal(uniform(seed, (1, *SHAPE[1:]), 1 / 8, 1 / 3, row)[0], slopes(seed)[row])
