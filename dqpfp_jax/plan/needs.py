"""What a config needs of its devices, and whether they have it."""

import dataclasses

import jax
import psutil
from clu.parameter_overview import count_parameters
from ml_collections import ConfigDict

from dqpfp_jax.config.building import network_of
from dqpfp_jax.config.checks import check_code, check_config
from dqpfp_jax.errors import InputError, setting
from dqpfp_jax.plan.compiling import compiled_step, memory_bytes, traced_step
from dqpfp_jax.plan.gpus import GPUS, WITHOUT_A_DEVICE, absent_devices
from dqpfp_jax.plan.kernels import count_launches
from dqpfp_jax.report.analysis.operations import multiply_adds_in
from dqpfp_jax.sweep.slots import JAX_FRACTION
from dqpfp_jax.training.distributed.devices import choose_devices
from dqpfp_jax.training.logs.memory import memory_advice, memory_limit
from dqpfp_jax.training.start import blank_variables
from dqpfp_jax.training.step import split_variables


@dataclasses.dataclass(frozen=True)
class Plan:
    """What one training step needs. Printing it gives the table of `dqpfp plan`."""

    network: str
    device: str
    devices: int
    batch_size: int
    image_size: int
    dtype: str
    parameters: int  # those that are trained
    frozen_parameters: int
    operations: int  # floating-point, in convolutions and matrix products, on all devices together
    kernels: int  # this and the next three: on each device
    collectives: int
    memory_bytes: int
    available_bytes: int
    fits: bool
    notes: list[str]

    def __str__(self) -> str:
        frozen = f", and {self.frozen_parameters:,} frozen" * bool(self.frozen_parameters)
        rows = {
            "Network": f"{self.network}, batch {self.batch_size} at {self.image_size} pixels in {self.dtype}",
            "Devices": f"{self.devices} x {self.device}",
            "Parameters": f"{self.parameters:,}{frozen}",
            "Operations": f"{self.operations / 1e9:,.2f} GFLOP a step",
            "Kernels": f"{self.kernels:,} a step on each device",
            "Collectives": f"{self.collectives:,} a step",
            "Memory": f"{self.memory_bytes / 1e9:.2f} GB on each device, of {self.available_bytes / 1e9:.1f} GB",
            "Fits": "yes" if self.fits else "no",
        }
        return "\n".join([*(f"{name:<13}{value}" for name, value in rows.items()), *self.notes])


def plan(config: ConfigDict, *, gpu: str | None = None, devices: int | None = None) -> Plan:
    """Compiles a config's training step and returns what it needs, without reading any dataset.

    By default it plans for this machine. With `gpu="h100"` or `"a100"`, it plans for `devices` GPUs of that kind, which
    the machine does not need to have.
    """
    check_config(config)
    offered = _offered_devices(gpu, devices)
    check_code(config)
    used, line = choose_devices(offered, config)
    compiled = compiled_step(config, used, WITHOUT_A_DEVICE if gpu else {})
    kernels, collectives = count_launches(compiled.as_text() or "")
    needed = memory_bytes(compiled)
    if gpu:
        available = int(JAX_FRACTION * GPUS[gpu].memory_bytes)
    else:
        available = memory_limit(used[0]) or psutil.virtual_memory().total // len(used)

    notes = [line] * (len(used) < len(offered))
    if needed > available:
        notes.append(memory_advice(config))
    elif config.remat and 2 * needed < available:
        notes.append(f"With this much room, {setting('config.remat', 'false')} should fit too, and spare some work.")
    network = network_of(config)
    params, _, frozen = split_variables(blank_variables(config), network)
    return Plan(
        network=type(network).__name__,
        device=GPUS[gpu].name if gpu else used[0].device_kind,
        devices=len(used),
        batch_size=config.batch_size,
        image_size=config.image_size,
        dtype=config.dtype,
        parameters=int(count_parameters(params)),
        frozen_parameters=int(count_parameters(frozen.get("params", {}))),
        operations=2 * len(used) * multiply_adds_in(traced_step(config, used, "stock").jaxpr.jaxpr),
        kernels=kernels,
        collectives=collectives,
        memory_bytes=needed,
        available_bytes=available,
        fits=needed <= available,
        notes=notes,
    )


def _offered_devices(gpu: str | None, count: int | None) -> list[jax.Device]:
    if count is not None and count < 1:
        raise InputError(f"{setting('devices')} must be 1 or more, not {count}")
    if gpu is not None:
        if gpu not in GPUS:
            raise InputError(f"{setting('gpu')} must be one of {', '.join(GPUS)}, not {gpu!r}")
        return absent_devices(gpu, count or 1)
    if count and count > jax.local_device_count():
        raise InputError(
            f"{setting('devices')} asks for {count}, and this machine has {jax.local_device_count()}."
            f" To plan for another machine, name its GPU, as in {setting('gpu', 'h100')}."
        )
    return jax.local_devices()[:count]
