"""Pictures of any size to saliency maps, cut-outs and objects."""

from dqpfp_jax.predict.maps import predict_logits, to_grey_levels, to_probabilities
from dqpfp_jax.predict.objects.measuring import SalientObject
from dqpfp_jax.predict.objects.point_clouds import to_ply
from dqpfp_jax.predict.predictor import Predictor

__all__ = ["Predictor", "SalientObject", "predict_logits", "to_grey_levels", "to_ply", "to_probabilities"]
