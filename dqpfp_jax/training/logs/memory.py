"""How much memory a run is using, and may use."""

import jax
import psutil
from ml_collections import ConfigDict

from dqpfp_jax.errors import setting


def memory_in_use(device: jax.Device) -> int:
    """The bytes that an accelerator has held at most, or else those that the process holds now."""
    return (device.memory_stats() or {}).get("peak_bytes_in_use") or psutil.Process().memory_info().rss


def memory_limit(device: jax.Device) -> int | None:
    """The bytes that JAX may take of an accelerator. A CPU has no limit of its own."""
    return (device.memory_stats() or {}).get("bytes_limit")


def memory_advice(config: ConfigDict) -> str:
    """For a step that does not fit."""
    ways = [
        *[setting("config.data.keep_on", "auto")] * (config.data.keep_on == "device"),
        *[setting("config.remat", True)] * (not config.remat),
        *[setting("config.dtype", "bfloat16")] * (config.dtype != "bfloat16"),
        f"a larger {setting('config.accumulation')}",
        f"a smaller {setting('config.batch_size')}",
    ]
    return f"To need less memory, try {', '.join(ways)} or more devices."
