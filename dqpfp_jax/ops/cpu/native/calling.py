"""Compiles a kernel for this processor, keeps the machine code in the cache folder, and calls it from JAX."""

import ctypes
import functools
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct
from numpy.typing import DTypeLike

from dqpfp_jax.ops.cpu.native.ffi import HANDLER, module_of
from dqpfp_jax.runtime.files import digest_of, keep_in_cache, read_from_cache, source_digest
from dqpfp_jax.runtime.paths import cache_folder

PREFIX = "dqpfp_"
MOST_TASKS = 64

_lock = threading.RLock()  # LLVM's context serves one thread at a time.
_loaded: dict[str, Any] = {}  # The code lives as long as these objects do.


def call(
    kernel: Callable[..., None],
    arguments: Sequence[Array | np.ndarray],
    results: Sequence[ShapeDtypeStruct],
    grid: tuple[int, int],
    reuse: int | None = None,
    **constants: Any,
) -> Sequence[Array]:
    """Runs `kernel(tasks, *arguments, *results, **constants)` once for each cell of the grid.

    Sizes are not compiled in, so the layers of a network share a few dozen kernels. The first result may take the
    memory of the argument number `reuse`.
    """
    buffers: list[Any] = [*arguments, *results]
    types = [(each.dtype.name, each.ndim) for each in buffers]
    name = f"{PREFIX}{kernel.__name__.strip('_')}_{digest_of([kernel.__module__, types, repr(constants)])}"
    with _lock:
        if not _load(name):
            code = _compile(str(module_of(functools.partial(kernel, **constants), types, len(arguments))))
            keep_in_cache(_file(name), code)
            _register(name, code)
    aliases = {} if reuse is None else {reuse: 0}
    run = jax.ffi.ffi_call(name, results, vmap_method="sequential", input_output_aliases=aliases)
    return run(*arguments, grid=np.array(grid, np.int64))


def task_count(work: int, least: int) -> int:
    """It follows from the sizes and not from the number of cores, so sums are the same on any number of them."""
    return max(1, min(MOST_TASKS, work // least))


def load_kernels_of(program: bytes) -> bool:
    """For StableHLO that an earlier process traced. It tells whether the cache still has them all."""
    with _lock:
        return all(_load(name.decode()) for name in re.findall(PREFIX.encode() + rb"[a-z_]+_[0-9a-f]{16}", program))


def loaded_names() -> list[str]:
    with _lock:
        return list(_loaded)


def lanes_of(dtype: DTypeLike) -> int:
    """How many of these numbers a vector register holds."""
    return vector_bytes() // np.dtype(dtype).itemsize


def vector_bytes() -> int:
    features = _processor()[1].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def _load(name: str) -> bool:
    if name not in _loaded and (code := read_from_cache(_file(name))):
        _register(name, code)
    return name in _loaded


def _file(name: str) -> Path:
    return (
        cache_folder() / "kernels" / digest_of([_processor(), _llvm().llvm_version_info, source_digest("ops")]) / name
    )


def _compile(text: str) -> bytes:
    llvm, (processor, features) = _llvm(), _processor()
    machine = llvm.Target.from_default_triple().create_target_machine(
        processor, features, reloc="pic", codemodel="small"
    )
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False  # Kernels do their own.
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _register(name: str, code: bytes) -> None:
    library = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(HANDLER)
    _loaded[name] = library.link(_linker(), name)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.c_void_p(_loaded[name][HANDLER])), platform="cpu")


@functools.cache
def _linker() -> Any:
    """LLVM's older linker may put code and its constants too far apart in a long-lived process, and then aborts."""
    return _llvm().create_lljit_compiler(use_jit_link=True)


@functools.cache
def _processor() -> tuple[str, str]:
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding  # a large library, which a GPU's process never needs

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding
