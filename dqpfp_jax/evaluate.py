"""A network on a dataset to scores."""

import functools
import math
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from dqpfp_jax.datasets.dataset import Dataset
from dqpfp_jax.models.networks import Network, Variables
from dqpfp_jax.predict import predict_logits, to_grey_levels, to_probabilities
from dqpfp_jax.scores import score_pairs

PICTURES_PER_DEVICE = 4


def dataset_logits(
    network: Network, variables: Variables, dataset: Dataset, indices: Sequence[int]
) -> Iterator[np.ndarray]:
    """The logits of each of these pictures, once, computed on all devices. Of several hosts, all must call it."""
    mesh = Mesh(np.array(jax.local_devices()), "pictures")
    variables = jax.device_put(variables, NamedSharding(mesh, PartitionSpec()))
    shares = (jax.process_count(), PICTURES_PER_DEVICE * mesh.size)
    batch_size = math.prod(shares)
    for start in range(0, len(indices), batch_size):
        chosen = indices[start : start + batch_size]
        batch = dataset.take(np.resize(chosen, shares)[jax.process_index()])  # filled up, to compile one shape only
        inputs = jax.device_put((batch.rgb, batch.depth), NamedSharding(mesh, PartitionSpec("pictures")))
        yield from process_allgather(np.asarray(predict_logits(network, variables, *inputs)), tiled=True)[: len(chosen)]


def evaluate(network: Network, variables: Variables, dataset: Dataset) -> dict[str, float]:
    """Scores the 8-bit maps that `dqpfp predict` would write, each at its mask's own size."""

    def map_and_mask(index: int, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mask = dataset.mask(index)
        return to_grey_levels(to_probabilities(logits, mask.shape)), mask

    all_logits = dataset_logits(network, variables, dataset, range(len(dataset)))
    return score_pairs(functools.partial(map_and_mask, index, logits) for index, logits in enumerate(all_logits))
