"""The bounds of any `Map`: casts, comparisons and `where` are here, and the rest go by the operands' type."""

from __future__ import annotations

from warptune_compiler.core.dtypes import DType

from .bit_rules import bitcast, cast_to_small_float, pack_fp4
from .bounds import Bounds, anything, choose, rounded, spanning, truth, union
from .integer_rules import apply_integer, wrap
from .machine import Math, Value
from .special_rules import SpecialRules


def apply_map(xp: Math, op: str, source: DType, target: DType, fast: bool, *args: Bounds) -> Bounds:
    """`source` is the type of the last operand."""
    if op == "cast":
        return cast(xp, args[0], source, target)
    if op == "bitcast":
        return bitcast(xp, args[0], source, target)
    if op == "pack_fp4":
        return pack_fp4(xp, *args)
    if op == "where":
        condition, a, b = args
        taken = choose(xp, condition.lo != 0, a, b)
        return taken if condition.lo is condition.hi else union(xp, taken, choose(xp, condition.hi != 0, a, b))
    if op in ("eq", "ne", "lt", "le", "gt", "ge"):
        result = _compare(xp, op, *args)
        certain = not source.is_float and all(arg.lo is arg.hi for arg in args)
        return Bounds(result.lo, result.lo) if certain else result
    if source.is_float:
        return SpecialRules(xp, source, fast).apply(op, *args)
    return apply_integer(xp, op, source, *args)


def _compare(xp: Math, op: str, a: Bounds, b: Bounds) -> Bounds:
    if op in ("gt", "ge"):
        a, b = b, a
    less, equal, greater = a.lo < b.hi, (a.lo <= b.hi) & (b.lo <= a.hi), a.hi > b.lo
    unordered = a.nan | b.nan
    if op in ("lt", "gt"):
        return truth(xp, less, equal | greater | unordered)
    if op in ("le", "ge"):
        return truth(xp, less | equal, greater | unordered)
    different = less | greater | unordered
    return truth(xp, equal, different) if op == "eq" else truth(xp, different, equal)


def cast(xp: Math, x: Bounds, source: DType, target: DType) -> Bounds:
    if target is DType.BOOL:
        return truth(xp, x.nan | (x.lo < 0) | (x.hi > 0), x.holds(0))
    if target.is_float and not target.row.store_casts and target is not source:
        wide = x if source.is_float else spanning(xp, [_integer_as_float(xp, end, target) for end in x.ends])
        return cast_to_small_float(xp, wide, target)
    if source.is_float and target.is_float:
        return x if target in (source, source.compute, DType.F64) else rounded(xp, x, target)
    if target.is_float:
        return rounded(xp, spanning(xp, [_integer_as_float(xp, end, target) for end in x.ends]), target)
    low, high = target.limits
    if source.is_float:
        ends = [_saturate(xp, end, low, high) for end in x.ends]
        return spanning(xp, [*ends, xp.where(x.nan, 0, ends[0])])
    result = spanning(xp, [wrap(end, target) for end in x.ends])
    if x.lo is x.hi:
        return result
    return choose(xp, x.single | (x.hi - 1 == x.lo) | (x.lo >= low) & (x.hi <= high), result, anything(target))


def _integer_as_float(xp: Math, x: Value, target: DType) -> Value:
    """An f64 that rounds to `target` as `x` itself does."""
    if target is DType.F64:
        return xp.to_float(x)
    sticky = xp.where(x & 0x7FF != 0, (x | 0x800) & ~0x7FF, x)
    return xp.to_float(xp.where((x >= 2**53) | (x <= -(2**53)), sticky, x))


def _saturate(xp: Math, x: Value, low: int, high: int) -> Value:
    inside = (x > float(low)) & (x < float(high))
    return xp.where(inside, xp.to_int(xp.where(inside, x, 0.0)), xp.where(x >= 1, high, xp.where(x <= -1, low, 0)))
