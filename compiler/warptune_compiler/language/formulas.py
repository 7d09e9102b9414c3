"""Terms with Python's operators, so that a composite function reads like its formula."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..core.dtypes import DType
from . import reductions
from .build import TermBuilder
from .elementwise import apply, cast, common_type
from .library import float_type
from .terms import Operand, Term


def _operator(op: str, swap: bool = False) -> Callable[[Formula, Any], Formula]:
    return lambda self, other: call(op, other, self) if swap else call(op, self, other)


@dataclass(frozen=True, eq=False)
class Formula:
    build: TermBuilder
    value: Operand
    declared: DType  # the type that the composite rounds its result to

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __pow__ = _operator("div"), _operator("pow")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __and__, __or__, equals = _operator("and"), _operator("or"), _operator("eq")

    def __neg__(self) -> Formula:
        return call("neg", self)

    def __invert__(self) -> Formula:
        return call("not", self)

    def __abs__(self) -> Formula:
        return call("abs", self)

    def times(self, factor: Any) -> Formula:
        """A factor of 1 leaves no term."""
        return self if factor == 1 else self * factor

    def reduce(self, kind: str, axis: reductions.AxisChoice, keepdims: bool = False) -> Formula:
        return self.holding(reductions.reduce(self.build, kind, self.value, axis, keepdims))

    def holding(self, value: Operand) -> Formula:
        return Formula(self.build, value, self.declared)

    @property
    def term(self) -> Term:
        return self.build.tensor(self.value)


def call(op: str, *args: Any) -> Formula:
    """A scalar function of formulas and operands."""
    first = next(arg for arg in args if isinstance(arg, Formula))
    return first.holding(apply(first.build, op, *(arg.value if isinstance(arg, Formula) else arg for arg in args)))


def where(condition: Formula, a: Any, b: Any) -> Formula:
    return call("where", condition, a, b)


def composite(operands: int = 1, integers: bool = False) -> Callable[[Callable[..., Formula]], Callable[..., Operand]]:
    """Makes a function of formulas into one of a builder and operands, which computes in at least f32 and rounds once.

    The first `operands` arguments are promoted together. Integers become f32, unless the function takes `integers`.
    """

    def decorate(function: Callable[..., Formula]) -> Callable[..., Operand]:
        @functools.wraps(function)
        def on_terms(build: TermBuilder, *args: Any, **options: Any) -> Operand:
            values = args[:operands]
            weak = all(not isinstance(value, Term) or value.weak for value in values)
            dtype = common_type(build, values, weak)
            dtype = dtype if integers else float_type(dtype)

            def widened(value: Operand) -> Operand:
                if weak:
                    return value if integers else apply(build, "mul", value, 1.0)
                is_tensor = isinstance(value, Term) and not value.weak
                return cast(build, cast(build, value, dtype) if is_tensor else value, dtype.compute)

            formulas = [Formula(build, widened(value), dtype) for value in values]
            result = function(*formulas, *args[operands:], **options).value
            narrows = dtype is not dtype.compute and build.dtype_of(result).is_float
            return cast(build, result, dtype) if narrows else result

        return on_terms

    return decorate
