"""What each method takes to keep and to run."""

import platform
import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dqpfp_jax.report.inputs.methods import Method
from dqpfp_jax.runtime.threads import usable_cores

if TYPE_CHECKING:
    from dqpfp_jax.report.inputs.runs import Run

WARM_UP_PASSES = 3


class Cost(NamedTuple):
    parameters: int
    gflops: float  # A multiply-add is two operations.
    file_bytes: int
    milliseconds: float | None
    device: str


def measure_costs(methods: Sequence[Method], passes: int) -> dict[Method, Cost]:
    """Of the methods that have weights. Those of one architecture and size share one measurement."""
    measured: dict[object, Cost] = {}
    costs = {}
    for method in filter(lambda method: method.runs, methods):
        run = method.runs[0]
        if (architecture := (run.network, run.image_size)) not in measured:
            measured[architecture] = _measure(run, passes)
        costs[method] = measured[architecture]._replace(file_bytes=run.file_bytes)
    return costs


def _measure(run: "Run", passes: int) -> Cost:
    import jax  # Folders of maps do not need it.

    from dqpfp_jax.predict import predict_logits
    from dqpfp_jax.report.analysis.operations import multiply_adds

    rng, square = np.random.default_rng(0), (1, run.image_size, run.image_size)
    rgb, depth = (
        rng.integers(2**8, size=(*square, 3), dtype=np.uint8),
        rng.integers(2**16, size=square, dtype=np.uint16),
    )
    variables, *inputs = jax.device_put((run.weights.variables, rgb, depth))
    seconds = []
    for _ in range(passes and WARM_UP_PASSES + passes):
        start = time.perf_counter()
        predict_logits(run.network, variables, *inputs).block_until_ready()
        seconds.append(time.perf_counter() - start)
    device = jax.local_devices()[0]
    return Cost(
        parameters=sum(array.size for array in jax.tree.leaves(variables["params"])),
        gflops=2 * multiply_adds(run.network, run.image_size) / 1e9,
        file_bytes=run.file_bytes,
        milliseconds=1000 * statistics.median(seconds[WARM_UP_PASSES:]) if passes else None,
        device=_processor() if device.platform == "cpu" else device.device_kind,
    )


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    return f"a CPU ({model[1] if model else platform.machine()}, threads: {usable_cores()})"
