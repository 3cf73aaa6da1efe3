"""PyTorch's resizes and pools as the ONNX operators that ONNX Runtime runs in the blocked layout of its convolutions.

The exporter's own choices compute the same, but each has the activations copied out of that layout and back.
The parameters have ATen's names, and defaults where they may be None. PyTorch before 2.11 matches functions by those.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from onnx import numpy_helper
from onnxscript import opset18 as op

OPSET = op.version
PIXEL_AXES = [2, 3]


def _resize(
    input: Any,
    output_size: Sequence[int] | None = None,
    align_corners: bool = False,
    scale_factors: Sequence[float] | None = None,
) -> Any:
    old = np.array(input.shape[2:])
    new = np.array(output_size) if output_size else old * scale_factors
    if align_corners:
        return _resize_to(input, new, coordinate_transformation_mode="align_corners")
    if (new % 1).any():  # PyTorch rounds the size down, but samples by the factor that it was given
        return op.Resize(input, None, _constant([1, 1, *new / old], np.float32), mode="linear")
    if (old == 2 * new).all():  # each new centre lies midway between four old ones
        return op.AveragePool(input, kernel_shape=[2, 2], strides=[2, 2])
    # Only constant scales keep that layout, and they serve only where float32 holds them exactly.
    if (np.maximum(old, new) % np.minimum(old, new)).any() or not np.array_equal(np.float32(new / old), new / old):
        return _resize_to(input, new)
    return op.Resize(input, None, _constant([1, 1, *new / old], np.float32), mode="linear")


def _resize_to(x: Any, size: np.ndarray, **options: Any) -> Any:
    """With all four sizes, since ONNX Runtime cannot load a quantised graph in which a resize names its axes."""
    sizes = op.Concat(op.Shape(x, end=2), _constant(size, np.int64), axis=0)
    return op.Resize(x, None, None, sizes, mode="linear", **options)


def _adaptive_mean(self: Any, output_size: Sequence[int]) -> Any:
    window, remainder = np.divmod(self.shape[2:], output_size)
    if not remainder.any():
        return op.AveragePool(self, kernel_shape=window.tolist(), strides=window.tolist())
    rows, columns = (  # Uneven windows are two small matrix products, where the exporter would gather each.
        torch.nn.functional.adaptive_avg_pool1d(torch.eye(old), new).numpy()
        for old, new in zip(self.shape[2:], output_size, strict=True)
    )
    return op.MatMul(_constant(rows.T, np.float32), op.MatMul(self, _constant(columns, np.float32)))


def _reduction(over_pixels: Callable[..., Any], over_axes: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(self: Any, dim: Sequence[int] | None = None, keepdim: bool = False) -> Any:
        if not dim:
            return over_axes(self, keepdims=keepdim)
        if keepdim and list(dim) == PIXEL_AXES and len(self.shape) == 4:
            return over_pixels(self)
        return over_axes(self, _constant(dim, np.int64), keepdims=keepdim)

    return reduce


def _constant(values: Any, dtype: type) -> Any:
    return op.Constant(value=numpy_helper.from_array(np.ascontiguousarray(values, dtype)))


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.aten.upsample_bilinear2d.vec: _resize,
    torch.ops.aten.adaptive_avg_pool2d.default: _adaptive_mean,
    torch.ops.aten.mean.dim: _reduction(op.GlobalAveragePool, op.ReduceMean),
    torch.ops.aten.amax.default: _reduction(op.GlobalMaxPool, op.ReduceMax),
}
