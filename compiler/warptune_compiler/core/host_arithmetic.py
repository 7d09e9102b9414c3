"""Arithmetic on scalars and sizes alone, which the host does before a launch.

Values are numbered: the op's scalars, then one for each step. A float step computes in f64 and rounds to its type.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .casts import convert
from .dtypes import BOOL, F32, F64, DType
from .folding import FoldRule, Number
from .index import Index
from .scalar import SCALAR_FUNCTIONS

ODD = "odd"  # f64 to f32, rounded to odd, so that the kernel's cast to a narrower float is the only rounding


@dataclass(frozen=True, eq=False)
class HostStep:
    op: str  # a scalar function, "cast", ODD, or "given"
    dtype: DType
    args: tuple[int, ...] = ()
    given: Number | Index = 0  # a constant, or a function of the sizes


@dataclass(frozen=True, eq=False)
class HostProgram:
    scalars: tuple[DType, ...] = ()
    steps: tuple[HostStep, ...] = ()

    def dtype(self, number: int) -> DType:
        return self.scalars[number] if number < len(self.scalars) else self.steps[number - len(self.scalars)].dtype

    def bind(self, sizes: Mapping[str, int]) -> Callable[[Sequence[Number]], list[Any]]:
        """A function from the scalars to every value."""
        given = [s.given.evaluate(sizes) if isinstance(s.given, Index) else s.given for s in self.steps]
        computed = [
            (number, self._rule(step), _rounding(step), step.args)
            for number, step in enumerate(self.steps, len(self.scalars))
            if step.args
        ]

        def evaluate(scalars: Sequence[Number]) -> list[Any]:
            values = [*scalars, *given]
            for number, rule, rounding, args in computed:
                if len(args) == 1:  # unpacking a list would double the time of a step
                    value = rule(values[args[0]])
                elif len(args) == 2:
                    value = rule(values[args[0]], values[args[1]])
                else:
                    value = rule(*[values[arg] for arg in args])
                values[number] = rounding(value) if rounding else value
            return values

        return evaluate

    def _rule(self, step: HostStep) -> FoldRule:
        if step.op == ODD:
            return _odd_f32
        if step.op == "cast":
            if step.dtype is F64:
                return float
            narrows = (self.dtype(step.args[0]), step.dtype) == (F64, F32)
            return _to_f32 if narrows else partial(convert, dtype=step.dtype)
        rule = (_WRAPPING.get(step.op) if step.dtype.is_integer else None) or SCALAR_FUNCTIONS[step.op].fold
        assert rule is not None
        return rule


def is_host_function(op: str, dtype: DType) -> bool:
    return op == "cast" or (op in SCALAR_FUNCTIONS and SCALAR_FUNCTIONS[op].folds_in(dtype))


def _rounding(step: HostStep) -> FoldRule | None:
    if step.op in ("cast", ODD) or step.dtype in (F64, BOOL):
        return None
    return _to_f32 if step.dtype is F32 else partial(convert, dtype=step.dtype)


def _to_f32(x: float) -> float:
    return ctypes.c_float(x).value


def _odd_f32(x: float) -> float:
    nearest = _to_f32(x)
    if nearest == x or x != x:
        return nearest
    (bits,) = struct.unpack("I", struct.pack("f", nearest))
    return struct.unpack("f", struct.pack("I", (bits - (abs(nearest) > abs(x))) | 1))[0]


def _integer_power(base: int, exponent: int) -> int:
    return pow(base, abs(exponent), 2**64) if exponent >= 0 or abs(base) == 1 else 0


# The table's rules are exact, which for these would take without bound.
_WRAPPING: dict[str, FoldRule] = {"pow": _integer_power, "shl": lambda a, count: a << count if 0 <= count < 64 else 0}
