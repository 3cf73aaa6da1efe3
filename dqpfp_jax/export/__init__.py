"""Weights files for other frameworks, and the way back. PyTorch is imported only by the functions that need it."""

from dqpfp_jax.export.formats import FORMATS
from dqpfp_jax.export.jax_weights import to_jax
from dqpfp_jax.export.onnx import ONNX_TOLERANCE, onnx_difference, to_onnx
from dqpfp_jax.export.pytorch import from_pytorch, to_pytorch

__all__ = ["FORMATS", "ONNX_TOLERANCE", "from_pytorch", "onnx_difference", "to_jax", "to_onnx", "to_pytorch"]
