"""How much memory a run is using."""

import jax
import psutil


def memory_in_use(device: jax.Device) -> int:
    """The bytes that an accelerator has held at most, or else those that the process holds now."""
    return (device.memory_stats() or {}).get("peak_bytes_in_use") or psutil.Process().memory_info().rss
