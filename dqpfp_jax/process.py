"""Process-wide settings. A program may choose these at its start; importing the library never does."""

import ctypes
import os
import subprocess
import sys

import jax

from dqpfp_jax.runtime.allocator import IS_GLIBC, keep_freed_memory
from dqpfp_jax.runtime.paths import cache_folder

LARGE_GROWTH = 2**28
NEWEST_TESTED_JAX = (0, 12, 2)


def tune_process(*, save_memory: bool = False, keep_compiled: bool = True, preallocate: bool = False) -> None:
    """Call it before JAX's first computation. The user's own settings win.

    With `preallocate`, JAX takes its whole share of a GPU at once, which keeps a long training from fragmenting it.
    """
    flags = cpu_flags()
    if save_memory:  # The usual schedule starts whatever can start, and so undoes rematerialisation.
        flags.append("--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED")
    else:  # A fragmented heap can come to hold a step's scratch memory twice.
        keep_freed_memory()
    os.environ["XLA_FLAGS"] = " ".join([*filter(is_known_flag, flags), os.environ.get("XLA_FLAGS", "")])
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Waking another thread costs 5 % of a prediction.
    if not preallocate:
        take_memory_as_needed()
    if keep_compiled:
        keep_compiled_programs()


def take_memory_as_needed() -> None:
    """Or JAX takes three quarters of each GPU. It has no effect after JAX's first computation."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def is_known_flag(flag: str) -> bool:
    """XLA aborts the process that gives it an unknown flag, so with a newer JAX another process tries it first."""
    if jax.__version_info__ <= NEWEST_TESTED_JAX:
        return True
    code = "from jaxlib import xla_client; xla_client.CompileOptions()"  # which parses the flags
    environment = os.environ | {"XLA_FLAGS": flag}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True).returncode == 0


def keep_compiled_programs() -> None:
    """Call it after joining any other hosts. The user's own compilation cache wins.

    Only the first of several hosts writes the cache. At the next launch it would skip the autotuning that the
    others, with no shared home folder, wait for.
    """
    if not (jax.config.values["jax_compilation_cache_dir"] or jax.distributed.is_initialized()):
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))


def release_abandoned_memory(known_end: int = 0) -> int:
    """Call it between steps, with what it last returned.

    Once a small allocation lands in the kept scratch memory, that no longer fits and the heap grows by a new copy.
    The old copy would stay resident for ever, so free pages go back to the system whenever the heap has grown.
    """
    if not IS_GLIBC:
        return known_end
    libc = ctypes.CDLL(None)
    libc.sbrk.restype = ctypes.c_size_t
    end = libc.sbrk(ctypes.c_ssize_t(0))
    if end < known_end + LARGE_GROWTH:
        return known_end
    libc.malloc_trim(ctypes.c_size_t(0))
    return end  # from before the trim, or taking the same scratch memory again would count as growth


def cpu_flags() -> list[str]:
    flags = ["--xla_cpu_prefer_vector_width=512"]
    # The older code generator compiles the step in half the time. Newer JAX lacks it.
    if jax.__version_info__ < (0, 11):
        flags.append("--xla_cpu_use_fusion_emitters=false")
    return flags
