"""MAE, S, F and E of decoded maps."""

from collections.abc import Iterator, Sequence

import numpy as np

from dqpfp_jax.runtime.allocator import keep_freed_memory
from dqpfp_jax.scores import score_map, summarise


def decoded_maps(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Iterator[dict[str, float]]:
    keep_freed_memory()
    while True:
        summary = summarise(score_map(*pair, weighted=False) for pair in pairs)
        del summary["weighted_f"]
        yield summary
