"""Strict matching of named arrays to the ones that a network has."""

from collections.abc import Mapping
from typing import Any

from dqpfp_jax.errors import InputError

MOST_NAMED = 8


def require_match(given: Mapping[str, Any], expected: Mapping[str, Any], problem: str) -> None:
    """Names the missing, extra and misshapen keys after `problem`, if there are any."""
    faults = {
        "missing": sorted(expected.keys() - given.keys()),
        "extra": sorted(given.keys() - expected.keys()),
        "misshapen": [
            f"{key} is {tuple(given[key].shape)}, not {tuple(expected[key].shape)}"
            for key in sorted(given.keys() & expected.keys())
            if tuple(given[key].shape) != tuple(expected[key].shape)
        ],
    }
    lines = [
        f"{kind}: {', '.join(keys[:MOST_NAMED])}" + (f" and {len(keys) - MOST_NAMED} more" if keys[MOST_NAMED:] else "")
        for kind, keys in faults.items()
        if keys
    ]
    if lines:
        raise InputError("\n  ".join([problem, *lines]))
