"""The file that `hardware.py` writes, in Markdown."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.hardware_parts import ON_CPU, ON_DEVICE, Part
from benchmarks.table import format_machine
from benchmarks.waves import Outcome

PAPER_STEPS = 65_700
SETTINGS = ("XLA_FLAGS", "JAX_PLATFORMS", "JAX_DEFAULT_MATMUL_PRECISION", "CUDA_VISIBLE_DEVICES")
HEADINGS = (
    "Part",
    "Batch",
    "Step",
    "Pictures a second",
    f"{PAPER_STEPS:,} steps",
    "Best PyTorch / this",
    "Start",
    "Memory",
)


class Gap(NamedTuple):
    name: str
    size: float  # relative to the CPU's norm
    bound: float

    @property
    def is_small(self) -> bool:
        return self.size <= self.bound


def gaps(outcomes: Mapping[str, Outcome]) -> list[Gap]:
    """In float32, rounding flips some ReLUs, which moves the gradient by up to 0.03 of its norm on a CPU too."""
    cpu, device = (outcomes.get(name, Outcome()).result for name in (ON_CPU, ON_DEVICE))
    if not (cpu and device):
        return []
    loss, gradient = (float(np.linalg.norm(b - a) / np.linalg.norm(a)) for a, b in zip(cpu, device, strict=True))
    return [Gap("loss", loss, 1e-4), Gap("gradient", gradient, 0.05)]


def problems(outcomes: Mapping[str, Outcome]) -> dict[str, str]:
    found = {name: outcome.error for name, outcome in outcomes.items() if outcome.error}
    losses = {name: outcome.result for name, outcome in outcomes.items() if isinstance(outcome.result, float)}
    found |= {name: f"its loss is {loss}" for name, loss in losses.items() if not math.isfinite(loss)}
    return found | {f"the device's {gap.name}": "it is not the CPU's" for gap in gaps(outcomes) if not gap.is_small}


def has_passed(parts: Sequence[Part], outcomes: Mapping[str, Outcome]) -> bool:
    """PyTorch is optional, so its failures are only reported."""
    return not problems(outcomes).keys() - {part.side.name for part in parts if part.is_peer}


def report(
    hardware: Mapping[str, Any], versions: Mapping[str, str], parts: Sequence[Part], outcomes: Mapping[str, Outcome]
) -> str:
    settings = [f"{name}={os.environ[name]}" for name in SETTINGS if name in os.environ]
    failed = problems(outcomes) | {part.side.name: "it was not run" for part in parts if part.side.name not in outcomes}
    timed = [(part, outcomes[part.side.name]) for part in parts if part.side.units and part.side.name not in failed]
    sections = [
        ["# dqpfp-jax on this machine"],
        ["```", format_machine(hardware, versions), *settings, "```"],
        [
            f"- The device's {name} is {size:.1e} from the CPU's, and may be {bound:g}."
            for name, size, bound in gaps(outcomes)
        ],
        _table(timed) if timed else [],
        [f"- **Failed:** {name}: {reason}" for name, reason in failed.items()],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines).replace(f"{Path.home()}/", "~/") + "\n"


def _table(timed: Sequence[tuple[Part, Outcome]]) -> list[str]:
    def row(part: Part, outcome: Outcome) -> Sequence[str]:
        alike = [
            other
            for other in timed
            if all(other[0].changes[key] == part.changes[key] for key in ("dtype", "batch_size"))
        ]
        best = min((theirs.seconds for other, theirs in alike if other.is_peer), default=None)
        return (
            part.side.name,
            str(part.changes["batch_size"]),
            f"{1e3 * outcome.seconds:.2f} ms",
            f"{part.changes['batch_size'] / outcome.seconds:,.0f}",
            f"{PAPER_STEPS * outcome.seconds / 60:.1f} min",
            f"{best / outcome.seconds:.2f}" if best else "",
            f"{outcome.first_seconds:.0f} s",
            f"{outcome.device_bytes / 1e9:.1f} GB" if outcome.device_bytes else "",
        )

    rows = [HEADINGS, ["---"] * len(HEADINGS), *(row(*each) for each in timed)]
    title = f"DQPFPNet's training step at {timed[0][0].changes['image_size']} pixels. Only ours includes augmentation."
    return [title, "", *(f"| {' | '.join(cells)} |" for cells in rows)]
