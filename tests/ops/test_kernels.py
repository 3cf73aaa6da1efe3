"""What is particular to the CPU's kernels: tiles, tasks, vector widths, the cache and the way in from JAX."""

import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.tree_util import Partial
from scipy.signal import correlate

from dqpfp_jax.models.layers import ACTIVATIONS
from dqpfp_jax.ops.batch_norm import batch_norm, normalise
from dqpfp_jax.ops.convolution import convolve, convolve_and_normalise
from dqpfp_jax.ops.cpu.native import calling
from dqpfp_jax.ops.cpu.windows import Window
from dqpfp_jax.ops.formulation import formulation, is_tuned
from dqpfp_jax.ops.moments import Moments
from dqpfp_jax.ops.rrelu import rrelu

pytestmark = pytest.mark.skipif(not is_tuned(), reason="the kernels run on a CPU")
TOLERANCES = {"float32": 1e-5, "float64": 1e-12}
NOISY = Partial(rrelu, seed=np.array([2**32 - 9, 34], np.uint32), first_picture=3)


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape, dtype)


def assert_is_stock(function, *arrays, stock=None):
    """In its value and all its gradients."""

    def everything(function):
        def both(*arrays):
            value, pull_back = jax.vjp(function, *arrays)
            return value, pull_back(normal(*value.shape, 1, dtype=value.dtype)[..., 0])

        return jax.tree.leaves((jax.jit(function)(*arrays), jax.jit(both)(*arrays)))

    with jax.enable_x64(arrays[0].dtype == np.float64):
        ours = everything(function)
        with formulation("stock"):
            expected = everything(stock or function)
    for a, b in zip(map(np.asarray, ours), map(np.asarray, expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=TOLERANCES[b.dtype.name] * np.abs(b).max(), strict=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("x", "kernel", "stride"),
    [
        ((2, 9, 13, 200), (1, 1, 200, 328), 1),
        ((3, 67, 45, 16), (3, 3, 16, 24), 2),
        ((3, 67, 45, 40), (3, 3, 1, 40), 2),
        ((5, 19, 12, 2), (7, 7, 2, 1), 1),
    ],
)
def test_convolutions_of_many_strips_and_tasks(x, kernel, stride, dtype):
    assert_is_stock(functools.partial(convolve, stride=stride), normal(*x, dtype=dtype), normal(*kernel, dtype=dtype))


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_batch_norm_of_many_tasks_with_rrelus_own_noise(dtype):
    arrays = normal(4, 70, 62, 12, dtype=dtype), normal(12, dtype=dtype), normal(1, 12, dtype=dtype)[0]
    assert_is_stock(lambda *arrays: batch_norm(*arrays, NOISY)[0], *arrays)


@pytest.mark.parametrize("size", [16, 64])
def test_the_vectors_of_other_processors(size, monkeypatch):
    """LLVM splits a vector that is wider than this processor's registers."""
    monkeypatch.setattr(calling, "vector_bytes", lambda: size)

    def block(x, expansion, kernel, scale):
        return batch_norm(convolve(convolve(x, expansion), kernel), scale, scale, NOISY)[0]

    assert_is_stock(block, normal(3, 5, size + 1, 7), normal(1, 1, 7, 42), normal(3, 3, 1, 42), normal(42))


@pytest.mark.parametrize(
    ("activation", "kernel"), [("relu6", (3, 3, 1, 16)), ("rrelu", (1, 1, 16, 16)), ("sigmoid", (1, 1, 16, 16))]
)
def test_a_folded_layer_is_a_convolution_and_then_batch_norm(activation, kernel):
    def in_two(x, kernel, *rest):
        return normalise(convolve(x, kernel), *rest, Partial(ACTIVATIONS[activation]))

    def folded(*arrays):
        return convolve_and_normalise(Window(kernel[0], 1, 1), *arrays, Partial(ACTIVATIONS[activation]))

    mean, deviation, scale, bias = normal(4, 16)
    arrays = normal(2, 7, 9, 16), normal(*kernel), Moments(mean, 0.5 + deviation**2), scale, bias
    assert_is_stock(folded, *arrays, stock=in_two)


@pytest.mark.parametrize("activation", ["relu", "relu6"])
def test_a_nan_is_passed_on(activation):
    x, ones = normal(2, 3, 3, 16), np.ones(16, "f")
    x[0, 0, 0, 1] = np.nan
    y = batch_norm(x, ones, ones, Partial(ACTIVATIONS[activation]))[0]
    assert np.isnan(y).all((0, 1, 2)).tolist() == [channel == 1 for channel in range(16)]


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


def test_vmap():
    x, kernel = normal(3, 2, 4, 4, 16), normal(1, 1, 16, 16)
    np.testing.assert_allclose(jax.vmap(convolve, (0, None))(x, kernel), x @ kernel[0, 0], atol=1e-5)


@pytest.mark.parametrize(("x", "kernel"), [((1, 4, 4, 6), (3, 3, 3, 4)), ((1, 4, 4, 3), (3, 3, 1, 6))])
def test_grouped_convolutions_are_left_to_xla(x, kernel):
    assert_is_stock(convolve, normal(*x), normal(*kernel))


def test_shapes_that_do_not_fit_never_reach_a_kernel():
    x, ones = normal(2, 4, 4, 8), np.ones(8, "f")
    with pytest.raises((TypeError, ValueError)):
        convolve(x, normal(3, 3, 9, 8))
    with pytest.raises((TypeError, ValueError)):
        batch_norm(x, ones[:4], ones[:4], NOISY)
    with pytest.raises((TypeError, ValueError)):
        convolve_and_normalise(Window(1, 1, 1), x, normal(1, 1, 8, 16), Moments(ones, ones), ones, ones, NOISY)
    assert convolve(jnp.zeros((2, 4, 0, 8)), normal(1, 1, 8, 8)).shape == (2, 4, 0, 8)


GRADIENT = """
import hashlib, os, sys
exec(sys.argv[1])
import jax, numpy as np
from dqpfp_jax.ops.convolution import convolve
from dqpfp_jax.ops.formulation import is_tuned
x = np.random.default_rng(0).standard_normal((8, 64, 64, 16), "f")
gradient = jax.jit(jax.grad(lambda kernel: (convolve(x, kernel) ** 2).sum()))(x[:1, :1, :16])
print(is_tuned(), hashlib.sha256(np.asarray(gradient)).hexdigest())
"""


def gradient_in_a_process(cache, preamble=""):
    environment = os.environ | {"DQPFP_CACHE": str(cache)}
    return subprocess.check_output([sys.executable, "-c", GRADIENT, preamble], env=environment, text=True).split()


def test_kernels_are_compiled_once_and_again_if_damaged_and_give_the_same_bits_on_one_core(tmp_path):
    first = gradient_in_a_process(tmp_path)
    damaged, *whole = (tmp_path / "kernels").glob("*/*")
    damaged.write_bytes((content := damaged.read_bytes())[:-9])
    written = [file.stat().st_mtime_ns for file in whole]
    one_core = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])" * hasattr(os, "sched_setaffinity")
    assert gradient_in_a_process(tmp_path, one_core) == first and first[0] == "True"
    assert damaged.read_bytes() == content and [file.stat().st_mtime_ns for file in whole] == written != []


def test_without_llvmlite_the_plain_forms_run(tmp_path):
    assert gradient_in_a_process(tmp_path, "sys.modules['llvmlite'] = None")[0] == "False"


SCATTERED = """
import ctypes, mmap
import numpy as np
from dqpfp_jax.ops.convolution import convolve
from dqpfp_jax.ops.cpu.native import calling

libc, size, register = ctypes.CDLL(None), ctypes.c_size_t, calling._register
libc.mmap.restype = size

def reserve(length):
    return libc.mmap(None, size(length), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, size(0))

def among_holes(name, code):
    calling._linker()
    start = reserve(2**38)
    while reserve(mmap.PAGESIZE) > start:
        pass
    for hole in range(1, 32):
        libc.munmap(size(start + hole * 2**33), size(mmap.PAGESIZE))
    register(name, code)

calling._register = among_holes
print(convolve(np.ones((1, 4, 4, 5), "f"), np.ones((1, 1, 5, 3), "f")).sum())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it depends on where Linux puts new pages")
def test_a_kernel_links_when_the_free_pages_are_gigabytes_apart():
    assert float(subprocess.check_output([sys.executable, "-c", SCATTERED])) == 4 * 4 * 5 * 3
