"""Convolution to few channels outside a gradient, where it has a formulation of its own."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate

from dqpfp_jax.ops.convolution import convolve


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@settings(max_examples=12)
@given(*map(st.sampled_from, [(1, 6), (5, 8), (2, 16), (1, 5), (3, 7), (1, 2)]))
def test_it_is_scipys_correlation(height, width, channels, features, size, dilation):
    x, kernel = normal(2, height, width, channels), normal(size, size, channels, features)
    spread = np.zeros((dilation * (size - 1) + 1,) * 2 + (channels, features))
    spread[::dilation, ::dilation] = kernel
    margins = (len(spread) // 2,) * 2
    # With mixed dtypes SciPy casts its uninitialised output, and warns if that happens to hold a signalling NaN.
    padded = np.pad(x, [(0, 0), margins, margins, (0, 0)]).astype(spread.dtype)
    expected = np.concatenate([correlate(padded, spread[None, ..., f], "valid") for f in range(features)], axis=-1)
    np.testing.assert_allclose(convolve(x, kernel, dilation=dilation), expected, atol=1e-4)


def test_bfloat16_stays_bfloat16():
    assert convolve(normal(2, 5, 6, 16).astype("bfloat16"), normal(3, 3, 16, 1)).dtype == "bfloat16"
