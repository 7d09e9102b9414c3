"""What each scalar op may give in an integer type. A range arises only from an uncertain cast, comparison or argmax."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from warptune_compiler.core.dtypes import DType

from .bounds import Bounds, anything, choose, spanning
from .machine import Math, Value

# These have their extremes at the ends of their operands, unless they overflow.
_POLYNOMIALS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
}
_MONOTONIC = ("maximum", "minimum", "sign", "not")


def wrap(x: Value, dtype: DType) -> Value:
    if dtype is DType.I64:
        return x
    low, high = dtype.limits
    return ((x - low) & (high - low)) + low


def _power(xp: Math, base: Value, exponent: Value, dtype: DType) -> Value:
    result, factor = np.int64(1), base
    for bit in range(8 * dtype.itemsize):
        result, factor = xp.where((exponent >> bit) & 1 == 1, result * factor, result), factor * factor
    return xp.where((exponent < 0) & (base != 1) & (base != -1), 0, result)


def _philox(xp: Math, seed: Value, counter: Value) -> Value:
    """Philox4x32-10, with each word in an i64. A product may wrap, which keeps its 64 bits."""
    mask = np.int64(2**32 - 1)
    keys, words = (seed & mask, (seed >> 32) & mask), [(counter >> 2) & mask, (counter >> 34) & (mask >> 2), 0, 0]
    for _ in range(10):
        p, q = words[0] * np.int64(0xD2511F53), words[2] * np.int64(0xCD9E8D57)
        words = [((q >> 32) ^ words[1] ^ keys[0]) & mask, q & mask, ((p >> 32) ^ words[3] ^ keys[1]) & mask, p & mask]
        keys = keys[0] + 0x9E3779B9, keys[1] + 0xBB67AE85
    even, odd = (xp.where(counter & 2 == 0, words[k], words[k + 2]) for k in (0, 1))
    return xp.where(counter & 1 == 0, even, odd)


def _exact(xp: Math, op: str, dtype: DType, *args: Value) -> Value:
    a, b = args[0], args[-1]
    match op:
        case "add" | "sub" | "mul" | "neg":
            return _POLYNOMIALS[op](*args)
        case "floordiv" | "mod":
            divisor = xp.where((b == 0) | (b == -1), 1, b)
            return a % divisor if op == "mod" else xp.where(divisor == b, a // divisor, a * b)
        case "fmod":
            rest = _exact(xp, "mod", dtype, a, b)
            return xp.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)
        case "pow":
            return _power(xp, a, b, dtype)
        case "philox":
            return _philox(xp, a, b)
        case "abs":
            return xp.where(a < 0, -a, a)
        case "sign":
            return xp.fmax(xp.fmin(a, 1), -1)
        case "maximum" | "minimum":
            return xp.fmax(a, b) if op == "maximum" else xp.fmin(a, b)
        case "and" | "or" | "xor":
            return {"and": operator.and_, "or": operator.or_, "xor": operator.xor}[op](a, b)
        case "not":
            return ~a
        case "shl" | "shr":
            inside = (b >= 0) & (b < 8 * dtype.itemsize)
            count = xp.where(inside, b, 63)
            return xp.where(inside, a << count, 0) if op == "shl" else a >> count
    raise NotImplementedError(f"the gate has no rule for {op} on {dtype}")


def apply_integer(xp: Math, op: str, dtype: DType, *args: Bounds) -> Bounds:
    corners = list(itertools.product(*(arg.ends for arg in args)))
    result = spanning(xp, [wrap(_exact(xp, op, dtype, *corner), dtype) for corner in corners])
    if len(corners) == 1 or dtype is DType.BOOL or op in _MONOTONIC:
        return result
    # The corners are all the cases if each operand has at most two values.
    covered = reduce(operator.and_, [(arg.hi == arg.lo) | (arg.hi - 1 == arg.lo) for arg in args])
    if op in _POLYNOMIALS:
        wide = spanning(xp, [_POLYNOMIALS[op](*map(xp.to_float, corner)) for corner in corners])
        low, high = dtype.limits
        covered = covered | (wide.lo >= max(low, -(2.0**62))) & (wide.hi <= min(high, 2.0**62))
    elif op == "floordiv":
        covered = covered | (args[1].lo > 0)
    elif op == "shr":
        covered = covered | (args[1].lo >= 0)
    return choose(xp, covered, result, anything(dtype))
