"""What kernels are written in. As under `jit`, a kernel's Python runs once and records its operations, here for LLVM.

Python's own loops and lists are unrolled, which is how a tile of sums comes to live in registers. `loop` and `when`
are those that run with the kernel.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

with contextlib.suppress(ImportError):  # Without it the operations are plain, and no kernel is traced.
    from llvmlite import ir

builder: ContextVar["ir.IRBuilder"] = ContextVar("builder")


def llvm_type(dtype: DTypeLike, lanes: int | None = None) -> "ir.Type":
    dtype = np.dtype(dtype)
    scalar = (
        ir.IntType(8 * dtype.itemsize) if dtype.kind != "f" else {4: ir.FloatType, 8: ir.DoubleType}[dtype.itemsize]()
    )
    return ir.VectorType(scalar, lanes) if lanes else scalar


def _operator(of_integers: str, of_reals: str = "", *arguments: str) -> Callable[["Value", Any], "Value"]:
    def apply(left: "Value", right: Any) -> "Value":
        instruction = getattr(builder.get(), of_reals if left.is_real else of_integers)
        return Value(instruction(*arguments, left.llvm, left.alike(right).llvm))

    return apply


class Value:
    """A number, or a vector of them, that is known only when the kernel runs."""

    def __init__(self, llvm: "ir.Value") -> None:
        self.llvm, self.lanes = llvm, getattr(llvm.type, "count", None)
        self.is_real = not isinstance(getattr(llvm.type, "element", llvm.type), ir.IntType)

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __truediv__ = _operator("sub", "fsub"), _operator("", "fdiv")
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")  # of numbers that are not negative
    __and__, __xor__, __rshift__ = _operator("and_"), _operator("xor"), _operator("lshr")
    __lt__, __gt__ = _operator("icmp_signed", "fcmp_ordered", "<"), _operator("icmp_signed", "fcmp_ordered", ">")
    equals = _operator("icmp_signed", "fcmp_ordered", "==")
    indexes = _operator("icmp_unsigned", "", "<")  # 0 <= self < other

    def __bool__(self) -> bool:
        raise TypeError("a kernel's values are not known while it is traced: use `when` or `where`")

    def alike(self, number: Any) -> "Value":
        """A Python number, in this value's type."""
        if isinstance(number, Value):
            return number
        return Value(ir.Constant(self.llvm.type, float(number) if self.is_real else int(number)))

    def astype(self, dtype: DTypeLike) -> "Value":
        """Between int32 and int64, or to a real that is at least as wide."""
        target, between_integers = llvm_type(dtype, self.lanes), "sext" if dtype == np.int64 else "trunc"
        convert = "fpext" if self.is_real else "sitofp" if np.dtype(dtype).kind == "f" else between_integers
        return self if target == self.llvm.type else Value(getattr(builder.get(), convert)(self.llvm, target))

    def spread(self, lanes: int) -> "Value":
        """This number in every lane."""
        blank, zeros = ir.VectorType(self.llvm.type, lanes)(None), constant(0, np.int32, lanes).llvm
        first = builder.get().insert_element(blank, self.llvm, constant(0).llvm)
        return Value(builder.get().shuffle_vector(first, blank, zeros))


def constant(number: Any, dtype: DTypeLike = np.int64, lanes: int | None = None) -> Value:
    return number if isinstance(number, Value) else Value(ir.Constant(llvm_type(dtype, lanes), number))


def counting_from(first: Value, lanes: int) -> Value:
    return first.astype(np.int32).spread(lanes) + constant(list(range(lanes)), np.int32, lanes)


def where(condition: Value, chosen: Any, other: Value) -> Value:
    return Value(builder.get().select(condition.llvm, other.alike(chosen).llvm, other.llvm))


def minimum(left: Value, right: Any) -> Value:
    return where(left > right, right, left)


def multiply_add(left: Value, right: Value, addend: Value) -> Value:
    return external(f"llvm.fmuladd.{_suffix(left.llvm.type)}", left.llvm.type, left, right, addend)


def square_root(value: Value) -> Value:
    return external(f"llvm.sqrt.{_suffix(value.llvm.type)}", value.llvm.type, value)


def external(name: str, result: "ir.Type", *arguments: Value) -> Value:
    """Calls a function of LLVM or of the C library."""
    module, signature = builder.get().module, ir.FunctionType(result, [each.llvm.type for each in arguments])
    function = module.globals.get(name) or ir.Function(module, signature, name)
    return Value(builder.get().call(function, [each.llvm for each in arguments]))


def _suffix(kind: "ir.Type") -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name


class Variable:
    """A value that changes from one turn of a loop to the next."""

    def __init__(self, initial: Value) -> None:
        with builder.get().goto_entry_block():
            builder.get().position_at_start(builder.get().block)
            self._slot = builder.get().alloca(initial.llvm.type)
        self.set(initial)

    def get(self) -> Value:
        return Value(builder.get().load(self._slot))

    def set(self, value: Value) -> None:
        builder.get().store(value.llvm, self._slot)


@contextlib.contextmanager
def as_long_as(condition: Callable[[], Value]) -> Iterator[None]:
    emit = builder.get()
    test, body, after = (emit.append_basic_block() for _ in range(3))
    emit.branch(test)
    emit.position_at_end(test)
    emit.cbranch(condition().llvm, body, after)
    emit.position_at_end(body)
    yield
    emit.branch(test)
    emit.position_at_end(after)


def loop(start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
    index = Variable(constant(start))
    with as_long_as(lambda: index.get() < stop):
        yield index.get()
        index.set(index.get() + step)


def when(condition: Value) -> contextlib.AbstractContextManager:
    return builder.get().if_then(condition.llvm)


class Lanes(NamedTuple):
    """The part of a row that one vector holds."""

    start: Value
    width: int
    mask: Value | None = None  # the lanes inside the row, if its length is no multiple of `width`

    @classmethod
    def at(cls, start: Value, width: int, length: Value, is_ragged: bool) -> "Lanes":
        mask = counting_from(start, width) < length.astype(np.int32).spread(width) if is_ragged else None
        return cls(start, width, mask)


class Pointer(Value):
    """Into an array. An index gives one number, and `Lanes` give a vector."""

    def __init__(self, address: Value, dtype: DTypeLike) -> None:
        super().__init__(address.llvm)
        self.dtype = np.dtype(dtype)

    def __add__(self, offset: Value | int) -> "Pointer":  # type: ignore[misc]
        moved = builder.get().gep(self.llvm, [constant(offset).llvm], source_etype=llvm_type(self.dtype))
        return Pointer(Value(moved), self.dtype)

    def __getitem__(self, place: Value | int | Lanes) -> Value:
        if not isinstance(place, Lanes):
            return Value(builder.get().load((self + place).llvm, typ=llvm_type(self.dtype)))
        start, vector = self + place.start, llvm_type(self.dtype, place.width)
        if place.mask is None:
            return Value(builder.get().load(start.llvm, align=self.dtype.itemsize, typ=vector))
        masked = functools.partial(external, f"llvm.masked.load.{_suffix(vector)}.p0", vector)
        return masked(start, place.mask, constant(0, self.dtype, place.width))

    def __setitem__(self, place: Value | int | Lanes, value: Value | int) -> None:
        start, count, mask = place if isinstance(place, Lanes) else (place, None, None)
        value = constant(value, self.dtype, count)
        if mask is None:
            builder.get().store(value.llvm, (self + start).llvm, align=None if count is None else self.dtype.itemsize)
        else:
            external(f"llvm.masked.store.{_suffix(value.llvm.type)}.p0", ir.VoidType(), value, self + start, mask)

    def address(self) -> Value:
        return Value(builder.get().ptrtoint(self.llvm, llvm_type(np.int64)))

    @classmethod
    def to(cls, address: Value, dtype: DTypeLike = np.int64) -> "Pointer":
        return cls(Value(builder.get().inttoptr(address.llvm, ir.PointerType())), dtype)


@contextlib.contextmanager
def scratch(count: Value | int, dtype: DTypeLike, *, zeroed: bool = False) -> Iterator[Pointer]:
    """An array for the kernel's own use, which starts on a cache line."""
    size = (constant(count) * np.dtype(dtype).itemsize + 63) // 64 * 64
    memory = Pointer(external("aligned_alloc", ir.PointerType(), constant(64), size), dtype)
    if zeroed:
        external("memset", ir.PointerType(), memory, constant(0, np.int32), size)
    yield memory
    external("free", ir.VoidType(), memory)
