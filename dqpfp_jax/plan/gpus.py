"""GPUs that XLA can compile for on a machine that has none."""

import importlib.metadata
from typing import NamedTuple

import jax
from jax.experimental.topologies import get_topology_desc

from dqpfp_jax.errors import InputError

# Autotuning runs kernels, and Triton's products need it.
WITHOUT_A_DEVICE = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


class Gpu(NamedTuple):
    name: str
    capability: str
    cores: int
    lanes_per_core: int
    shared_bytes_per_core: int
    cache_bytes: int
    bytes_per_second: int
    gigahertz: float
    memory_bytes: int


GPUS = {
    "h100": Gpu(
        "NVIDIA H100 80GB",
        capability="major: 9 feature_extension: ACCELERATED_FEATURES",
        cores=132,
        lanes_per_core=128,
        shared_bytes_per_core=233_472,
        cache_bytes=52_428_800,
        bytes_per_second=3_352_320_000_000,
        gigahertz=1.98,
        memory_bytes=84_942_979_072,
    ),
    "a100": Gpu(
        "NVIDIA A100 40GB",
        capability="major: 8",
        cores=108,
        lanes_per_core=64,
        shared_bytes_per_core=167_936,
        cache_bytes=41_943_040,
        bytes_per_second=1_555_200_000_000,
        gigahertz=1.41,
        memory_bytes=42_331_013_120,
    ),
}

# XLA's GpuTargetConfigProto.
TARGET = """
gpu_device_info {{
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: {shared_bytes_per_block}
  shared_memory_per_core: {shared_bytes_per_core}  l2_cache_size: {cache_bytes}
  core_count: {cores}  fpus_per_core: {lanes_per_core}  clock_rate_ghz: {gigahertz}
  memory_bandwidth: {bytes_per_second}  device_memory_size: {memory_bytes}
  cuda_compute_capability {{ {capability} }}
}}
platform_name: "CUDA"  device_description_str: "{name}"
dnn_version_info {{ major: 9 minor: 10 }}  runtime_version {{ major: 12 minor: 9 }}
"""


def has_cuda_compiler() -> bool:
    return any("cuda" in plugin.name for plugin in importlib.metadata.entry_points(group="jax_plugins"))


def absent_devices(name: str, count: int) -> list[jax.Device]:
    """Devices of one host that can be compiled for, and that run nothing."""
    if not has_cuda_compiler():
        raise InputError('compiling for a GPU needs JAX\'s CUDA plugin, but no driver: pip install "jax[cuda13]"')
    jax.devices()  # which loads the plugins
    gpu = GPUS[name]
    target = TARGET.format(shared_bytes_per_block=gpu.shared_bytes_per_core - 1024, **gpu._asdict())
    return get_topology_desc(name, "cuda", target_config=target, topology=f"1x1x{count}").devices
