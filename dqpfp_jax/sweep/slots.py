"""How runs side by side share the machine's GPUs and cores."""

import itertools
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

MEMORY_FRACTION, JAX_FRACTION = "XLA_PYTHON_CLIENT_MEM_FRACTION", 0.75


@dataclass(frozen=True)
class Slot:
    """The place of one run at a time."""

    environment: Mapping[str, str] = field(default_factory=dict)
    cores: Sequence[int] = ()  # empty for all

    def __str__(self) -> str:
        gpu = self.environment.get("CUDA_VISIBLE_DEVICES", "")
        return f" on {gpu[:12] if '-' in gpu else f'GPU {gpu}'}" if gpu else ""


def local_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Asking JAX would take memory on each."""
    if (platforms := os.environ.get("JAX_PLATFORMS")) and not {"cuda", "gpu"} & set(platforms.split(",")):
        return []
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = map(str.strip, visible.split(","))  # CUDA stops at the first that it does not know, such as -1.
        return list(itertools.takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), names))
    # By UUID, since nvidia-smi and CUDA may number the cards differently.
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [name for name in listed.split() if name.startswith("GPU-")]


def share_machine(jobs: int, gpus: Sequence[str]) -> list[Slot]:
    cores = sorted(os.sched_getaffinity(0)) if jobs > 1 and hasattr(os, "sched_getaffinity") else []
    taken = list(itertools.islice(itertools.cycle(gpus), jobs))
    slots = []
    for job in range(jobs):
        environment = {"CUDA_VISIBLE_DEVICES": taken[job]} if gpus else {}
        is_chosen = os.environ.keys() & {MEMORY_FRACTION, "XLA_CLIENT_MEM_FRACTION"}
        if gpus and (sharing := taken.count(taken[job])) > 1 and not is_chosen:
            environment[MEMORY_FRACTION] = f"{JAX_FRACTION / sharing:.3f}"
        first, end = (len(cores) * edge // jobs for edge in (job, job + 1))
        slots.append(Slot(environment, cores[first : max(end, first + 1)]))
    return slots
