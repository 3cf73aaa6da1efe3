"""A row's timings as the object that is reported."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.race import Timing
from benchmarks.rows import Row

Result = dict[str, Any]


def result_of(row: Row, heats: Sequence[Sequence[Timing]]) -> Result:
    """The speedup is the least over the peer's settings, each against our times in its own heat."""
    pairs = {other.contender.side.name: (ours, other) for ours, *others in heats for other in others}
    peers = {side.name: _compared(row, *pairs[side.name]) for side in row.peers}
    speedups = {name: peer["speedup"] for name, peer in peers.items() if "speedup" in peer}
    fastest = min(speedups, key=speedups.__getitem__, default=None)
    ours = _described(row, pairs[fastest][0] if fastest else heats[0][0])
    beside = {side.name: _compared(row, *pairs[side.name]) for side in row.beside}

    problems = [
        f"{name}: {side['error']}" for name, side in ({"ours": ours} | peers | beside).items() if "error" in side
    ]
    if row.peers and not fastest:
        problems.append("nothing was compared")
    result: Result = {"work": row.work, "speedup": speedups[fastest] if fastest else None, "target": row.target}
    result["met"] = None if problems else _is_met(row, ours, result["speedup"])
    return result | {"ours": ours, "fastest_peer": fastest, "peers": peers, "beside": beside, "problems": problems}


def failed(error: Exception) -> Result:
    """For a row whose files could not be made."""
    return {"speedup": None, "met": None, "problems": [str(error)]}


def _is_met(row: Row, ours: Result, speedup: float | None) -> bool | None:
    if row.target is None:
        return None
    if speedup is not None:
        return speedup >= row.target
    return ours["rate"] >= row.target if row.rate else ours["seconds"] <= row.target


def _compared(row: Row, ours: Timing, other: Timing) -> Result:
    described, ends = _described(row, other), (ours.contender.shutdown, other.contender.shutdown)
    if not ends[0] or not ends[1]:
        return described
    if row.tolerance is not None:
        first, second = row.numbers(ends[0].result), row.numbers(ends[1].result)
        gap = float(np.abs(first - second).max()) if first.shape == second.shape and first.size else math.inf
        if not gap <= row.tolerance:
            return {"error": f"its results differ from ours by {gap:.2g}, and {row.tolerance:g} is allowed"}
        described["difference"] = gap
    return described | {"speedup": other.median / ours.median}


def _described(row: Row, timing: Timing) -> Result:
    contender = timing.contender
    if not contender.shutdown:
        return {"error": contender.error}
    described = {
        "seconds": timing.median,
        "quartiles": np.quantile(timing.seconds, (0.25, 0.75)).tolist(),
        "range": [min(timing.seconds), max(timing.seconds)],
        "samples": len(timing.seconds),
        "compile_seconds": contender.setup_seconds,
        "compiled_cold": contender.is_cold,
        "peak_bytes": contender.shutdown.host_bytes,
        "peak_device_bytes": contender.shutdown.device_bytes,
    }
    if row.rate:
        described |= {"rate": row.rate[0] / timing.median, "rate_unit": row.rate[1]}
    return described
