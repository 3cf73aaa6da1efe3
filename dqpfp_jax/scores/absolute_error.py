"""The mean absolute error."""

from dqpfp_jax.scores.comparison import Comparison


def mae(comparison: Comparison) -> float:
    (background, foreground), values = comparison.counts, comparison.values
    return float(background @ values + foreground @ (1 - values)) / comparison.saliency.size
