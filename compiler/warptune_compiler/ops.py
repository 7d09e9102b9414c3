"""The scalar ops: for each, its type rule, reference function, CUDA spelling and cost.

Operands share one type, which is never f16, bf16 or fp8; the exceptions are `where`'s condition and "cast".
A reference takes the array module (NumPy or CuPy) first, so this file imports neither. It computes in the type of its
arguments: pass f64 for a wide answer. Spellings call `cuda/math.cuh`.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from .dtypes import DType
from .errors import CompilerBug

BOOL, I8, U8, I32, I64 = DType.BOOL, DType.I8, DType.U8, DType.I32, DType.I64
FP8, F16, BF16, F32, F64 = DType.FP8, DType.F16, DType.BF16, DType.F32, DType.F64
INTEGERS, FLOATS = (I8, U8, I32, I64), (F32, F64)

INTEGER_RANGE = {I8: (-(2**7), 2**7 - 1), U8: (0, 2**8 - 1), I32: (-(2**31), 2**31 - 1), I64: (-(2**63), 2**63 - 1)}

FLOAT_FORMAT = {  # significant bits, exponent of the least normal number, largest finite number
    FP8: (4, -6, 448.0),
    F16: (11, -14, 65504.0),
    BF16: (8, -126, (2 - 2**-7) * 2.0**127),
    F32: (24, -126, (2 - 2**-23) * 2.0**127),
    F64: (53, -1022, (2 - 2**-52) * 2.0**1023),
}


@dataclass(frozen=True)
class ScalarOp:
    arity: int
    reference: Callable[..., Any]
    spellings: Mapping[DType, str]  # by operand type; other types are not accepted
    cost: int = 1  # machine instructions, roughly, in f32 or i32
    predicate: bool = False  # gives a bool instead of the operands' type
    fast: tuple[str, int] | None = None  # the f32 spelling and its cost under `math: fast`


def _each(dtypes: tuple[DType, ...], template: str) -> dict[DType, str]:
    """`$T` stands for the type and `$f` for the C library's suffix."""
    return {dtype: template.replace("$T", dtype.value).replace("$f", "f" * (dtype is F32)) for dtype in dtypes}


def _wrapping(template: str) -> dict[DType, str]:
    """Integer arithmetic done unsigned, since signed overflow is undefined in C++."""
    return {t: f"({t})({template.format(*[f'({_unsigned(t)}){{{i}}}' for i in range(2)])})" for t in INTEGERS}


def _unsigned(dtype: DType) -> str:
    return "u64" if dtype is I64 else "u32"


def _call(name: str) -> Callable[..., Any]:
    return lambda xp, *args: getattr(xp, name)(*args)


def _arithmetic(name: str, sign: str) -> ScalarOp:
    template = f"{{0}} {sign} {{1}}"
    return ScalarOp(2, _call(name), _each(FLOATS, template) | _wrapping(template))


def _comparison(name: str, sign: str) -> ScalarOp:
    return ScalarOp(2, _call(name), _each((BOOL, *INTEGERS, *FLOATS), f"{{0}} {sign} {{1}}"), predicate=True)


def _bitwise(name: str, sign: str, logical: str) -> ScalarOp:
    return ScalarOp(2, _call(name), _each(INTEGERS, f"($T)({{0}} {sign} {{1}})") | {BOOL: f"{{0}} {logical} {{1}}"})


def _library(name: str, cost: int, fast: tuple[str, int] | None = None) -> ScalarOp:
    return ScalarOp(1, _call(name), _each(FLOATS, f"{name}$f({{0}})"), cost, fast=fast)


def _extreme(name: str, sign: str, logical: str) -> ScalarOp:
    floats = {F32: f"{name[:3]}_nan({{0}}, {{1}})", F64: f"{name}_f64({{0}}, {{1}})"}
    integers = _each(INTEGERS, f"{{0}} {sign} {{1}} ? {{0}} : {{1}}")
    return ScalarOp(2, _call(name), floats | integers | {BOOL: f"{{0}} {logical} {{1}}"})


def _magnitude_test(name: str, sign: str) -> ScalarOp:
    spellings = {t: f"fabs{'f' * (t is F32)}({{0}}) {sign} __uint_as_float(0x7f800000u)" for t in FLOATS}
    return ScalarOp(1, _call(name), spellings, predicate=True)


def _erf(xp: Any, x: Any) -> Any:
    return importlib.import_module("scipy.special" if xp.__name__ == "numpy" else "cupyx.scipy.special").erf(x)


def _divmod(xp: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Spelled out, because NumPy and CuPy disagree on infinities, signed zeros and overflow."""
    zero, one = xp.zeros_like(b), xp.ones_like(b)
    if a.dtype.kind != "f":
        negates = (b < zero) & (b + one == zero)
        safe = xp.where((b == zero) | negates, one, b)
        quotient = a // safe
        return xp.where(b == zero, zero, xp.where(negates, zero - a, quotient)), a - quotient * safe
    rest = xp.fmod(a, b)
    moved = (rest != 0) & ((rest < 0) != (b < 0))
    near = (a - rest) / b - xp.where(moved, one, zero)
    below = xp.floor(near)
    quotient = xp.where(near == 0, xp.copysign(zero, a / b), xp.where(near - below > 0.5, below + 1, below))
    return xp.where(b == 0, a / b, quotient), xp.where(rest == 0, xp.copysign(zero, b), xp.where(moved, rest + b, rest))


def _power(xp: Any, a: Any, b: Any) -> Any:
    if a.dtype.kind == "f":
        return xp.power(a, b)
    one = xp.ones_like(a)
    result, base = one, a
    for bit in range(8 * a.dtype.itemsize):
        result, base = xp.where((b >> bit) & 1 == 1, result * base, result), base * base
    return xp.where((b < 0) & (a != one) & ((a >= 0) | (a + one != 0)), one - one, result)


def _shift(xp: Any, a: Any, b: Any, left: bool) -> Any:
    inside = (b >= 0) & (b < 8 * a.dtype.itemsize)
    count, zero = xp.where(inside, b, xp.zeros_like(b)), xp.zeros_like(a)
    return xp.where(inside, a << count, zero) if left else xp.where(inside, a >> count, xp.where(a < 0, ~zero, zero))


def _sign(xp: Any, x: Any) -> Any:
    return xp.where(x != x, x, (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))


def _fma(xp: Any, a: Any, b: Any, c: Any) -> Any:
    return (a.astype("float64") * b + c).astype(a.dtype)


_NUMBERS = INTEGERS + FLOATS
_LOG2_E, _LN_2 = "1.44269502f", "0.693147182f"

OPS: dict[str, ScalarOp] = {
    "add": _arithmetic("add", "+"),
    "sub": _arithmetic("subtract", "-"),
    "mul": _arithmetic("multiply", "*"),
    "div": ScalarOp(2, _call("true_divide"), _each(FLOATS, "{0} / {1}"), 10, fast=("divide_approx({0}, {1})", 5)),
    "fma": ScalarOp(3, _fma, _each(FLOATS, "fma$f({0}, {1}, {2})")),
    "floordiv": ScalarOp(
        2, lambda xp, a, b: _divmod(xp, a, b)[0], _each(_NUMBERS, "floored_quotient<$T>({0}, {1})"), 35
    ),
    "mod": ScalarOp(2, lambda xp, a, b: _divmod(xp, a, b)[1], _each(_NUMBERS, "floored_remainder<$T>({0}, {1})"), 30),
    "pow": ScalarOp(2, _power, _each(FLOATS, "pow$f({0}, {1})") | _each(INTEGERS, "integer_power<$T>({0}, {1})"), 60),
    "neg": ScalarOp(1, _call("negative"), _each(FLOATS, "-{0}") | _wrapping("0 - {0}")),
    "abs": ScalarOp(1, _call("abs"), _each(FLOATS, "fabs$f({0})") | _each(INTEGERS, "integer_abs<$T>({0})")),
    "sign": ScalarOp(1, _sign, _each(_NUMBERS, "sign_of<$T>({0})"), 3),
    "exp": _library("exp", 8, (f"exp2_approx({{0}} * {_LOG2_E})", 2)),
    "exp2": _library("exp2", 4, ("exp2_approx({0})", 1)),
    "expm1": _library("expm1", 22),
    "log": _library("log", 22, (f"log2_approx({{0}}) * {_LN_2}", 5)),
    "log2": _library("log2", 25, ("log2_approx({0})", 4)),
    "log1p": _library("log1p", 28),
    "sqrt": _library("sqrt", 9, ("sqrt_approx({0})", 4)),
    "rsqrt": ScalarOp(
        1, lambda xp, x: 1 / xp.sqrt(x), {F32: "1.0f / sqrtf({0})", F64: "rsqrt({0})"}, 18, fast=("rsqrtf({0})", 4)
    ),
    "sin": _library("sin", 25),
    "cos": _library("cos", 25),
    "sinh": _library("sinh", 25),
    "cosh": _library("cosh", 16),
    "tanh": _library("tanh", 16, ("tanh_approx({0})", 1)),
    "sigmoid": ScalarOp(
        1,
        lambda xp, x: 1 / (1 + xp.exp(-x)),
        {F32: "1.0f / (1.0f + expf(-{0}))", F64: "1.0 / (1.0 + exp(-{0}))"},
        18,
        fast=(f"divide_approx(1.0f, 1.0f + exp2_approx({{0}} * -{_LOG2_E}))", 8),
    ),
    "erf": ScalarOp(1, _erf, _each(FLOATS, "erf$f({0})"), 22),
    "floor": _library("floor", 1),
    "ceil": _library("ceil", 1),
    "rint": _library("rint", 1),
    "isnan": ScalarOp(1, _call("isnan"), _each(FLOATS, "{0} != {0}"), predicate=True),
    "isinf": _magnitude_test("isinf", "=="),
    "isfinite": _magnitude_test("isfinite", "<"),
    "maximum": _extreme("maximum", ">", "||"),
    "minimum": _extreme("minimum", "<", "&&"),
    "where": ScalarOp(3, _call("where"), _each((BOOL, *_NUMBERS), "{0} ? {1} : {2}")),
    "eq": _comparison("equal", "=="),
    "ne": _comparison("not_equal", "!="),
    "lt": _comparison("less", "<"),
    "le": _comparison("less_equal", "<="),
    "gt": _comparison("greater", ">"),
    "ge": _comparison("greater_equal", ">="),
    "and": _bitwise("bitwise_and", "&", "&&"),
    "or": _bitwise("bitwise_or", "|", "||"),
    "xor": _bitwise("bitwise_xor", "^", "!="),
    "not": ScalarOp(1, _call("invert"), _each(INTEGERS, "($T)~{0}") | {BOOL: "!{0}"}),
    "shl": ScalarOp(2, lambda xp, a, b: _shift(xp, a, b, True), _each(INTEGERS, "shift_left<$T>({0}, {1})"), 3),
    "shr": ScalarOp(2, lambda xp, a, b: _shift(xp, a, b, False), _each(INTEGERS, "shift_right<$T>({0}, {1})"), 3),
}


def result_type(op: str, arg_dtypes: tuple[DType, ...]) -> DType:
    """The type rule of every op but "cast", which takes and gives any type."""
    entry, operands = OPS[op], set(arg_dtypes[op == "where" :])
    fits = len(arg_dtypes) == entry.arity and len(operands) == 1 and (op != "where" or arg_dtypes[0] is BOOL)
    if not fits or arg_dtypes[-1] not in entry.spellings:
        raise CompilerBug(f"{op} does not take ({', '.join(map(str, arg_dtypes))})")
    return BOOL if entry.predicate else arg_dtypes[-1]


@cache
def spell(op: str, arg_dtypes: tuple[DType, ...], dtype: DType, fast: bool) -> str:
    """A C++ expression, as a `str.format` template over arguments that are names or in parentheses."""
    if op == "cast":
        return _spell_cast(arg_dtypes[0], dtype)
    entry, operand = OPS[op], arg_dtypes[-1].compute
    result_type(op, tuple(arg.compute for arg in arg_dtypes))
    return entry.fast[0] if fast and entry.fast and operand is F32 else entry.spellings[operand]


def cost(op: str, dtype: DType, fast: bool) -> int:
    """Roughly how many issue slots one evaluation takes, for a result of `dtype`."""
    if op == "cast":
        return {FP8: 5, F16: 2}.get(dtype, 1)
    entry = OPS[op]
    if dtype.itemsize == 8:
        return entry.cost * (2 if entry.cost == 1 else 4)
    return entry.fast[1] if fast and entry.fast else entry.cost


def _spell_cast(source: DType, target: DType) -> str:
    if target in (source, source.compute):
        return "{0}"
    if target is BOOL:
        return "{0} != 0"
    if target in INTEGERS and source.is_float:
        return f"saturate_to<{target}>({{0}})"
    if target is target.compute:
        return f"({target}){{0}}"
    # An integer that f32 cannot hold is beyond the range of f16 and fp8, so only bf16 could round it twice.
    if source is F64 or (target is BF16 and source in (I32, I64)):
        value = "odd_f32(odd_f64({0}))" if source is I64 else "odd_f32({0})"
    else:
        value = "{0}" if source.is_float else "(f32){0}"
    if target is BF16:
        return f"__uint_as_float(pack_bf16(0.0f, {value}))"
    return f"unpack_{target}(pack_{target}({value}, 0.0f))"


def cast_reference(xp: Any, x: Any, dtype: DType) -> Any:
    """The reference of "cast". Values of f16, bf16 and fp8 come and go in arrays of a wider float."""
    if dtype is BOOL:
        return x != 0
    if dtype in INTEGERS and x.dtype.kind == "f":
        (low, high), x = INTEGER_RANGE[dtype], x.astype("float64")
        above = x >= float(high)
        inside = xp.where(above | (x != x), 0.0, xp.maximum(x, float(low))).astype(dtype.numpy_name)
        return xp.where(above, xp.full_like(inside, high), inside)
    if dtype is dtype.compute:
        return x.astype(dtype.numpy_name)
    if x.dtype == "int64":
        sticky = (x | ((x & 0x7FF) + 0x7FF)) & ~0x7FF
        x = xp.where((x >= 2**53) | (x <= -(2**53)), sticky, x)
    (bits, least, largest), x = FLOAT_FORMAT[dtype], x.astype("float64")
    exponent = xp.clip(xp.frexp(x)[1], least + 1, 129) - bits
    rounded = xp.ldexp(xp.rint(xp.ldexp(x, -exponent)), exponent)
    beyond = xp.copysign(largest if dtype is FP8 else float("inf"), x)
    return xp.where(xp.abs(rounded) > largest, beyond, rounded).astype("float32")
