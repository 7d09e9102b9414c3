"""Operators and elementwise functions: promotion, broadcasting and constant expressions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ..core.casts import convert
from ..core.dtypes import BOOL, F32, F64, I64, DType, promote
from ..core.index import ONE, Index, as_index, product
from ..core.scalar import SCALAR_FUNCTIONS, ScalarFunction
from . import constants, extents
from .build import Needs, TermBuilder
from .faults import Fault, quote
from .library import ELEMENTWISE
from .terms import ApplyTerm, CastTerm, ConstantTerm, Extent, Operand, SizeTerm, Term


def check_computable(dtype: DType) -> DType:
    if dtype.row.storage_only:
        raise Fault(f"{dtype} is a storage type, with no arithmetic", "cast it first, as in f32(x)")
    return dtype


def _is_weak(value: Operand) -> bool:
    return not isinstance(value, Term) or value.weak


def common_type(build: TermBuilder, values: Sequence[Operand], weak: bool = False) -> DType:
    """The type that the values promote to. Numbers only choose between bool, integer and float."""
    tensors = [check_computable(build.dtype_of(value)) for value in values if not _is_weak(value)]
    dtype = reduce(promote, tensors, BOOL)
    numbers = {build.dtype_of(value) for value in values if _is_weak(value)}
    if F64 in numbers and not dtype.is_float:
        return F64 if weak else F32
    return I64 if I64 in numbers and dtype is BOOL else dtype


def cast(build: TermBuilder, value: Operand, dtype: DType) -> Term:
    if isinstance(value, int | float):
        return build.constant(convert(value, dtype), dtype, weak=False)
    term = build.lift(value)
    return term if term.dtype is dtype and not term.weak else build.add(CastTerm((term,), dtype, term.shape))


def apply(build: TermBuilder, op: str, *operands: Operand) -> Operand:
    """A scalar function, or an elementwise one of the library. The result is a number or a size if it can be."""
    args = tuple(map(_unlifted, operands))
    if op == "where" and build.dtype_of(args[0]) is not BOOL:
        args = (cast(build, args[0], BOOL) if not _is_weak(args[0]) else apply(build, "ne", args[0], 0), *args[1:])
    if op == "ldexp" and not _is_whole(build, args[1]):  # which PyTorch allows
        return apply(build, "mul", args[0], apply(build, "exp2", args[1]))
    conditions, values = (args[:1], args[1:]) if op == "where" else ((), args)
    weak = all(map(_is_weak, args))
    dtype = common_type(build, values, weak)
    if not dtype.is_float:
        op = _row(op).on_integers or op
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
    if weak and (known := _known(build, op, args, dtype)) is not None:
        return known
    result = BOOL if row.predicate else row.gives or dtype
    if dtype.is_integer and not row.wraps and not all(_fits(v, dtype) for v in values):
        dtype = I64  # so that `u8 % 256` and `i8 < 200` mean what they say
    terms = [build.lift(arg) for arg in conditions]
    terms += [_operand(build, value, dtype, _takes_bits(row, k)) for k, value in enumerate(values)]
    needs: Needs = []
    shape = build.broadcast(terms, needs)
    return build.add(ApplyTerm(tuple(terms), result, shape, op, dtype, weak=weak), needs)


def clip(build: TermBuilder, x: Operand, low: Operand | None, high: Operand | None) -> Operand:
    result = x if low is None else apply(build, "maximum", x, low)
    result = result if high is None else apply(build, "minimum", result, high)
    bounds = [bound for bound in (low, high) if bound is not None]
    function = "clip_above" if low is None else "clip_below" if high is None else "clip"
    return build.whole(function, result, x, *bounds) if bounds else result


def relu(build: TermBuilder, x: Operand) -> Operand:
    return build.whole("relu", apply(build, "maximum", x, 0), x)


def masked_fill(build: TermBuilder, x: Operand, mask: Operand, value: Operand) -> Operand:
    """Unlike `where`, it converts the value to the tensor's type."""
    dtype = build.dtype_of(x)
    if not _is_weak(x) and common_type(build, (value, x)) is not dtype:
        if not isinstance(value, int | float):
            value = cast(build, value, dtype)
        elif dtype is BOOL or dtype.limits[0] <= value <= dtype.limits[1]:
            value = convert(value, dtype)
        else:
            message = f"masked_fill keeps the type of {build.describe(x)}, which cannot hold {quote(value)}"
            raise Fault(message, "cast the tensor first, as in f32(x)")
    return apply(build, "where", mask, value, x)


def _is_whole(build: TermBuilder, value: Operand) -> bool:
    return value.is_integer() if isinstance(value, float) else not build.dtype_of(value).is_float


def _unlifted(value: Operand) -> Operand:
    """A number or a size that is taken from a term's arguments acts as it did before it became a term."""
    if isinstance(value, ConstantTerm) and value.weak:
        return value.value
    if isinstance(value, SizeTerm):
        return value.extent
    return plain(value) if isinstance(value, Index) else value


def _row(op: str) -> ScalarFunction:
    """A function of the library is typed as any function of floats alone is."""
    return SCALAR_FUNCTIONS["exp" if op in ELEMENTWISE else op]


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


def _fits(value: Operand, dtype: DType) -> bool:
    if isinstance(value, int):
        return dtype.limits[0] <= value <= dtype.limits[1]
    return not _is_weak(value) or (isinstance(value, Term) and value.dtype is BOOL)


def _takes_bits(row: ScalarFunction, position: int) -> bool:
    """Whether a number from 2**63 up may stand for its 64 bits, as in a hash. Elsewhere it would act as negative."""
    return row.wraps or row.name in ("eq", "ne", "shl", "philox") or (row.name == "pow" and position == 0)


def _operand(build: TermBuilder, value: Operand, dtype: DType, as_bits: bool) -> Term:
    """A number takes the compute type here, so that `x * 2` and `x * 2.0` are one op."""
    if not isinstance(value, int | float):
        return build.lift(value)
    if not dtype.is_float and not -(2**63) <= value < 2 ** (64 if as_bits else 63):
        return build.lift(value)  # which refuses it
    return build.constant(convert(value, dtype.compute), dtype.compute, weak=True)


def _known(build: TermBuilder, op: str, args: Sequence[Operand], dtype: DType) -> Operand | None:
    """The result, if it is a constant or a size."""
    numbers = [arg for arg in args if isinstance(arg, int | float)]
    if any(isinstance(arg, Term) for arg in args):
        return None
    if len(numbers) < len(args):
        if dtype is not I64:
            return None
        sizes = [as_index(arg + 0) for arg in args if isinstance(arg, Index | int)]
        key = (op, *sizes)
        if key not in build.size_results:
            build.count_size_expression(max(sizes, key=extents.weight))
            size = _size_arithmetic(op, sizes)
            build.size_results[key] = None if size is None else plain(extents.checked(size))
        return build.size_results[key]
    kind = bool if dtype is BOOL else float if dtype.is_float else int
    return constants.fold(op, [kind(number) for number in numbers])


def plain(extent: Index) -> Extent:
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
        case "maximum" if max(a.value or 0, b.value or 0) < 2**63:  # a larger one is left for `_operand` to refuse
            return extents.maximum(a, b)
    return None
