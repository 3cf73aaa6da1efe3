"""Adds up the tasks' own sums. XLA's sum over so short an axis can take longer than the tasks did."""

from jax import Array, ShapeDtypeStruct

from dqpfp_jax.ops.cpu.native.calling import call, lanes_of, task_count
from dqpfp_jax.ops.cpu.native.ffi import Buffer, Task
from dqpfp_jax.ops.cpu.native.language import Lanes, Variable, constant, loop

LEAST_ELEMENTS = 2**16  # in a task


def total(parts: Array) -> Array:
    """`parts.sum(0)`."""
    rows, width = parts.reshape(len(parts), -1), lanes_of(parts.dtype)
    if len(rows) == 1:
        return parts[0]
    result, grid = ShapeDtypeStruct(rows.shape[1:], rows.dtype), (task_count(rows.size, LEAST_ELEMENTS), 1)
    return call(_total, [rows], [result], grid, width=width, is_ragged=result.size % width > 0)[0].reshape(
        parts.shape[1:]
    )


def _total(tasks: tuple[Task, Task], parts: Buffer, result: Buffer, *, width: int, is_ragged: bool) -> None:
    count, length = parts.shape
    for start in loop(*tasks[0].share(length, width), width):
        lanes, so_far = Lanes.at(start, width, length, is_ragged), Variable(constant(0, parts.dtype, width))
        for part in loop(0, count):
            so_far.set(so_far.get() + (parts + part * length)[lanes])
        result[lanes] = so_far.get()
