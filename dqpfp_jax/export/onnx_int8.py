"""An ONNX model in 8-bit integers, by ONNX Runtime's own quantiser."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from dqpfp_jax.export.calibration import Feed

LAYERS = ("Conv", "MatMul", "Gemm")


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def quantised(model: bytes, feeds: Sequence[Feed]) -> bytes:
    graph, level = onnx.load_from_string(model), logging.root.manager.disable
    with tempfile.TemporaryDirectory() as folder:
        logging.disable(logging.WARNING)  # It advises passes that the exporter has made already.
        try:
            quantization.quantize_static(
                graph,
                file := Path(folder, "int8.onnx"),
                _Reader(feeds),
                per_channel=True,
                reduce_range=True,  # or sums of products overflow on processors without VNNI
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_exclude=_outer_nodes(graph.graph),
            )
        finally:
            logging.disable(level)
        return file.read_bytes()


def mean_difference(first: bytes, second: bytes, feeds: Sequence[Feed]) -> float:
    """Between two models' probabilities."""
    one, other = (onnxruntime.InferenceSession(each, providers=["CPUExecutionProvider"]) for each in (first, second))
    return float(np.mean([np.abs(one.run(None, feed)[0] - other.run(None, feed)[0]).mean() for feed in feeds]))


def _outer_nodes(graph: onnx.GraphProto) -> list[str]:
    """Those before any layer, where depth has any unit, and those from the last on, whose map would have steps."""
    learnt: set[str] = set()
    names = []
    for node in graph.node:
        if node.op_type in LAYERS or learnt.intersection(node.input):
            learnt.update(node.output)
        else:
            names.append(node.name)
    last = max((place for place, node in enumerate(graph.node) if node.op_type in LAYERS), default=0)
    return names + [node.name for node in graph.node[last:]]
