"""Operators and elementwise functions: promotion, broadcasting and constant expressions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from ..core.casts import convert
from ..core.dtypes import BOOL, F32, F64, I64, DType, promote
from ..core.scalar import SCALAR_FUNCTIONS, ScalarFunction
from ..index import ONE, Index, as_index, product
from . import constants, extents
from .faults import Fault
from .terms import Needs, Term, Trace

COMPOUNDS = ("gelu", "gelu_tanh", "silu")


def check_computable(dtype: DType) -> DType:
    if dtype.row.storage_only:
        raise Fault(f"{dtype} is a storage type, with no arithmetic", "cast it first, as in f32(x)")
    return dtype


def _is_weak(value: object) -> bool:
    return not isinstance(value, Term) or value.weak


def common_type(trace: Trace, values: Sequence[object], weak: bool = False) -> DType:
    """The type that the values promote to. Numbers only choose between bool, integer and float."""
    tensors = [check_computable(trace.dtype_of(value)) for value in values if not _is_weak(value)]
    dtype = reduce(promote, tensors, BOOL)
    numbers = {trace.dtype_of(value) for value in values if _is_weak(value)}
    if F64 in numbers and not dtype.is_float:
        return F64 if weak else F32
    return I64 if I64 in numbers and dtype is BOOL else dtype


def cast(trace: Trace, value: object, dtype: DType) -> Term:
    if isinstance(value, int | float):
        return trace.constant(convert(value, dtype), dtype, weak=False)
    term = trace.lift(value)
    return term if term.dtype is dtype and not term.weak else trace.term("cast", (term,), (), dtype, term.shape)


def apply(trace: Trace, op: str, *args: Any) -> Any:
    """`op` on tensors, numbers and sizes. The result is a number or a size if it can be."""
    if op == "where" and trace.dtype_of(args[0]) is not BOOL:
        args = (cast(trace, args[0], BOOL) if not _is_weak(args[0]) else apply(trace, "ne", args[0], 0), *args[1:])
    values = args[op == "where" :]
    weak = all(map(_is_weak, args))
    dtype = common_type(trace, values, weak)
    if dtype is BOOL:
        op = _row(op).on_bools or op
    row = _row(op)
    if (row.keeps_integers and not dtype.is_float) or (op in ("abs", "sign") and dtype is BOOL):
        return args[0]
    dtype = _operand_type(row, dtype, weak)
    if op == "pow" and not dtype.is_float and isinstance(args[1], int) and args[1] < 0:
        if not weak:
            raise Fault("an integer tensor has no negative powers", "cast it first, as in f32(x)")
        dtype = F64
    if weak and (known := _known(trace, op, args, dtype)) is not None:
        return known
    result = BOOL if row.predicate else dtype
    if dtype.is_integer and not row.wraps and not all(_fits(v, dtype) for v in values):
        dtype = I64  # so that `u8 % 256` and `i8 < 200` mean what they say
    terms = [trace.lift(arg) for arg in args[: op == "where"]] + [_operand(trace, value, dtype) for value in values]
    needs: Needs = []
    return trace.term(op, terms, (dtype,), result, trace.broadcast(terms, needs), weak, needs)


def _row(op: str) -> ScalarFunction:
    """A compound is typed as any function of floats alone is."""
    return SCALAR_FUNCTIONS["exp" if op in COMPOUNDS else op]


def _operand_type(row: ScalarFunction, dtype: DType, weak: bool) -> DType:
    if dtype.compute in row.cuda:
        return dtype
    if dtype.is_float:
        hints = dict.fromkeys("&|", "put comparisons in parentheses: (a < b) & (c < d)") | {"^": "** is the power"}
        raise Fault(f"{row.operator or row.name} needs integers or bools, not {dtype}", hints.get(row.operator, ""))
    if I64 in row.cuda:
        hint = "use ^ or ~ for logic, or cast to a number, as in i32(x)"
        raise Fault(f"{row.operator or row.name} is not defined on bools alone", hint)
    return F64 if weak else F32


def _fits(value: object, dtype: DType) -> bool:
    if isinstance(value, int):
        return dtype.limits[0] <= value <= dtype.limits[1]
    return not _is_weak(value) or (isinstance(value, Term) and value.dtype is BOOL)


def _operand(trace: Trace, value: object, dtype: DType) -> Term:
    """A number takes the compute type here, so that `x * 2` and `x * 2.0` are one op."""
    if not isinstance(value, int | float):
        return trace.lift(value)
    if not dtype.is_float and not -(2**63) <= value < 2**64:
        return trace.lift(value)  # which refuses it
    return trace.constant(convert(value, dtype.compute), dtype.compute, weak=True)


def _known(trace: Trace, op: str, args: Sequence[Any], dtype: DType) -> Any:
    if any(isinstance(arg, Term) for arg in args):
        return None
    if any(isinstance(arg, Index) for arg in args):
        if dtype is not I64:
            return None
        sizes = [as_index(arg + 0) for arg in args]
        key = (op, *sizes)
        if key not in trace.size_results:
            trace.count_size_expression(max(sizes, key=extents.weight))
            size = _size_arithmetic(op, sizes)
            trace.size_results[key] = None if size is None else plain(extents.checked(size))
        return trace.size_results[key]
    kind = bool if dtype is BOOL else float if dtype.is_float else int
    return constants.fold(op, [kind(arg) for arg in args])


def plain(extent: Index) -> Index | int:
    """The program sees a fixed size as an integer."""
    return extent if extent.value is None else extent.value


def _size_arithmetic(op: str, args: list[Index]) -> Index | None:
    a, b = args[0], args[-1]
    match op:
        case "add" | "sub" | "neg":
            return a + b if op == "add" else a - b if op == "sub" else -a
        case "mul":
            return a * b
        case "pow" if b.value is not None and 0 <= b.value <= 8:
            return reduce(lambda total, factor: extents.checked(total * factor), [a] * b.value, ONE)
        case "floordiv" if extents.natural(b):
            return extents.quotient(a, b)
        case "mod" if extents.natural(b):
            return product([a - extents.quotient(a, b) * b, extents.step(b - 1)])
        case "minimum":
            return extents.minimum(a, b)
        case "maximum":
            return extents.maximum(a, b)
    return None
