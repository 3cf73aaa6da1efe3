"""Which devices share a batch."""

from collections.abc import Sequence

import jax
from ml_collections import ConfigDict


def choose_devices(devices: Sequence[jax.Device], config: ConfigDict) -> tuple[Sequence[jax.Device], str]:
    """As many as share the batch evenly, and a line that says so."""
    micro_batch = config.batch_size // config.accumulation
    fewest = 1 if config.sync_batch_norm else 2  # pictures on a device, for BatchNorm
    count = max(n for n in range(1, len(devices) + 1) if micro_batch % n == 0 and micro_batch >= n * fewest)
    line = f"Devices: {count} x {devices[0].device_kind} ({devices[0].platform})"
    if count < len(devices):
        unit = len(devices) * config.accumulation
        line += (
            f", the most that share a batch of {config.batch_size}. To use all {len(devices)},"
            f" set --config.batch_size to a multiple of {unit}, from {fewest * unit} up."
        )
    return devices[:count], line
