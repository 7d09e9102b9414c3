"""What the program says, as shared and typed terms. The key is a hash of these, and the graph is made from them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.dtypes import DType
from ..core.folding import Number
from ..graph import Shape, size_symbol
from ..index import ONE, Index, never_negative
from ..op import Requirement
from . import extents
from .extents import resolve
from .faults import Fault, quote, shorten
from .limits import MAX_ELEMENTS, MAX_NODES, MAX_RANK, MAX_SIZE_EXPRESSIONS, check_limit

Needs = list[Requirement]


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """`op(*args)`, further specified by `params`. Shapes hold extents as `extents.py` writes them.

    A weak term is made of numbers, sizes and host scalars alone. Like a Python number, it never widens a tensor.
    """

    op: str
    args: tuple[Term, ...]
    params: tuple[Any, ...]
    dtype: DType
    shape: Shape
    weak: bool
    needs: tuple[Requirement, ...]


def post_order(roots: Iterable[Term]) -> list[Term]:
    """The terms that the roots need, operands first. The key depends on this order."""
    done: dict[Term, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        term, ready = stack.pop()
        if ready:
            done[term] = None
        elif term not in done:
            stack += [(term, True), *((arg, False) for arg in reversed(term.args))]
    return list(done)


class Trace:
    """Makes the terms of one program, and checks them at each listed combination of sizes."""

    def __init__(self, size_names: Sequence[str], combinations: Iterable[Sequence[int]]) -> None:
        self._names = {size_symbol(position).name: name for position, name in enumerate(size_names)}
        self._points = [dict(zip(self._names, values, strict=True)) for values in combinations]
        self._terms: dict[tuple[Any, ...], Term] = {}
        self._shapes: set[Shape] = set()
        self._values: dict[Index, list[int]] = {}
        self._shown: dict[Index, str] = {}
        self.reshapes: dict[tuple[Shape, Shape], tuple[Shape, Needs]] = {}  # by source shape and dimensions
        self.size_results: dict[tuple[Any, ...], Index | int | None] = {}  # by operation and operands
        self._size_expressions = 0

    def term(
        self,
        op: str,
        args: Sequence[Term],
        params: tuple[Any, ...],
        dtype: DType,
        shape: Shape,
        weak: bool = False,
        needs: Sequence[Requirement] = (),
    ) -> Term:
        key = (op, tuple(args), params, dtype, weak)
        term = self._terms.get(key)
        if term is None:
            check_limit(len(self._terms) + 1, MAX_NODES, "the graph has at least {} nodes")
            self.check_shape(shape)
            term = self._terms[key] = Term(op, tuple(args), params, dtype, shape, weak, tuple(needs))
        return term

    def constant(self, value: Number, dtype: DType, weak: bool) -> Term:
        # As text, since Python takes 0.0 for -0.0 and no NaN for another.
        return self.term("constant", (), (value.hex() if isinstance(value, float) else int(value),), dtype, (), weak)

    def lift(self, value: object) -> Term:
        """A tensor, number or size as a term."""
        if isinstance(value, Term):
            return value
        if isinstance(value, Index):
            return self.term("size", (), (value,), DType.I64, (), weak=True)
        dtype = self.dtype_of(value)
        assert isinstance(value, int | float)
        if dtype is DType.I64 and not -(2**63) <= value < 2**63:
            raise Fault(f"{quote(value)} does not fit in i64", "write it as a float")
        return self.constant(value, dtype, weak=True)

    def tensor(self, value: object) -> Term:
        """The same, for a use that makes a number into a tensor."""
        term = self.lift(value)
        return self.term("cast", (term,), (), term.dtype, ()) if term.weak else term

    def dtype_of(self, value: object) -> DType:
        if isinstance(value, Term):
            return value.dtype
        if isinstance(value, int | float | Index):
            return DType.BOOL if isinstance(value, bool) else DType.F64 if isinstance(value, float) else DType.I64
        raise Fault(f"expected a tensor or a number, got {self.describe(value)}")

    def values(self, extent: Index) -> list[int]:
        """The extent at each listed combination."""
        if extent not in self._values:
            if not extent.is_constant:
                self.count_size_expression(extent)
            resolved = resolve(extent)
            self._values[extent] = [resolved.evaluate(point) for point in self._points]
        return self._values[extent]

    def count_size_expression(self, extent: Index) -> None:
        """A long one counts as several."""
        self._size_expressions += 1 + extents.weight(extent) // 16
        check_limit(self._size_expressions, MAX_SIZE_EXPRESSIONS, "there are at least {} expressions of dynamic sizes")

    def check_shape(self, shape: Shape) -> None:
        if shape not in self._shapes:
            check_limit(len(shape), MAX_RANK, "a tensor has rank {}")
            for sizes in zip(*[self.values(extents.checked(extent)) for extent in shape], strict=True):
                if min(sizes) < 0:
                    raise Fault(f"the shape {self.show_shape(shape)} has the negative dimension {quote(min(sizes))}")
                check_limit(math.prod(filter(None, sizes)), MAX_ELEMENTS, "a tensor has {} elements")
            self._shapes.add(shape)

    def require(self, holds: Index, message: str, hint: str = "") -> Needs:
        """`holds >= 0`: refused now at a listed size, and checked at each call for the others."""
        resolved = resolve(extents.checked(holds))
        if min(values := self.values(holds)) < 0:
            point = next(point for point, value in zip(self._points, values, strict=True) if value < 0)
            given = ", ".join(f"{self._names[name]}={size}" for name, size in point.items())
            raise Fault(message if resolved.is_constant else f"{message} (at {given})", hint)
        return [] if never_negative(resolved) else [Requirement(resolved, message)]

    def require_equal(self, a: Index, b: Index, message: str, hint: str = "") -> Needs:
        """Different polynomials are a mistake. A clamped or rounded extent may well match, as `pos[:T]` matches T."""
        if a == b:
            return []
        if extents.is_polynomial(a - b):
            raise Fault(message, hint)
        return self.require(a - b, message, hint) + self.require(b - a, message, hint)

    def unify(self, a: Index, b: Index, needs: Needs, message: str, hint: str = "") -> Index:
        needs += self.require_equal(a, b, message, hint)
        return b if extents.weight(b) < extents.weight(a) else a

    def broadcast(self, operands: Sequence[Term], needs: Needs, skip: int | None = None) -> Shape:
        """The shape that the operands broadcast to. Axis `skip` is the last operand's, whatever the others have."""
        shape = operands[0].shape
        for position, operand in enumerate(operands[1:], 1):
            if operand.shape == shape or not operand.shape or not shape:
                shape = shape or operand.shape
                continue
            rank, merged = max(len(shape), len(operand.shape)), []
            for axis, (a, b) in enumerate(zip(_padded(shape, rank), _padded(operand.shape, rank), strict=True)):
                if a == b or ONE in (a, b) or axis == skip:
                    merged.append(b if a == ONE or axis == skip else a)
                else:
                    other = max(operands[:position], key=lambda term: len(term.shape))
                    merged.append(self._stretch(a, b, needs, other, operand))
            shape = tuple(merged)
        return shape

    def _stretch(self, a: Index, b: Index, needs: Needs, left: Term, right: Term) -> Index:
        message = f"cannot broadcast {self.describe(left)} with {self.describe(right)}"
        for short, long in ((a, b), (b, a)):
            if not short.is_constant and resolve(short).hi <= 1:  # such as the length of x[:1] on a dynamic axis
                needs += self.require(short - extents.minimum(long, ONE), message)
                return long
        fewer, more = sorted((left.shape, right.shape), key=len)
        dropped = len(fewer) < len(more) and all(extent in more for extent in fewer)
        return self.unify(a, b, needs, message, "keep the reduced axis with keepdims=True" if dropped else "")

    def show(self, extent: Index) -> str:
        if extent not in self._shown:
            self._shown[extent] = shorten(re.sub(r"size\d+", lambda m: self._names[m[0]], repr(resolve(extent))))
        return self._shown[extent]

    def show_shape(self, shape: Shape) -> str:
        return f"[{', '.join(map(self.show, shape))}]"

    def describe(self, value: object) -> str:
        if isinstance(value, Term):
            return f"a run-time {value.dtype} number" if value.weak else f"{value.dtype}{self.show_shape(value.shape)}"
        if isinstance(value, Index):
            return f"the dynamic size {self.show(value)}"
        if isinstance(value, DType):
            return f"the dtype {value}"
        if isinstance(value, tuple):
            return f"a tuple of {len(value)}"
        return "None" if value is None else "..." if value is ... else quote(value)

    def extent(self, value: object, what: str) -> Index:
        """An integer or a size."""
        if isinstance(value, Index):
            return value
        if type(value) is not int:
            hint = "divide sizes with //, since / gives a float" if self._is_fraction(value) else ""
            raise Fault(f"{what} must be an integer or a size, not {self.describe(value)}", hint)
        return ONE * value

    def integer(self, value: object, what: str) -> int:
        if type(value) is not int:
            raise Fault(f"{what} must be a constant integer, not {self.describe(value)}")
        return value

    def axis(self, value: object, rank: int) -> int:
        axis = self.integer(value, "an axis")
        if not -rank <= axis < rank:
            raise Fault(f"axis {quote(axis)} is out of range for a tensor of rank {rank}")
        return axis % rank

    def axes(self, value: object, rank: int) -> tuple[int, ...]:
        axes = tuple(self.axis(axis, rank) for axis in (value if isinstance(value, tuple) else (value,)))
        if len(set(axes)) < len(axes):
            raise Fault("an axis is repeated")
        return axes

    @staticmethod
    def _is_fraction(value: object) -> bool:
        return isinstance(value, float) or (isinstance(value, Term) and value.weak and value.dtype.is_float)


def _padded(shape: Shape, rank: int) -> Shape:
    return (ONE,) * (rank - len(shape)) + shape
