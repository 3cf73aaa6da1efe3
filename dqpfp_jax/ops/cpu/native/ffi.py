"""The handler through which XLA calls a kernel, and which shares the kernel's tasks among XLA's own threads.

The numbers are places of 8-byte words in the structures of jaxlib's include/xla/ffi/api/c_api.h, which only grow at
their ends.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dqpfp_jax.ops.cpu.native.language import (
    Pointer,
    Value,
    Variable,
    as_long_as,
    builder,
    constant,
    external,
    llvm_type,
    loop,
    minimum,
    scratch,
    when,
    where,
)

with contextlib.suppress(ImportError):
    from llvmlite import ir

HANDLER = "handler"
VERSION = 3 << 32  # 0.3, as two 32-bit halves
EXTENSION, API, CONTEXT, ARGUMENTS, RESULTS, ATTRIBUTES = 1, 2, 3, 9, 14, 20  # XLA_FFI_CallFrame
DATA, DIMENSIONS = 3, 5  # XLA_FFI_Buffer
SCHEDULE, THREAD_COUNT = 17, 18  # XLA_FFI_Api
NEXT_TASK, FINISHED, HOLDERS, TASKS, FRAME, JOB_WORDS = range(6)  # what our threads share


class Buffer(Pointer):
    """An argument or a result of a kernel, in row-major order."""

    def __init__(self, description: Pointer, dtype: str, rank: int) -> None:
        super().__init__(Pointer.to(description[DATA]), dtype)
        self.shape = tuple(_follow(description, DIMENSIONS)[axis] for axis in range(rank))


class Task(NamedTuple):
    """One cell of the kernel's grid, along one of its two axes."""

    number: Value
    out_of: Value

    def share(self, length: Value, unit: int = 1) -> tuple[Value, Value]:
        """Where this task's part of a length starts and stops. Parts start at multiples of `unit`."""
        units = (length + (unit - 1)) // unit
        start, stop = (minimum(units * each // self.out_of * unit, length) for each in (self.number, self.number + 1))
        return start, stop

    def only_if(self, condition: Value) -> "Task":
        """Or else one that has everything to itself."""
        return Task(where(condition, self.number, constant(0)), where(condition, self.out_of, constant(1)))


def module_of(kernel: Callable[..., None], types: Sequence[tuple[str, int]], arguments: int) -> "ir.Module":
    """`types` has the dtype and rank of each argument and then of each result."""
    module = ir.Module()
    places = [(ARGUMENTS, index) for index in range(arguments)]
    places += [(RESULTS, index) for index in range(len(types) - arguments)]

    with _function(module, "work") as (work, job):  # Takes tasks until none is left.
        task = Variable(_add(job + NEXT_TASK, 1))
        with as_long_as(lambda: task.get() < job[TASKS]):
            frame = _follow(job, FRAME)  # which lives only while a task is unfinished
            rows, columns = _grid(frame)
            buffers = [Buffer(_follow(frame, *place), *each) for place, each in zip(places, types, strict=True)]
            kernel((Task(task.get() // columns, rows), Task(task.get() % columns, columns)), *buffers)
            _add(job + FINISHED, 1)
            task.set(_add(job + NEXT_TASK, 1))

    with _function(module, "help") as (helper, job):
        builder.get().call(work, [job.llvm])
        _let_go(job)

    with _function(module, HANDLER) as (_, frame):
        with when(frame[EXTENSION] > 0):  # XLA asks for the handler's version, when it is registered.
            _follow(frame, EXTENSION, 3)[3] = VERSION
        with when(frame[EXTENSION].equals(0)):
            _run(frame, work, helper)
    return module


def _run(frame: Pointer, work: "ir.Function", helper: "ir.Function") -> None:
    """The calling thread works too, and waits for no helper that has not begun, so a busy pool cannot block it."""
    rows, columns = _grid(frame)
    job = Pointer(external("calloc", ir.PointerType(), constant(JOB_WORDS + 1), constant(8)), np.int64)
    job[TASKS], job[FRAME], job[HOLDERS], job[JOB_WORDS] = rows * columns, frame.address(), 1, 1
    _call_api(frame, THREAD_COUNT, (job + JOB_WORDS).address())
    for _ in loop(1, minimum(job[JOB_WORDS], job[TASKS])):
        _add(job + HOLDERS, 1)
        _call_api(frame, SCHEDULE, Pointer(Value(helper), np.int64).address(), job.address())
    builder.get().call(work, [job.llvm])
    with as_long_as(lambda: _add(job + FINISHED, 0) < job[TASKS]):
        external("sched_yield", llvm_type(np.int32))
    _let_go(job)


def _let_go(job: Pointer) -> None:
    with when(_add(job + HOLDERS, -1).equals(1)):
        external("free", ir.VoidType(), job)


def _add(counter: Pointer, amount: int) -> Value:
    """Atomically. It gives the count from before."""
    return Value(builder.get().atomic_rmw("add", counter.llvm, constant(amount).llvm, "acq_rel"))


def _follow(structure: Pointer, *words: int) -> Pointer:
    for word in words:
        structure = Pointer.to(structure[word])
    return structure


def _grid(frame: Pointer) -> tuple[Value, Value]:
    sizes = _follow(frame, ATTRIBUTES, 0, 2)  # the data of the one attribute, an XLA_FFI_Array
    return sizes[0], sizes[1]


def _call_api(frame: Pointer, function: int, *fields: Value) -> None:
    """Each function takes one structure: its size, no extension, the context, and then its own fields."""
    words = [constant(8 * (3 + len(fields))), constant(0), frame[CONTEXT], *fields]
    signature = ir.FunctionType(ir.PointerType(), [ir.PointerType()])
    with scratch(len(words), np.int64) as structure:
        for place, word in enumerate(words):
            structure[place] = word
        callee = builder.get().inttoptr(_follow(frame, API)[function].llvm, signature.as_pointer())
        builder.get().call(callee, [structure.llvm])


@contextlib.contextmanager
def _function(module: "ir.Module", name: str) -> Iterator[tuple["ir.Function", Pointer]]:
    """It takes one pointer and returns null, which tells XLA that there was no error."""
    function = ir.Function(module, ir.FunctionType(ir.PointerType(), [ir.PointerType()]), name)
    function.attributes.add("noinline")
    token = builder.set(ir.IRBuilder(function.append_basic_block()))
    yield function, Pointer(Value(function.args[0]), np.int64)
    builder.get().ret(ir.PointerType()(None))
    builder.reset(token)
