"""What a bitcast or a small float format may give.

Bounds know neither a NaN's bits nor a zero's sign, so those leave the result open.
"""

from __future__ import annotations

import numpy as np

from warptune_compiler.core.dtypes import E2M1, DType

from .bounds import INF, NAN, NOTHING, Bounds, anything, choose, least_normal, round_to_format, rounded, spanning
from .integer_rules import wrap
from .machine import I64_MAX, Math, Value


def bitcast(xp: Math, x: Bounds, source: DType, target: DType) -> Bounds:
    signed = DType(f"i{8 * source.itemsize}")
    bits = _float_bits(xp, x, source, signed) if source.is_float else _wrapped(xp, x, signed)
    return _as_float(xp, bits, target) if target.is_float else _wrapped(xp, bits, target)


def _wrapped(xp: Math, x: Bounds, dtype: DType) -> Bounds:
    """Between integers of one width, which keeps the order unless the range spans the point where they wrap."""
    ends = [wrap(end, dtype) for end in x.ends]
    return (
        Bounds(ends[0], ends[0]) if len(ends) == 1 else choose(xp, ends[0] <= ends[1], Bounds(*ends), anything(dtype))
    )


def fields_of(xp: Math, size: Value, digits: int, least_exponent: int) -> Value:
    """The exponent and mantissa fields of a finite, non-negative number that the format holds."""
    normal = (xp.bits(size) - ((1022 + least_exponent) << 52)) >> (53 - digits)
    small = size < 2.0**least_exponent
    return xp.where(small, xp.to_int(xp.where(small, size, 0.0) * 2.0 ** (digits - 1 - least_exponent)), normal)


def _fields(xp: Math, size: Value, dtype: DType) -> Value:
    if dtype is DType.F64:
        return xp.bits(size) & I64_MAX
    digits, least, largest, _ = dtype.format
    return fields_of(xp, xp.fmin(size, largest), digits, least) + xp.to_int(size == INF)


def _float_bits(xp: Math, x: Bounds, dtype: DType, signed: DType) -> Bounds:
    """As a signed integer, in which -0.0 is the least."""
    if dtype.format.is_scale:
        fields = spanning(
            xp, [(xp.bits(end) >> 52) - (1023 + dtype.format.least_exponent) for end in rounded(xp, x, dtype).ends]
        )
        return _wrapped(xp, Bounds(xp.where(x.only_nan, 255, fields.lo), xp.where(x.nan, 255, fields.hi)), signed)
    x, sign = rounded(xp, x, dtype), np.int64(signed.limits[0])  # a product's bounds include it unrounded
    ends = spanning(xp, [_fields(xp, xp.abs(end), dtype) + xp.where(end < 0, sign, 0) for end in x.ends])
    return choose(
        xp,
        x.nan,
        anything(signed),
        Bounds(xp.where(x.holds(0), sign, ends.lo), xp.fmax(ends.hi, xp.where(x.holds(0), 0, sign))),
    )


def _number(xp: Math, bits: Value, dtype: DType) -> Value:
    if dtype is DType.F64:
        return xp.from_bits(bits)
    digits, least, largest, _ = dtype.format
    if dtype.format.is_scale:
        return xp.where(bits == -1, NAN, xp.from_bits(((bits & 255) + (1023 + least)) << 52))
    fields = bits & (2 ** (8 * dtype.itemsize - 1) - 1)
    normal = xp.from_bits((fields << (53 - digits)) + ((1022 + least) << 52))
    size = xp.where(
        fields >> (digits - 1) == 0, xp.to_float(fields) * (least_normal(dtype) * 2.0 ** (1 - digits)), normal
    )
    is_infinite = size == 2.0 ** np.ceil(np.log2(largest))  # a format with no infinity has no such field
    size = xp.where(size > largest, xp.where(is_infinite, INF, NAN), size)
    return xp.where(bits < 0, -size, size)


def _as_float(xp: Math, bits: Bounds, dtype: DType) -> Bounds:
    """Among bits of one sign the magnitude rises with them, and NaN comes last."""
    ends = [_number(xp, end, dtype) for end in bits.ends]
    result = spanning(xp, ends, ends[-1] != ends[-1])
    if len(ends) == 1:
        return result
    return choose(xp, bits.single | ((bits.lo < 0) == (bits.hi < 0)) & ~result.nan, result, anything(dtype))


def cast_to_small_float(xp: Math, x: Bounds, dtype: DType) -> Bounds:
    """To e5m2, which saturates even at infinity, or to e8m0, which gives NaN for what it cannot hold."""
    if not dtype.format.is_scale:
        return spanning(xp, [round_to_format(xp, end, dtype.format) for end in x.ends], x.nan)
    near, beyond = rounded(xp, x, dtype), 1.5 * dtype.format.largest
    result = Bounds(near.lo, near.hi, x.nan | (x.lo <= 0) | (x.hi >= beyond))
    return choose(xp, (x.hi <= 0) | (x.lo >= beyond), NOTHING, result)


def pack_fp4(xp: Math, even: Bounds, odd: Bounds) -> Bounds:
    low, high = _nibble(xp, even), _nibble(xp, odd)
    return Bounds(low.lo + 16 * high.lo, low.hi + 16 * high.hi)


def _nibble(xp: Math, x: Bounds) -> Bounds:
    """NaN gives one of the two zeros."""
    sizes = [round_to_format(xp, xp.where(end != end, 0.0, xp.abs(end)), E2M1) for end in x.ends]
    codes = [fields_of(xp, size, *E2M1[:2]) + xp.where(end < 0, 8, 0) for size, end in zip(sizes, x.ends, strict=True)]
    ends, zero = spanning(xp, codes), x.holds(0) | x.nan
    return Bounds(xp.where(zero, 0, ends.lo), xp.where(zero, xp.fmax(ends.hi, 8), ends.hi))
