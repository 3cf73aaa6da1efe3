"""Pictures of any size to saliency maps."""

from dqpfp_jax.predict.maps import predict_logits, to_grey_levels, to_probabilities
from dqpfp_jax.predict.predictor import Predictor

__all__ = ["Predictor", "predict_logits", "to_grey_levels", "to_probabilities"]
