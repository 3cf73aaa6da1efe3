"""How the processes of a run on several hosts find each other."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import jax

from dqpfp_jax.errors import InputError, setting

PATIENCE_SECONDS = 30  # how long a host waits for one that has died or left


def join_hosts(coordinator: str | None = None, hosts: int | None = None, rank: int | None = None) -> None:
    """Connects to the hosts that are given, or else to those of a SLURM step or TPU pod. `hosts=1` stays alone.

    Call it before JAX's first computation.
    """
    if hosts == 1 and not rank:
        return
    if (coordinator, hosts, rank) == (None, None, None):
        if not (cluster := cluster_of(os.environ)):
            return
    elif coordinator is None or hosts is None or rank is None:
        raise InputError(f"give {setting('coordinator')}, {setting('hosts')} and {setting('rank')} together")
    elif not 0 <= rank < hosts:
        raise InputError(f"{setting('rank')} counts from 0 and must be below the {hosts} hosts, not {rank}")
    elif not re.fullmatch(r"[^/\s]+:\d+", coordinator):
        raise InputError(f"{setting('coordinator')} must be the first host's ADDRESS:PORT, not {coordinator!r}")
    else:
        cluster = "deactivate"

    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM from the training loop.
    jax.distributed.initialize(
        coordinator,
        hosts,
        rank,
        cluster_detection_method=cluster,
        coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),  # not every interface
        heartbeat_timeout_seconds=PATIENCE_SECONDS,
        shutdown_timeout_seconds=PATIENCE_SECONDS,
    )


def cluster_of(environment: Mapping[str, str]) -> str | None:
    """JAX's name for the cluster that started this process. Left to itself, JAX would ask a metadata server."""
    # A batch script sees SLURM_NTASKS even if it starts one process. Only srun sets the step's count.
    if "SLURM_STEP_NUM_TASKS" in environment:
        return "slurm" if int(environment["SLURM_STEP_NUM_TASKS"]) > 1 else None
    # Importing JAX sets TPU_ML_PLATFORM if it finds TPU chips. The others keep a process to chips of its own.
    if "TPU_ML_PLATFORM" not in environment or environment.keys() & {"TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES"}:
        return None
    if workers := _tpu_workers(environment):
        has_other_slices = environment.get("MEGASCALE_NUM_SLICES", "") not in ("", "1")
        return "gketpu" if "," in workers or has_other_slices else None
    return None if "TPU_SKIP_MDS_QUERY" in environment else "gcetpu"


def _tpu_workers(environment: Mapping[str, str]) -> str | None:
    """Those of this slice, from the places where JAX looks, in its order."""
    if file := environment.get("TPU_PROCESS_ADDRESSES_PATH"):
        return Path(file).read_text()
    return environment.get("TPU_PROCESS_ADDRESSES", environment.get("TPU_WORKER_HOSTNAMES"))
