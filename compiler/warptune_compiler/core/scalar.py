"""The table of scalar functions.

The parser's allow-list and typing, constant folding, the generated CUDA, the cost model, the emulator's declarations,
gradients, the gate's error bounds and the docs' tables all follow from it.
The gate has its own rule for each row.

A function's operands share one type, which is never a narrow float. The exception is the condition of `where`.
Casts and bitcasts are in casts.py. The helpers that the CUDA calls are in cuda/math.cuh and cuda/primitives.cuh.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from . import folding
from .casts import cast_cost, spell_bitcast, spell_cast
from .dtypes import BOOL, F32, F64, I64, INTEGERS, DType
from .dtypes import COMPUTED_FLOATS as FLOATS
from .errors import CompilerBug

NUMBERS = INTEGERS + FLOATS


@dataclass(frozen=True)
class ErrorBound:
    """The most that a float result may be off. The bounds of CUDA's functions are from its programming guide."""

    ulps: float = 0  # 0 is correctly rounded
    slope: float = 0  # more ulps for each unit of the argument's magnitude
    absolute: float = 0
    flushes: bool = False  # a subnormal result may be 0
    below_zero: float = 0  # more ulps of 1, for a negative argument


@dataclass(frozen=True)
class Approximation:
    """What f32 uses under `math: fast`."""

    cuda: str
    cost: int
    error: ErrorBound


@dataclass(frozen=True)
class ScalarFunction:
    name: str  # in terms, and so in op keys: never rename one
    arity: int
    cuda: Mapping[DType, str]  # for each operand type that it takes. A function of floats alone makes integers f32
    fold: folding.FoldRule | None  # on Python's numbers. Without one, a constant is computed in the kernel
    cost: int = 1  # machine instructions in f32 or i32. Rough, and not measured
    error: ErrorBound = ErrorBound()
    fast: Approximation | None = None
    fast_f64: str = ""  # the helper of fast_f64.cuh that f64 uses under `math: fast`, within the same bound
    libm: str = ""  # the function of C's math library that it is, if any
    # In the spec language: each operand's gradient, with `;` between them, from the result `y` and its gradient `g`.
    # One operand is `x`, and several are `a`, `b`, `c`. Kinks follow PyTorch. With none, `grad` refuses the function.
    derivative: str = ""

    numpy: str = ""  # its name in NumPy or scipy.special, and in PyTorch, if that is not `name`
    torch: str = ""
    also: str = ""  # other names that a spec may use
    operator: str = ""
    called: bool = True  # a spec may call it by those names

    predicate: bool = False  # gives a bool
    gives: DType | None = None  # the result's type, if it is neither a bool nor the operands'
    on_integers: str = ""  # the function that it means for integers and bools, if another
    on_bools: str = ""  # the function that it means for bools, if another
    keeps_integers: bool = False  # gives an integer or a bool back as it is
    wraps: bool = False  # gives the same if an integer operand is first wrapped to the result's type
    selects: bool = False  # gives an operand, its negation or a small integer, so rounding again changes nothing
    portable: bool = True  # `fold` gives the same bits on every host, so its result may enter an op key
    of_type: bool = False  # its meaning depends on the float type, so a narrower result is not the f64 one rounded

    def folds_in(self, dtype: DType) -> bool:
        return self.fold is not None and (dtype is F64 or not self.of_type)

    @property
    def names(self) -> tuple[str, ...]:
        """Those by which a spec may call it."""
        names = f"{self.name} {self.numpy} {self.torch} {self.also}".split()
        return tuple(dict.fromkeys(names)) if self.called else ()

    def bound(self, dtype: DType, fast: bool) -> ErrorBound:
        return self.fast.error if fast and self.fast and dtype is F32 else self.error


def _each(dtypes: tuple[DType, ...], template: str) -> dict[DType, str]:
    """`$T` stands for the type, and `$f` for the suffix of C's f32 functions."""
    return {dtype: template.replace("$T", dtype.value).replace("$f", "f" if dtype is F32 else "") for dtype in dtypes}


def _wrapping(template: str) -> dict[DType, str]:
    """Integer arithmetic is done unsigned, since signed overflow is undefined in C++."""
    unsigned = {dtype: "(u64)" if dtype is I64 else "(u32)" for dtype in INTEGERS}
    return {dtype: f"({dtype})({template.replace('{', cast + '{')})" for dtype, cast in unsigned.items()}


def _libm(
    name: str, cost: int, ulps: float, *, c: str = "", arity: int = 1, poles: Any = None, **more: Any
) -> ScalarFunction:
    """A function of C's math library. `name` is NumPy's. `c` is C's, if it differs, and is then PyTorch's too."""
    c = c or name
    cuda = _each(FLOATS, f"{c}$f({', '.join(f'{{{k}}}' for k in range(arity))})")
    fold = folding.without_errors(getattr(math, c), poles) if hasattr(math, c) else None
    fields: dict[str, Any] = {"cuda": cuda, "fold": fold, "error": ErrorBound(ulps), "torch": c, "portable": ulps == 0}
    return ScalarFunction(name, arity, cost=cost, libm=c, **fields | more)


def _angular(name: str) -> dict[DType, str]:
    """CUDA's own f32 function would bring f64 instructions with it."""
    return {F32: f"{name}_f32({{0}})", F64: f"{name}({{0}})"}


def _rounding(name: str, function: Any, **more: Any) -> ScalarFunction:
    return _libm(name, 1, 0, fold=folding.to_whole(function), keeps_integers=True, derivative="0", **more)


def _arithmetic(name: str, sign: str, **more: Any) -> ScalarFunction:
    cuda = _each(FLOATS, f"{{0}} {sign} {{1}}") | _wrapping(f"{{0}} {sign} {{1}}")
    return ScalarFunction(name, 2, cuda, getattr(operator, name), operator=sign, wraps=True, **more)


def _helper(name: str, sign: str, dtypes: Any, helper: str, fold: Any, cost: int, **more: Any) -> ScalarFunction:
    """An operator that a template of math.cuh computes."""
    return ScalarFunction(name, 2, _each(dtypes, f"{helper}<$T>({{0}}, {{1}})"), fold, cost, operator=sign, **more)


def _shift(name: str, sign: str, side: str) -> ScalarFunction:
    fold, spelling = getattr(folding, f"shift_{side}"), f"{side}_shift"
    return _helper(
        name, sign, INTEGERS, f"shift_{side}", fold, 3, numpy=spelling, torch=f"bitwise_{spelling}", called=False
    )


def _comparison(name: str, sign: str, numpy: str) -> ScalarFunction:
    cuda = _each((BOOL, *NUMBERS), f"{{0}} {sign} {{1}}")
    return ScalarFunction(
        name, 2, cuda, getattr(operator, name), numpy=numpy, operator=sign, called=False, predicate=True
    )


def _bitwise(name: str, sign: str, logical: str) -> ScalarFunction:
    cuda = _each(INTEGERS, f"($T)({{0}} {sign} {{1}})") | {BOOL: f"{{0}} {logical} {{1}}"}
    fold, spelling = getattr(operator, f"__{name}__"), f"bitwise_{name}"
    return ScalarFunction(name, 2, cuda, fold, numpy=spelling, torch=spelling, operator=sign, called=False, wraps=True)


def _extreme(name: str, function: Any, sign: str, logical: str) -> ScalarFunction:
    cuda = {F32: f"{name[:3]}_nan({{0}}, {{1}})", F64: f"{name}_f64({{0}}, {{1}})", BOOL: f"{{0}} {logical} {{1}}"}
    cuda |= _each(INTEGERS, f"{{0}} {sign} {{1}} ? {{0}} : {{1}}")
    shares = (f"where({loses}, 0, where(a == b, g * 0.5, g))" for loses in (f"b {sign} a", f"a {sign} b"))
    return ScalarFunction(name, 2, cuda, folding.extreme(function), selects=True, derivative="; ".join(shares))


def _test(name: str, template: str) -> ScalarFunction:
    return ScalarFunction(name, 1, _each(FLOATS, template), getattr(math, name), predicate=True)


_LOG2_E, _LN_2, _INFINITY = "1.44269502f", "0.693147182f", "__uint_as_float(0x7f800000u)"
_FAST_EXP = Approximation(f"exp2_approx({{0}} * {_LOG2_E})", 2, ErrorBound(2, slope=1.5, flushes=True))
_FAST_LOG = ErrorBound(3, absolute=2**-21)
_FMOD = _each(FLOATS, "fmod$f({0}, {1})") | _each(INTEGERS, "integer_fmod<$T>({0}, {1})")

_ROWS = (
    # C's math library: name, cost, error in ulps.
    _libm("exp", 8, 2, fast=_FAST_EXP, fast_f64="exp_f64", derivative="g * y"),
    _libm(
        "exp2",
        4,
        2,
        fast=Approximation("exp2_approx({0})", 1, ErrorBound(2, flushes=True)),
        derivative="g * y * 0.6931471805599453",
    ),
    _libm("expm1", 22, 2, derivative="g * exp(x)"),
    _libm(
        "log",
        22,
        1,
        fast_f64="log_f64",
        poles={0: -math.inf},
        fast=Approximation(f"log2_approx({{0}}) * {_LN_2}", 5, _FAST_LOG),
        derivative="g / x",
    ),
    _libm(
        "log2",
        25,
        1,
        poles={0: -math.inf},
        fast=Approximation("log2_approx({0})", 4, _FAST_LOG),
        derivative="g / x * 1.4426950408889634",
    ),
    _libm("log1p", 28, 2, poles={-1: -math.inf}, derivative="g / (1 + x)"),
    _libm("sqrt", 9, 0, fast=Approximation("sqrt_approx({0})", 4, ErrorBound(2)), derivative="g * 0.5 / y"),
    _libm("sin", 25, 2, cuda=_angular("sin"), derivative="g * cos(x)"),
    _libm("cos", 25, 2, cuda=_angular("cos"), derivative="-(g * sin(x))"),
    _libm(
        "arctan2",
        45,
        3,
        c="atan2",
        arity=2,
        derivative="; ".join(f"where(a * a + b * b == 0, 0, g * {top} / (a * a + b * b))" for top in ("b", "-a")),
    ),
    _libm("sinh", 25, 3, derivative="g * cosh(x)"),
    _libm("cosh", 16, 2, derivative="g * sinh(x)"),
    _libm(
        "tanh",
        16,
        2,
        fast=Approximation("tanh_approx({0})", 1, ErrorBound(2**12.1, flushes=True)),
        derivative="g * (1 - y * y)",
    ),
    _libm("erf", 22, 2, fast_f64="erf_f64", derivative="g * exp(-x * x) * 1.1283791670955126"),
    _libm("tan", 35, 4, cuda=_angular("tan"), derivative="g * (1 + y * y)"),
    _libm("arcsin", 25, 2, c="asin", derivative="g * rsqrt((1 - x) * (1 + x))"),
    _libm("arccos", 28, 2, c="acos", derivative="-(g * rsqrt((1 - x) * (1 + x)))"),
    _libm("arctan", 22, 2, c="atan", derivative="g / (1 + x * x)"),
    _libm("arcsinh", 45, 3, c="asinh", derivative="g / hypot(x, 1)"),
    _libm("arccosh", 45, 4, c="acosh", derivative="g * rsqrt(x - 1) * rsqrt(x + 1)"),
    _libm("arctanh", 35, 3, c="atanh", poles={1: math.inf, -1: -math.inf}, derivative="g / ((1 - x) * (1 + x))"),
    _libm("log10", 23, 2, poles={0: -math.inf}, derivative="g / x * 0.4342944819032518"),
    _libm("cbrt", 14, 1, derivative="g / (3 * y * y)"),
    _libm("erfc", 45, 5, derivative="g * exp(-x * x) * -1.1283791670955126"),
    _libm("erfinv", 25, 5, fold=folding.erfinv, derivative="g * exp(y * y) * 0.886226925452758"),
    _libm("hypot", 25, 3, arity=2, derivative="g * (a / y); g * (b / y)"),
    # The guide says only that the error is larger from -23 to -2.26, where it has zeros. This figure is chosen.
    _libm("lgamma", 90, 6, error=ErrorBound(6, below_zero=128), fold=folding.lgamma, numpy="gammaln"),
    _libm("copysign", 1, 0, arity=2, selects=True, derivative="g * sign(a) * sign(y); 0"),
    _libm("nextafter", 12, 0, arity=2, of_type=True, derivative="where(a == b, 0, g); 0"),
    _libm(
        "fmax",
        1,
        0,
        arity=2,
        fold=folding.skipping_nan(max),
        on_integers="maximum",
        selects=True,
        derivative="where((a >= b) | isnan(b), g, 0); where((a >= b) | isnan(b), 0, g)",
    ),
    _libm(
        "fmin",
        1,
        0,
        arity=2,
        fold=folding.skipping_nan(min),
        on_integers="minimum",
        selects=True,
        derivative="where((a <= b) | isnan(b), g, 0); where((a <= b) | isnan(b), 0, g)",
    ),
    _libm(
        "fmod", 25, 0, arity=2, fold=folding.truncated_remainder, cuda=_FMOD, derivative="g; -(g * rint((a - y) / b))"
    ),
    _libm(
        "ldexp",
        15,
        0,
        arity=2,
        fold=folding.ldexp,
        cuda=_each(FLOATS, "ldexp$f({0}, saturate_to<i32>({1}))"),
        derivative="g * exp2(b); 0",
    ),
    _rounding("trunc", math.trunc, also="fix"),
    _rounding("floor", math.floor),
    _rounding("ceil", math.ceil),
    _rounding("rint", round, torch="round"),
    # Other functions.
    ScalarFunction(
        "rsqrt",
        1,
        {F32: "1.0f / sqrtf({0})", F64: "rsqrt({0})"},
        folding.rsqrt,
        18,
        ErrorBound(2),
        fast=Approximation("rsqrtf({0})", 4, ErrorBound(2)),
        derivative="g * y * y * y * -0.5",
    ),
    ScalarFunction(
        "sigmoid",
        1,
        {F32: "1.0f / (1.0f + expf(-{0}))", F64: "1.0 / (1.0 + exp(-{0}))"},
        folding.sigmoid,
        18,
        error=ErrorBound(4, flushes=True),
        fast=Approximation(
            f"divide_approx(1.0f, 1.0f + exp2_approx({{0}} * -{_LOG2_E}))", 8, ErrorBound(5, slope=1.5, flushes=True)
        ),
        numpy="expit",
        portable=False,
        derivative="g * y * (1 - y)",
    ),
    ScalarFunction(
        "abs",
        1,
        _each(FLOATS, "fabs$f({0})") | _each(INTEGERS, "integer_abs<$T>({0})"),
        abs,
        also="absolute fabs",
        selects=True,
        derivative="g * sign(x)",
    ),
    ScalarFunction("sign", 1, _each(NUMBERS, "sign_of<$T>({0})"), folding.sign, 3, selects=True, derivative="0"),
    _test("isnan", "{0} != {0}"),
    _test("isinf", f"fabs$f({{0}}) == {_INFINITY}"),
    _test("isfinite", f"fabs$f({{0}}) < {_INFINITY}"),
    ScalarFunction(
        "signbit",
        1,
        {F32: "(i32)__float_as_uint({0}) < 0", F64: "__double_as_longlong({0}) < 0"},
        lambda x: math.copysign(1, x) < 0,
        predicate=True,
    ),
    ScalarFunction(
        "pack_fp4",
        2,
        {F32: "(u8)pack_fp4({0}, {1})", F64: "(u8)pack_fp4(odd_f32({0}), odd_f32({1}))"},
        None,
        24,
        gives=DType.U8,
        called=False,
    ),
    _extreme("maximum", max, ">", "||"),
    _extreme("minimum", min, "<", "&&"),
    ScalarFunction(
        "where",
        3,
        _each((BOOL, *NUMBERS), "{0} ? {1} : {2}"),
        lambda condition, a, b: a if condition else b,
        wraps=True,
        selects=True,
        derivative="0; where(a, g, 0); where(a, 0, g)",
    ),
    ScalarFunction(
        "fma", 3, _each(FLOATS, "fma$f({0}, {1}, {2})"), None, libm="fma", called=False, derivative="g * b; g * a; g"
    ),
    # The 32 random bits of a seed and a counter, for `uniform`. Its cost is that of one call shared by four elements.
    ScalarFunction("philox", 2, {I64: "philox_word({0}, {1})"}, None, 4, called=False),
    # Operators.
    _arithmetic("add", "+", on_bools="or", derivative="g; g"),
    _arithmetic("sub", "-", numpy="subtract", derivative="g; -g"),
    _arithmetic("mul", "*", numpy="multiply", on_bools="and", derivative="g * b; g * a"),
    ScalarFunction(
        "div",
        2,
        _each(FLOATS, "{0} / {1}"),
        folding.divide,
        10,
        fast=Approximation("divide_approx({0}, {1})", 5, ErrorBound(2)),
        numpy="divide",
        also="true_divide",
        operator="/",
        derivative="g / b; -(g * y / b)",
    ),
    _helper(
        "floordiv",
        "//",
        NUMBERS,
        "floored_quotient",
        folding.floor_divide,
        35,
        numpy="floor_divide",
        torch="floor_divide",
        called=False,
        derivative="0; 0",
    ),
    _helper(
        "mod",
        "%",
        NUMBERS,
        "floored_remainder",
        folding.remainder,
        30,
        torch="remainder",
        derivative="g; -(g * (a // b))",
    ),
    ScalarFunction(
        "pow",
        2,
        _each(FLOATS, "pow$f({0}, {1})") | _each(INTEGERS, "integer_power<$T>({0}, {1})"),
        folding.power,
        60,
        ErrorBound(4),
        libm="pow",
        numpy="power",
        operator="**",
        portable=False,
        derivative="where(b == 0, 0, g * b * a ** (b - 1)); where((a == 0) & (b >= 0), 0, g * y * log(a))",
    ),
    ScalarFunction(
        "neg",
        1,
        _each(FLOATS, "-{0}") | _wrapping("0 - {0}"),
        operator.neg,
        numpy="negative",
        operator="-",
        selects=True,
        derivative="-g",
    ),
    _comparison("eq", "==", "equal"),
    _comparison("ne", "!=", "not_equal"),
    _comparison("lt", "<", "less"),
    _comparison("le", "<=", "less_equal"),
    _comparison("gt", ">", "greater"),
    _comparison("ge", ">=", "greater_equal"),
    _bitwise("and", "&", "&&"),
    _bitwise("or", "|", "||"),
    _bitwise("xor", "^", "!="),
    ScalarFunction(
        "not",
        1,
        _each(INTEGERS, "($T)~{0}") | {BOOL: "!{0}"},
        folding.invert,
        numpy="bitwise_not",
        torch="bitwise_not",
        operator="~",
        called=False,
    ),
    _shift("shl", "<<", "left"),
    _shift("shr", ">>", "right"),
)

SCALAR_FUNCTIONS = {row.name: row for row in _ROWS}
FAST_F64 = {row.name: row.fast_f64 for row in _ROWS if row.fast_f64}


def result_type(name: str, operands: tuple[DType, ...]) -> DType:
    """The type rule of every function but "cast" and "bitcast", which take and give any type."""
    row = SCALAR_FUNCTIONS[name]
    dtype = operands[-1]
    if dtype not in row.cuda or operands != ((BOOL, dtype, dtype) if name == "where" else (dtype,) * row.arity):
        raise CompilerBug(f"{name} does not take ({', '.join(map(str, operands))})")
    return BOOL if row.predicate else row.gives or dtype


@cache
def spell(name: str, operands: tuple[DType, ...], dtype: DType, fast: bool) -> str:
    """A C++ expression, as a `str.format` template over arguments that are names or in parentheses."""
    if name == "cast":
        return spell_cast(operands[0], dtype)
    if name == "bitcast":
        return spell_bitcast(operands[0], dtype)
    row, operand = SCALAR_FUNCTIONS[name], operands[-1].compute
    result_type(name, tuple(each.compute for each in operands))
    return row.fast.cuda if fast and row.fast and operand is F32 else row.cuda[operand]


def cost(name: str, dtype: DType, fast: bool) -> int:
    """Roughly how many issue slots one evaluation takes, for a result of `dtype`. Not measured."""
    if name in ("cast", "bitcast"):
        return cast_cost(dtype)
    row = SCALAR_FUNCTIONS[name]
    if dtype.itemsize == 8:
        return row.cost * (2 if row.cost == 1 else 4)
    return row.fast.cost if fast and row.fast else row.cost


def libm_declarations() -> str:
    """The table's functions of C's math library, for a host compiler. <math.h> takes longer to read than a kernel."""
    lines = [
        f"{kind} {row.libm}{suffix}({', '.join([kind, 'int'] if row.libm == 'ldexp' else [kind] * row.arity)});"
        for row in _ROWS
        if row.libm not in ("", "erfinv")
        for kind, suffix in (("float", "f"), ("double", ""))
    ]
    return "\n".join(['extern "C" {', *lines, "}", erfinv_definition()])


def erfinv_definition() -> str:
    """For a host compiler, whose math library lacks it."""
    return Path(__file__).with_name("erfinv.h").read_text(encoding="utf-8")
