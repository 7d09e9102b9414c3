"""Makes the terms of one op, and checks their shapes at each listed combination of sizes."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..core.dtypes import DType
from ..core.folding import Number
from ..core.index import ONE, Index, as_index, never_negative
from ..graph.nodes import Shape, size_symbol
from ..graph.op import DynamicSize, Requirement, Tensor, contiguous_strides
from ..graph.size_inference import sole_unknown
from . import extents
from .extents import resolve
from .faults import Fault, in_field, quote, shorten
from .key import operation
from .limits import MAX_ELEMENTS, MAX_NODES, MAX_RANK, MAX_SIZE_EXPRESSIONS, check_limit
from .terms import CastTerm, ConstantTerm, Definition, Extent, InputTerm, Operand, ScalarTerm, SizeTerm, Term

Needs = list[Requirement]


class TermBuilder:
    """Declare inputs and scalars, pass it to the functions of `elementwise`, `reductions` and `views`, then `define`.

    The dynamic sizes must come in `inference_order`, since the key knows them by position.
    """

    def __init__(self, sizes: Sequence[DynamicSize] = ()) -> None:
        self.sizes = tuple(sizes)
        self.inputs: list[Tensor] = []
        self._scalars: dict[str, float] = {}
        self._names = {size_symbol(position).name: size.name for position, size in enumerate(sizes)}
        combinations = itertools.product(*(size.values for size in sizes))
        self._points = [dict(zip(self._names, values, strict=True)) for values in combinations]
        self._terms: dict[tuple[Any, ...], Term] = {}
        self._size_expressions = 0
        # Arithmetic on sizes is slow, so each result is kept.
        self._shapes: set[Shape] = set()
        self._values: dict[Index, list[int]] = {}
        self._shown: dict[Index, str] = {}
        self.reshapes: dict[tuple[Shape, Shape], tuple[Shape, Needs]] = {}  # by source shape and dimensions
        self.size_results: dict[tuple[Any, ...], Extent | None] = {}  # by operation and operands

    def size(self, name: str) -> Index:
        return size_symbol([size.name for size in self.sizes].index(name)).index

    def input(
        self,
        name: str,
        dtype: DType,
        shape: Sequence[Extent],
        strides: Sequence[Extent] | None = None,
        offset: Extent = 0,
    ) -> Term:
        """The next input in call order. It is tuned for contiguous memory, unless strides or an offset are given."""
        dimensions = tuple(map(as_index, shape))
        term = self.add(InputTerm((), dtype, dimensions, len(self.inputs)))
        if strides is None:
            extents.numel(dimensions)  # refuses a product that is too long to expand
        elif len(strides) != len(shape):
            raise Fault(f"{len(strides)} strides do not fit {self.describe(term)}")
        steps = contiguous_strides(dimensions) if strides is None else tuple(map(as_index, strides))
        self.inputs.append(Tensor(name, dtype, dimensions, steps, as_index(offset)))
        if strides is not None or as_index(offset).value != 0:
            self._check_span(self.inputs[-1])
        return term

    def scalar(self, name: str, default: float, dtype: DType = DType.F64) -> Term:
        """An f64 or i64 that each call passes. It acts as a Python float or int does."""
        self._scalars[name] = float(default) if dtype.is_float else int(default)
        return self.add(ScalarTerm((), dtype, (), name, weak=True))

    def define(
        self,
        outputs: Mapping[str, Operand],
        name: str = "op",
        fast: bool = False,
        updates: Mapping[int, Term] | None = None,
    ) -> Definition:
        """`updates` has the last value of each input that changes in place, by its position."""
        declared = [size.name for size in self.sizes]
        if (order := self.inference_order(declared)) != declared:
            raise Fault(
                "the dynamic sizes are not in the order in which a call reveals them", f"use {', '.join(order)}"
            )
        results = {output: self.tensor(value) for output, value in outputs.items()}
        for result in results.values():
            extents.numel(result.shape)
        changed = dict(sorted((updates or {}).items()))
        return Definition(name, tuple(self.inputs), self.sizes, dict(self._scalars), results, fast, updates=changed)

    def inference_order(self, names: Sequence[str]) -> list[str]:
        """These dynamic sizes, in the order in which a call works them out from its inputs' shapes."""
        unknown = {size_symbol(k): size.name for k, size in enumerate(self.sizes) if size.name in names}
        dimensions = [extent for tensor in self.inputs for extent in tensor.shape if extents.is_polynomial(extent)]
        order = []
        while unknown:
            symbol = next(filter(None, (sole_unknown(extent, unknown) for extent in dimensions)), None)
            if symbol is None:
                name = next(iter(unknown.values()))
                with in_field(f"sizes.{name}"):
                    raise not_inferable(name)
            order.append(unknown.pop(symbol))
        return order

    def _check_span(self, tensor: Tensor) -> None:
        rank = len(tensor.shape)
        for start, *rest in zip(*map(self.values, (tensor.offset, *tensor.shape, *tensor.strides)), strict=True):
            if start < 0:
                raise Fault(f"the offset is {quote(start)}; it cannot be negative")
            reach = [max(extent - 1, 0) * abs(stride) for extent, stride in zip(rest[:rank], rest[rank:], strict=True)]
            check_limit(max([start + sum(reach), *map(abs, rest)]), MAX_ELEMENTS, "the layout spans {} elements")

    def add(self, term: Term, needs: Sequence[Requirement] = ()) -> Term:
        """The term, or the equal one that was added before."""
        key = (operation(term), term.args, term.dtype, term.weak)
        if (known := self._terms.get(key)) is None:
            check_limit(len(self._terms) + 1, MAX_NODES, "the graph has at least {} nodes")
            self.check_shape(term.shape)
            known = self._terms[key] = replace(term, requirements=tuple(needs)) if needs else term
        return known

    def whole(self, function: str, result: Any, *operands: Operand) -> Any:
        """Says that `result` is a function with its own gradient rule. Only the builder of `gradient` takes note."""
        return result

    def constant(self, value: Number, dtype: DType, weak: bool) -> Term:
        return self.add(ConstantTerm((), dtype, (), value, weak=weak))

    def lift(self, value: Operand) -> Term:
        """A tensor, number or size as a term."""
        if isinstance(value, Term):
            return value
        if isinstance(value, Index):
            if value.value is None:
                return self.add(SizeTerm((), DType.I64, (), value, weak=True))
            value = value.value
        dtype = self.dtype_of(value)
        if dtype is DType.I64 and not -(2**63) <= value < 2**63:
            raise Fault(f"{quote(value)} does not fit in i64", "write it as a float")
        return self.constant(value, dtype, weak=True)

    def tensor(self, value: Operand) -> Term:
        """The same, for a use that makes a number into a tensor."""
        term = self.lift(value)
        return self.add(CastTerm((term,), term.dtype, ())) if term.weak else term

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
        """An integer or a size. Like the next three, it checks a value that may come straight from a user."""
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


def not_inferable(size: str) -> Fault:
    hint = "make it fixed, or give an input a dimension in which it is the only unknown size"
    return Fault(f"the dynamic size {quote(size)} cannot be worked out from the inputs' shapes", hint)
