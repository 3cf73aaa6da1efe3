"""The host and the packages that a figure was measured with."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path
from typing import Any

import psutil

PACKAGES = ("jax", "flax", "torch", "onnxruntime", "pysodmetrics", "numpy", "opencv-python-headless", "pillow")


def host() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return {
        "processor": names[0] if names else platform.machine(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "system": f"{platform.system()} {platform.machine()}",
    }


def busy_cores() -> float:
    """How many are at work while no side is. PyTorch's threads spin, so it suffers far more from that than we do."""
    return psutil.cpu_percent(interval=0.25) / 100 * psutil.cpu_count()


def versions() -> dict[str, str]:
    installed = {name: each.version for name in PACKAGES for each in importlib.metadata.distributions(name=name)}
    return {"python": platform.python_version(), **installed}
