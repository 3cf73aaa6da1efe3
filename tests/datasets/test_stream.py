"""Generated scenes, and the order in which training meets pictures."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dqpfp_jax.datasets.stream import Selection, hold_out, indices_at
from dqpfp_jax.synthetic.scenes import KINDS, Scenes


def pictures(dataset):
    return [rgb.tobytes() for rgb in dataset.take(np.arange(len(dataset))).rgb]


@given(st.integers(1, 40), st.integers(0, 2**32 - 1), st.integers(0, 79))
def test_each_epoch_has_every_picture_once_wherever_reading_starts(count, seed, start):
    stream = indices_at(np.arange(80 * count), count=count, seed=seed)
    assert (np.sort(stream.reshape(80, count)) == np.arange(count)).all()
    assert (indices_at(np.arange(start, 80), count=count, seed=seed) == stream[start:80]).all()


def test_epochs_and_seeds_shuffle_differently():
    orders = [indices_at(np.arange(40), count=20, seed=seed).reshape(2, 20) for seed in (0, 1)]
    assert len({tuple(order) for order in np.vstack(orders)}) == 4


@given(st.lists(st.integers(0, 6), min_size=1, max_size=9))
def test_joined_datasets_keep_the_order_asked_for(indices):
    parts = [Scenes("a", 3, 32, 0), Scenes("b", 4, 32, 0)]
    joined, everything = Selection("both", parts), pictures(parts[0]) + pictures(parts[1])
    batch = joined.take(np.array(indices))
    assert [rgb.tobytes() for rgb in batch.rgb] == [everything[index] for index in indices]
    np.testing.assert_array_equal(batch.mask[-1], joined.mask(indices[-1]))


def test_held_out_pictures_are_not_trained_on():
    scenes = Scenes("a", 20, 32, 0)
    kept, held = hold_out([scenes], 3)
    assert len(held) == 3
    assert sorted(pictures(kept) + pictures(held)) == sorted(pictures(scenes))


def test_scenes_repeat_exactly_and_no_two_sets_share_one():
    assert pictures(Scenes("a", 5, 32, 0)) == pictures(Scenes("a", 5, 32, 0))
    assert (
        len({rgb for name, seed in [("a", 0), ("a", 1), ("b", 0)] for rgb in pictures(Scenes(name, 20, 32, seed))})
        == 60
    )


def test_each_input_fails_on_some_scenes():
    scenes = Scenes("a", 150, 64, 0)
    found = {kind: [] for kind in KINDS}
    for index, (rgb, depth, mask) in enumerate(zip(*scenes.take(np.arange(150)), strict=True)):
        inside = mask > 0
        colour_gap = np.abs(np.median(rgb[inside], 0) - np.median(rgb[~inside], 0)).mean()
        found[scenes.kind(index)].append((colour_gap, np.corrcoef(depth.ravel(), mask.ravel())[0, 1]))
    plain, camouflaged, bad_depth = (np.median(found[kind], 0) for kind in KINDS)
    assert camouflaged[0] < 15 < 60 < min(plain[0], bad_depth[0])
    assert bad_depth[1] < 0.2 < 0.8 < min(plain[1], camouflaged[1])
