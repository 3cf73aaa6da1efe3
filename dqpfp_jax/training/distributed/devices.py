"""Which devices share a batch."""

from collections.abc import Sequence

import jax
from ml_collections import ConfigDict

from dqpfp_jax.errors import InputError, setting


def choose_devices(devices: Sequence[jax.Device], config: ConfigDict) -> tuple[Sequence[jax.Device], str]:
    """As many as share the batch evenly, and a line that says so. Several hosts must use all of theirs."""
    micro_batch = config.batch_size // config.accumulation
    fewest = 1 if config.sync_batch_norm else 2  # pictures on a device, for BatchNorm
    count = max(n for n in range(1, len(devices) + 1) if micro_batch % n == 0 and micro_batch >= n * fewest)
    hosts = len({device.process_index for device in devices})
    line = f"Devices: {count} x {devices[0].device_kind} ({devices[0].platform})" + f" on {hosts} hosts" * (hosts > 1)
    if count < len(devices):
        unit = len(devices) * config.accumulation
        near = max(config.batch_size // unit, fewest) * unit
        sizes = f"{setting('config.batch_size')} to {near}, {near + unit} or a larger multiple of {unit}."
        if hosts > 1:
            raise InputError(
                f"the {len(devices)} devices of {hosts} hosts cannot share a batch of {config.batch_size}. Set {sizes}"
            )
        line += f", the most that share a batch of {config.batch_size}. To use all {len(devices)}, set {sizes}"
    return sorted(devices, key=lambda device: device.process_index)[:count], line
