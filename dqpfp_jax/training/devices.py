"""Which hosts and devices share a batch."""

import os
from collections.abc import Sequence

import jax

from dqpfp_jax.errors import InputError

HEARTBEAT_SECONDS = 30  # how long a host outlives a dead one


def join_hosts(coordinator: str | None, hosts: int | None, rank: int | None) -> None:
    """Connects this process to the others, if it was told of any or was started by SLURM or on a TPU pod."""
    given = [value is not None for value in (coordinator, hosts, rank)]
    if any(given) and not all(given):
        raise InputError("give --coordinator, --hosts and --rank together")
    if hosts is not None and rank is not None and not 0 <= rank < hosts:
        raise InputError(f"--rank must be from 0 to {hosts - 1}, not {rank}")
    # A batch script sees SLURM_NTASKS even when it starts one process; only srun sets the step's count.
    in_cluster = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 or "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    if coordinator or in_cluster:
        jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from the training loop
        jax.distributed.initialize(
            coordinator, hosts, rank, coordinator_bind_address=coordinator, heartbeat_timeout_seconds=HEARTBEAT_SECONDS
        )


def choose_devices(
    devices: Sequence[jax.Device], *, batch_size: int, accumulation: int, sync: bool
) -> list[jax.Device]:
    """On one host, as many as share the batch evenly. Several hosts must use all of theirs."""
    micro_batch = batch_size // accumulation
    fewest = 1 if sync else 2  # pictures on a device, for BatchNorm
    count = max(n for n in range(1, len(devices) + 1) if micro_batch % n == 0 and micro_batch >= n * fewest)
    if count < len(devices) and len({device.process_index for device in devices}) > 1:
        sizes = _sizes_for_all(len(devices), batch_size, accumulation, sync)
        raise InputError(f"the hosts' {len(devices)} devices cannot share a batch of {batch_size}. Set {sizes}.")
    return sorted(devices, key=lambda device: (device.process_index, device.id))[:count]


def describe_devices(
    used: Sequence[jax.Device], devices: Sequence[jax.Device], *, batch_size: int, accumulation: int, sync: bool
) -> str:
    hosts = len({device.process_index for device in used})
    text = f"Devices: {len(used)} x {used[0].device_kind} ({used[0].platform})" + f" on {hosts} hosts" * (hosts > 1)
    if len(used) < len(devices):
        sizes = _sizes_for_all(len(devices), batch_size, accumulation, sync)
        text += f", the most that share a batch of {batch_size}. To use all {len(devices)}, set {sizes}."
    return text


def _sizes_for_all(devices: int, batch_size: int, accumulation: int, sync: bool) -> str:
    unit = devices * accumulation
    below = max(batch_size // unit, 1 if sync else 2) * unit
    return f"--config.batch_size to {below}, {below + unit} or a larger multiple of {unit}"
