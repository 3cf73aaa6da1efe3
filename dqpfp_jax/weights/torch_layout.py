"""How PyTorch names and lays out each kind of variable."""

import re
from collections.abc import Sequence

import numpy as np

LEAF_NAMES = {"kernel": "weight", "scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


def torch_name(path: Sequence[str]) -> str:
    """What PyTorch calls the Linen module at `path`: `blocks_1/norm` is `blocks.1.norm`."""
    return re.sub(r"_(\d)", r".\1", ".".join(path))


def torch_key(module: str, leaf: str) -> str:
    """A variable's key in a state dict, given PyTorch's name for its module."""
    return f"{module}.{LEAF_NAMES.get(leaf, leaf)}".removeprefix(".")


def from_torch_layout(array: np.ndarray, leaf: str = "kernel") -> np.ndarray:
    """Kernels go from OIHW to HWIO, or from OI to IO, and all else stays."""
    if leaf != "kernel" or array.ndim < 2:
        return array
    return np.ascontiguousarray(np.moveaxis(array, (0, 1), (-1, -2)))


def linen_path(name: str) -> tuple[str, ...]:
    """The inverse of `torch_name`."""
    return tuple(re.sub(r"\.(\d)", r"_\1", name).split("."))
