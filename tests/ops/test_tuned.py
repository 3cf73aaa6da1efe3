"""Each tuned and plain operation against its stock formulation, in values and gradients."""

import functools

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.tree_util import Partial

from dqpfp_jax.ops.batch_norm import batch_norm
from dqpfp_jax.ops.convolution import convolve
from dqpfp_jax.ops.cpu.barriers import stored
from dqpfp_jax.ops.formulation import formulation, is_tuned
from dqpfp_jax.ops.noise import uniform
from dqpfp_jax.ops.pooling import adaptive_mean, halve_by_max, maximum
from dqpfp_jax.ops.resize import resize
from dqpfp_jax.ops.rrelu import rrelu

SEED = np.array([12, 34], np.uint32)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def value_and_gradients(function, *arrays):
    def both(*arrays):
        value, pull_back = jax.vjp(function, *arrays)
        return value, *pull_back(
            jnp.cos(jnp.arange(value.size, dtype=np.float32)).reshape(value.shape).astype(value.dtype)
        )

    return [np.asarray(array, np.float32) for array in jax.jit(both)(*arrays)]


def assert_agree(ours, reference, tolerance=1e-5):
    for a, b in zip(ours, reference, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(), strict=True)


def assert_is_stock(function, *arrays, tolerance=1e-5):
    """`plain` is left out where its program is the stock one."""
    with formulation("stock"):
        reference, program = value_and_gradients(function, *arrays), str(jax.make_jaxpr(function)(*arrays))
    for name in ("tuned", "plain"):
        with formulation(name):
            if name == "tuned" or str(jax.make_jaxpr(function)(*arrays)) != program:
                assert_agree(value_and_gradients(function, *arrays), reference, tolerance)


def test_the_setting_reaches_a_function_that_is_already_compiled():
    compiled = jax.jit(lambda: is_tuned())
    assert compiled() == (jax.default_backend() == "cpu")
    for name in ("tuned", "plain"):
        with formulation(name):
            assert compiled() == (name == "tuned")


@pytest.mark.parametrize(
    ("name", "has_convolution"), [("tuned", [False, False]), ("plain", [True, False]), ("stock", [True, True])]
)
def test_the_formulations_are_different_programs(name, has_convolution):
    with formulation(name):
        programs = [
            jax.make_jaxpr(convolve)(normal(1, 4, 4, 3), normal(*shape)) for shape in [(3, 3, 1, 3), (1, 1, 3, 2)]
        ]
    assert ["conv_general_dilated" in str(program) for program in programs] == has_convolution


@pytest.mark.parametrize("shape", [(16, 8), (7, 11)])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (2, 2), (1, 7)])
def test_depthwise(shape, stride, dilation):
    function = functools.partial(convolve, stride=stride, dilation=dilation)
    assert_is_stock(function, normal(2, *shape, 5), normal(3, 3, 1, 5))


@settings(max_examples=12)
@given(st.integers(1, 13), st.integers(1, 13), st.sampled_from([1, 3, 5]), st.integers(1, 3), st.integers(1, 3))
def test_depthwise_of_any_geometry(height, width, size, stride, dilation):
    function = functools.partial(convolve, stride=stride, dilation=dilation)
    assert_is_stock(function, normal(2, height, width, 3), normal(size, size, 1, 3))


@pytest.mark.parametrize("shape", [(12, 8), (7, 10)])
@pytest.mark.parametrize(("size", "stride", "dilation"), [(3, 1, 1), (3, 2, 1), (3, 1, 2), (7, 2, 1)])
def test_dense(shape, size, stride, dilation):
    function = functools.partial(convolve, stride=stride, dilation=dilation)
    assert_is_stock(function, normal(2, *shape, 3), normal(size, size, 3, 4))


@settings(max_examples=16)
@given(*map(st.sampled_from, [(3, 6, 16), (1, 2, 16, 33), (1, 5, 16), (1, 3, 7)]))
def test_dense_and_pointwise_with_few_channels(width, channels, features, size):
    assert_is_stock(convolve, normal(2, 5, width, channels), normal(size, size, channels, features))


@pytest.mark.parametrize("shape", [(2, 2), (1, 3), (6, 9)])
@pytest.mark.parametrize(
    ("channels", "features", "size", "stride", "dilation"),
    [(8, 32, 3, 1, 1), (33, 9, 5, 1, 2), (32, 1, 3, 1, 1), (3, 32, 3, 1, 2), (9, 32, 3, 2, 1), (9, 4, 3, 2, 2)],
)
def test_dense_with_a_wide_side_or_a_map_smaller_than_its_kernel(shape, channels, features, size, stride, dilation):
    function = functools.partial(convolve, stride=stride, dilation=dilation)
    assert_is_stock(function, normal(2, *shape, channels), normal(size, size, channels, features))


@pytest.mark.parametrize("shape", [(2, 16, 12), (3, 9, 18), (25, 7, 5)])
def test_wide_dense_goes_through_winograd(shape):
    x, kernel = normal(*shape, 64), normal(3, 3, 64, 80)
    assert "winograd" in str(jax.make_jaxpr(convolve)(x, kernel))
    assert_is_stock(convolve, x, kernel)


@pytest.mark.parametrize(("channels", "stride", "dilation"), [(1, 1, 1), (6, 1, 2), (6, 2, 1)])
def test_pointwise(channels, stride, dilation):
    function = functools.partial(convolve, stride=stride, dilation=dilation)
    assert_is_stock(function, normal(2, 7, 5, channels), normal(1, 1, channels, 4))


@pytest.mark.parametrize("shape", [(3, 16, 4, 5), (2, 11, 7, 3), (4, 1, 1, 6)])
@pytest.mark.parametrize("activation", [Partial(nn.relu6), Partial(nn.sigmoid), Partial(rrelu, seed=SEED)])
def test_batch_norm(shape, activation):
    arrays = 2 + 3 * normal(*shape), 3 * normal(shape[-1]), normal(1, shape[-1])[0]
    assert_is_stock(lambda *arrays: batch_norm(*arrays, activation)[0], *arrays)


@pytest.mark.parametrize("name", ["tuned", "plain", "stock"])
def test_batch_norm_is_flaxs_but_tracks_the_unbiased_variance(name):
    x = normal(3, 2, 1, 4)
    with formulation(name):
        y, moments = batch_norm(x, np.ones(4, "f"), np.zeros(4, "f"), Partial(jax.nn.identity))
    expected, _ = nn.BatchNorm(use_running_average=False).init_with_output(jax.random.key(0), x)
    assert_agree([y, *moments], [expected, x.mean((0, 1, 2)), x.var((0, 1, 2), ddof=1)])


@pytest.mark.parametrize("name", ["tuned", "plain"])
def test_the_variance_survives_a_large_mean(name):
    x = 1000 + normal(2, 8, 8, 4)
    with formulation(name):
        _, moments = batch_norm(x, np.ones(4, "f"), np.zeros(4, "f"), Partial(nn.relu))
    np.testing.assert_allclose(moments.variance, x.astype(float).var((0, 1, 2), ddof=1), rtol=1e-4)


@pytest.mark.parametrize("name", ["tuned", "plain"])
def test_bfloat16_stays_bfloat16_and_close(name):
    def block(x, kernel, scale):
        y = batch_norm(convolve(x, kernel, stride=2), scale, scale, Partial(nn.tanh))[0]
        assert y.dtype == x.dtype
        return resize(y, (8, 8))

    x, *weights = normal(4, 8, 8, 4), normal(3, 3, 1, 4), normal(4)
    with formulation(name):
        narrow, wide = (value_and_gradients(block, each, *weights) for each in (x.astype(jnp.bfloat16), x))
    assert_agree(narrow, wide, 0.05)


@pytest.mark.parametrize(
    ("old", "new"), [((4, 4), (32, 32)), ((16, 16), (2, 2)), ((1, 6), (7, 7)), ((9, 5), (4, 11)), ((12, 9), (24, 45))]
)
def test_resize(old, new):
    x = normal(2, *old, 3)
    assert_is_stock(functools.partial(resize, size=new), x)
    assert_agree([resize(x, new)[0]], [cv2.resize(x[0], new[::-1], interpolation=cv2.INTER_LINEAR)])


@settings(max_examples=10)
@given(*[st.integers(1, 20)] * 4)
def test_resize_between_any_sizes(height, width, new_height, new_width):
    assert_is_stock(functools.partial(resize, size=(new_height, new_width)), normal(1, height, width, 2))


@pytest.mark.parametrize("seed", [SEED, None])
def test_rrelu_is_a_leaky_relu(seed):
    x = normal(2, 7, 5, 3)
    slopes = 11 / 48 if seed is None else uniform(seed, x.shape, 1 / 8, 1 / 3)
    expected = value_and_gradients(functools.partial(nn.leaky_relu, negative_slope=slopes), x)
    assert_agree(value_and_gradients(functools.partial(rrelu, seed=seed), x), expected)


def test_maxima_are_the_librarys():
    x = normal(2, 6, 4, 3)
    assert_agree(value_and_gradients(halve_by_max, x), value_and_gradients(lambda x: nn.max_pool(x, (2, 2), (2, 2)), x))
    assert_agree(value_and_gradients(lambda x: maximum(x, 3), x), value_and_gradients(lambda x: x.max(3), x))


def test_a_tie_goes_to_the_first_as_in_pytorch():
    gradient = jax.grad(lambda x: halve_by_max(x).sum())(np.ones((1, 2, 2, 1), np.float32))
    assert gradient.ravel().tolist() == [1, 0, 0, 0]


def test_storing_changes_no_bit_of_a_value_or_its_gradient():
    x = normal(2, 3, 4, 5)
    for ours, plain in zip(value_and_gradients(stored, x), value_and_gradients(lambda x: x, x), strict=True):
        np.testing.assert_array_equal(ours, plain)


@pytest.mark.parametrize(("length", "bins"), [(16, 2), (16, 3), (16, 6), (2, 6)])
def test_adaptive_mean_is_pytorchs(length, bins):
    torch = pytest.importorskip("torch")
    x = normal(2, length, length, 3)
    expected = torch.nn.functional.adaptive_avg_pool2d(torch.tensor(x).permute(0, 3, 1, 2), bins).permute(0, 2, 3, 1)
    for name in ("tuned", "plain"):
        with formulation(name):
            assert_agree([adaptive_mean(x, (bins, bins))], [expected.numpy()])
