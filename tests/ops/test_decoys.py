"""Which depth maps are replaced, and by what."""

import jax
import numpy as np
import pytest

from dqpfp_jax.ops.decoys import with_decoys
from dqpfp_jax.synthetic.scenes import Scenes

DEPTH = Scenes("decoys", 8, 64, seed=0).take(np.arange(8)).depth / np.float32(65535)


@jax.jit
def decoyed(depth, seed=0):
    return with_decoys(depth, key=jax.random.key(seed))


@pytest.mark.parametrize(
    ("flat", "replaced"),
    [([], []), ([1, 5, 6, 7], []), ([0, 1, 2, 4, 6], [6]), ([0, 1, 2, 3, 4, 5, 7], [4, 5, 7])],
)
@pytest.mark.parametrize("value", [0, 0.7])
def test_only_flat_maps_beyond_half_of_the_batch_are_replaced(flat, replaced, value):
    depth = DEPTH.copy()
    depth[flat] = value
    depth[flat, 3, 3] = 1  # a stuck pixel
    assert np.flatnonzero((decoyed(depth) != depth).any((1, 2))).tolist() == replaced


def test_decoys_are_in_range_and_not_flat_and_none_comes_twice():
    decoys = np.concatenate([decoyed(np.zeros_like(DEPTH), seed)[4:] for seed in range(20)])
    assert decoys.min() >= 0 and decoys.max() <= 1 and decoys.std((1, 2)).min() > 0.05
    assert len(np.unique(decoys, axis=0)) == len(decoys)
