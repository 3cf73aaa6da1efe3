"""The field's scores for saliency maps: MAE, S, F, E and weighted F. Nothing here loads JAX."""

from dqpfp_jax.scores.definitions import SCORES, Score
from dqpfp_jax.scores.picture import PictureScores, score_map
from dqpfp_jax.scores.summary import score_each, score_pairs, summarise
from dqpfp_jax.scores.table import format_table

__all__ = ["SCORES", "PictureScores", "Score", "format_table", "score_each", "score_map", "score_pairs", "summarise"]
