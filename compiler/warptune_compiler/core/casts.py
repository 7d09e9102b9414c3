"""Casts between any two dtypes: of a constant, and in CUDA."""

from __future__ import annotations

import math

from .dtypes import BOOL, F32, F64, DType
from .errors import CompilerBug
from .folding import Number


def convert(value: Number, dtype: DType) -> Number:
    """The value that a cast to `dtype` gives."""
    if dtype is BOOL:
        return value != 0
    if dtype.is_integer:
        low, high = dtype.limits
        if isinstance(value, float):
            return 0 if math.isnan(value) else int(min(max(value, low), high))
        return (value - low) % (high - low + 1) + low
    digits, least, largest, saturates = dtype.format
    if dtype.format.is_scale:
        if not 0 < value < 1.5 * largest:
            return math.nan
        value = max(value, 2.0**least)
    if math.isnan(value):
        return math.nan
    size = abs(float(_round_integer(value, digits) if isinstance(value, int) else value))
    if size <= 2 * largest and dtype is not F64:
        exponent = max(math.frexp(size)[1], least + 1) - digits
        size = math.ldexp(round(math.ldexp(size, -exponent)), exponent)
    if size > largest:
        size = largest if saturates else math.inf
    return math.copysign(size, value)


def _round_integer(value: int, digits: int) -> int:
    """Round to so many significant bits here, since going through f64 would round twice."""
    unit = 1 << max(value.bit_length() - digits, 0)
    whole, rest = divmod(value, unit)
    return (whole + (2 * rest + whole % 2 > unit)) * unit


def spell_cast(source: DType, target: DType) -> str:
    """A C++ expression of `{0}`. A narrow float `T` needs the helpers `pack_T` and `unpack_T`, or `round_to_T`."""
    if target is source.compute or (target is source and target.row.store_casts):
        return "{0}"
    if target is BOOL:
        return "{0} != 0"
    if target.is_integer and source.is_float:
        return f"saturate_to<{target}>({{0}})"
    if target is target.compute:
        return f"({target}){{0}}"
    # Going through f32 would round twice, unless f32 holds every value that is within the target's range.
    if source is F64 or (source.is_integer and min(source.limits[1], target.limits[1]) > 2**24):
        value = "odd_f32({0})" if source is F64 else "odd_whole({0})"
    else:
        value = "{0}" if source.is_float else "(f32){0}"
    if not target.row.store_casts:
        return f"round_to_{target}({value})"
    if target is DType.BF16:
        return f"__uint_as_float(pack_bf16(0.0f, {value}))"
    return f"unpack_{target}(pack_{target}({value}, 0.0f))"


def spell_bitcast(source: DType, target: DType) -> str:
    """The same, between types of one width. A narrow float `T` needs the helpers `T_to_bits` and `T_from_bits`."""
    if source.itemsize != target.itemsize:
        source = source.compute  # lowering leaves out the cast that widens a narrow float
    if source.itemsize != target.itemsize:
        raise CompilerBug(f"cannot bitcast {source} to {target}")
    to_bits = {F32: "__float_as_uint", F64: "__double_as_longlong"}.get(source, f"{source}_to_bits")
    bits = f"{to_bits}({{0}})" if source.is_float else "{0}"
    if not target.is_float:
        return f"({target}){bits}"
    from_bits = {F32: "__uint_as_float", F64: "__longlong_as_double"}.get(target, f"{target}_from_bits")
    return f"{from_bits}({bits})"


def cast_cost(target: DType) -> int:
    """Machine instructions, roughly. Not measured."""
    if target.row.storage_only:
        return 5
    return 2 if target is DType.F16 else 1
