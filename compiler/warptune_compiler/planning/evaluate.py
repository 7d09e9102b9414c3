"""Graph nodes to scalar values, at given coordinates."""

from __future__ import annotations

import math
from collections.abc import Generator, Mapping, MutableMapping, Sequence
from typing import Any, TypeVar, assert_never

from ..core.coordinates import flatten, unflatten
from ..core.dtypes import DType
from ..core.folding import Number
from ..core.index import ZERO, Apply, Atom, Index, Symbol, Var, const, maximum, minimum, never_negative, step
from ..graph.nodes import (
    Concat,
    Constant,
    Gather,
    Input,
    Iota,
    Map,
    Node,
    Put,
    Reduce,
    RowWise,
    Scalar,
    View,
    axis_var,
    interleave,
)
from ..graph.reducers import pairwise, reducer_for
from .budget import StepBudget, steps_for
from .overflow import MOST_ATOMS, OverflowCheck
from .patch import Patch
from .rewrite import exact_reciprocal
from .values import Addressed, Binding, Compute, HostValue, Immediate, Position, Read, Total, Value, WrittenOutput

Coords = tuple[Index, ...]
Doubt = tuple[Index, ...] | None
"""None where the coordinates are in range. Under a gather, or in an untaken part of a concatenation, they may not be,
and each read tests its own. It then also tests these guards, without which the ranges of its indices do not hold."""
Request = tuple[Node, Coords, Doubt]
Steps = Generator[Request, Value, Value]
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
V = TypeVar("V", bound=Value)


class ValueBuilder:
    """Builds the values of one kernel, sharing equal ones.

    `stored` gives the stage that writes each cut node. `homes` has this kernel's own reductions, with the coordinates
    at which it holds them; at any other coordinates they are read like another kernel's. The nodes of `written` are
    read from outputs.
    """

    def __init__(
        self,
        stored: Mapping[Node, int],
        overflow: OverflowCheck,
        budget: StepBudget,
        written: Mapping[Node, WrittenOutput] | None = None,
    ) -> None:
        self.stored, self.overflow, self.budget, self.written = stored, overflow, budget, written or {}
        self.homes: MutableMapping[Node, Coords] = {}
        self.held: dict[tuple[Node, Coords], Value] = {}  # likewise its own row-wise nodes and segments' totals
        self._done: dict[Request, Value] = {}
        self._shared: dict[tuple[Any, ...], Any] = {}
        self._bindings: dict[Symbol, Binding] = {}

    def value(self, node: Node, coords: Coords, compute: bool = False) -> Value:
        """`compute` gives a cut node's own formula, not a read of it. A stack of generators stands in for recursion."""
        request: Request = (node, coords, None)
        stack = [(request, self._formula(*request) if compute else self._steps(*request))]
        result: Any = None
        while stack:
            try:
                request = stack[-1][1].send(result)
            except StopIteration as stop:
                result, finished = stop.value, stack.pop()[0]
                if stack or not compute:
                    self._done[finished] = result
                continue
            result = self._done.get(request)
            if result is None:
                stack.append((request, self._steps(*request)))
        return result

    def call(self, op: str, dtype: DType, *args: Value) -> Value:
        return self._make(Compute, dtype, args, op)

    def literal(self, value: Number, dtype: DType) -> Value:
        value = float(value) if dtype.is_float else value
        return self._shared.setdefault((dtype, repr(value)), Immediate(dtype, (), value))  # repr tells 0.0 from -0.0

    def position(self, index: Index, dtype: DType = DType.I64) -> Value:
        if index.value is not None:
            return self.literal(index.value, dtype)
        return self._indexed(Position, dtype, [index], index)

    def total(self, node: Reduce) -> Value:
        total = self._make(Total, node.dtype, (), node)
        total.axes, total.uses_total = self._axes(self.homes[node]), True
        return total

    def _make(self, kind: type[V], *fields: Any) -> V:
        key = (kind, *fields)
        if key not in self._shared:
            self._shared[key] = kind(*fields)
        return self._shared[key]

    def _axes(self, indices: Sequence[Index]) -> frozenset[Symbol]:
        leaves = {leaf for index in indices for leaf in index.leaves}
        return frozenset(leaf for leaf in leaves if isinstance(leaf, Var) and leaf not in self._bindings)

    def _indexed(self, kind: type[V], dtype: DType, indices: Sequence[Index], *fields: Any) -> V:
        used = sorted({leaf for index in indices for leaf in index.leaves if leaf in self._bindings})
        value = self._make(kind, dtype, tuple(self._bindings[leaf] for leaf in used), *fields)
        value.axes |= self._axes(indices)
        return value

    def _read(self, node: Node | WrittenOutput, coords: Coords, doubt: Doubt) -> Value:
        guards = list(doubt or ())
        for coord, extent in zip(coords, node.shape, strict=True):
            # A read at a fixed coordinate may be hoisted out of the loop whose emptiness would have skipped it.
            if doubt is not None or not self._axes([coord]):
                guards += [guard for guard in (coord, extent - 1 - coord) if not never_negative(guard)]
        if node.numel == ZERO or any(guard.hi < 0 for guard in guards):
            return self.literal(0, node.dtype)
        read = self._indexed(Read, node.dtype, coords, node, coords, tuple(dict.fromkeys(guards)))
        read.after = max(read.after, node.writer if isinstance(node, WrittenOutput) else self.stored.get(node, -1))
        return read

    def _read_back(self, node: Node, tensor: WrittenOutput, coords: Coords, doubt: Doubt) -> Value | None:
        if tensor.shape != node.shape:
            coords = unflatten(flatten(coords, node.shape), tensor.shape)
            doubt = doubt if doubt is None or node.numel.lo > 0 else (*doubt, node.numel - 1)
        if not all(map(self.overflow.is_safe, coords)):
            return None
        read = self._read(tensor, coords, doubt)
        return read if tensor.dtype is node.dtype else self.call("cast", node.dtype, read)

    def _steps(self, node: Node, coords: Coords, doubt: Doubt) -> Steps:
        if isinstance(node, Reduce) and self.homes.get(node) == coords:
            return self.total(node)
        if self.held and (node, coords) in self.held:
            return self.held[node, coords]
        if node in self.stored or isinstance(node, Input):
            return self._read(node, coords, doubt)
        if node in self.written and (value := self._read_back(node, self.written[node], coords, doubt)):
            return value
        return (yield from self._formula(node, coords, doubt))

    def _formula(self, node: Node, coords: Coords, doubt: Doubt) -> Steps:
        self.budget.spend(steps_for(node))
        match node:
            case Constant():
                return self.literal(node.value, node.dtype)
            case Scalar():
                return self._make(HostValue, node.dtype, (), node.position)
            case Iota():
                return self.position(self._mapped(node, (node.value,), coords, doubt)[0])
            case Map(op="div", args=(dividend, Constant() as divisor)) if factor := exact_reciprocal(divisor):
                # Here and not in `rewrite`, so that no sum takes this product unrounded.
                return self.call("mul", node.dtype, (yield dividend, coords, doubt), self.literal(factor, node.dtype))
            case Map():
                args = []
                for arg in node.args:
                    args.append((yield arg, coords, doubt))  # noqa: PERF401, RUF100
                return self.call(node.op, node.dtype, *(self._narrowed(args) if node.op in _COMPARISONS else args))
            case Patch():
                return (yield from self._addressed(node, coords))
            case View():
                below = doubt if doubt is None else tuple(dict.fromkeys([*doubt, *_nonzero_divisors(node)]))
                return (yield node.source, self._mapped(node, node.coords, coords, doubt), below)
            case Concat():
                return (yield from self._select(node, coords, doubt))
            case Gather():
                return (yield from self._gather(node, coords, doubt))
            case Reduce():
                return (yield from self._unrolled(node, coords, doubt))
            case Input() | RowWise() | Put():  # the others are always stored
                return self._read(node, coords, doubt)
        assert_never(node)

    def _narrowed(self, sides: list[Value]) -> list[Value]:
        """Compare a position with a row's own i64, as in `arange(V) == label`, in 32 bits. The row clamps it once."""
        for own, other in (sides, sides[::-1]):
            if isinstance(own, Position) and own.dtype is DType.I64 and own.axes - other.axes and other.reads:
                low, high = own.index.lo - 1, own.index.hi + 1
                if max(-low, high) < 2**31 and len(own.axes) == 1:
                    above = self.call("maximum", DType.I64, other, self.literal(low, DType.I64))
                    clamped = self.call("minimum", DType.I64, above, self.literal(high, DType.I64))
                    pair = [self.position(own.index, DType.I32), self.call("cast", DType.I32, clamped)]
                    return pair if own is sides[0] else pair[::-1]
        return sides

    def _mapped(self, node: View | Iota, indices: Coords, coords: Coords, doubt: Doubt) -> Coords:
        """The node's `indices` at `coords`. Where one would grow too large, the coordinates in it get names first."""
        own = [axis_var(axis, extent) for axis, extent in enumerate(node.shape)]
        at: dict[Symbol, Index] = dict(zip(own, coords, strict=True))
        memo: dict[Atom, Index] = {}
        mapped = []
        for index in indices:
            # Dividing a long index is slow, and a coordinate is made of two such quotients.
            short = all(2 * arg.substitute(at, memo).atom_count <= MOST_ATOMS for arg in index.arguments)
            if not short or not self.overflow.is_safe(result := index.substitute(at, memo)):
                at.update((var, self._named(at[var], var.extent, doubt)) for var in own if var in index.leaves)
                memo = {}
                result = index.substitute(at, memo)
            mapped.append(result)
        return tuple(mapped)

    def _named(self, coord: Index, extent: Index, doubt: Doubt) -> Index:
        """A variable for `coord`, which hides its terms. Out of range it is clamped, since the value goes unused."""
        atom = coord.atom
        if coord.is_constant or (isinstance(atom, Var) and atom.extent == extent):
            return coord
        if doubt is not None:
            coord = minimum(maximum(coord, 0), extent - 1)
        return self._bind(self.position(coord), extent, -1 if doubt is not None and extent.lo < 1 else 0)

    def _bind(self, value: Value, extent: Index, lo: int) -> Index:
        var = self._shared.setdefault((Var, value, extent, lo), Var(f"at{len(self._bindings)}", extent, lo))
        self._bindings[var] = self._make(Binding, DType.I64, (value,), var)
        return var.index

    def _select(self, node: Concat, coords: Coords, doubt: Doubt) -> Steps:
        """A chain of `where` over the parts that these coordinates can reach."""
        reachable, along = [], coords[node.axis]
        if not self.overflow.is_safe(along):
            along = self._named(along, node.shape[node.axis], doubt)
        for part in node.parts:
            extent = part.shape[node.axis]
            if extent != ZERO and not never_negative(-along - 1) and not never_negative(along - extent):
                reachable.append((part, along))
            along = along - extent
        result = self.literal(0, node.dtype)
        for number, (part, along) in enumerate(reachable):
            value = yield part, _replace(coords, node.axis, along), doubt if len(reachable) == 1 else doubt or ()
            if number:
                value = self.call("where", node.dtype, self.position(step(along), DType.BOOL), value, result)
            result = value
        return result

    def _gather(self, node: Gather, coords: Coords, doubt: Doubt) -> Steps:
        valid, at = self._checked((yield node.index, coords, doubt), node.source.shape[node.axis])
        value = yield node.source, _replace(coords, node.axis, at), doubt or ()
        return self.call(
            "where", node.dtype, valid, value, self.literal(math.nan if node.dtype.is_float else 0, node.dtype)
        )

    def _checked(self, index: Value, extent: Index) -> tuple[Value, Index]:
        """Whether the index is in range, and a coordinate for it: wrapped, or -1 if it is not."""
        i64, boolean = DType.I64, DType.BOOL
        zero, length = self.literal(0, i64), self.position(extent)
        index = self.call(
            "where", i64, self.call("lt", boolean, index, zero), self.call("add", i64, index, length), index
        )
        valid = self.call(
            "and", boolean, self.call("ge", boolean, index, zero), self.call("lt", boolean, index, length)
        )
        index = self.call("where", i64, valid, index, self.literal(-1, i64))
        return valid, self._bind(index, extent, -1)

    def _addressed(self, patch: Patch, coords: Coords) -> Steps:
        put, picks = patch.put, list[Index]()
        value = yield put.value, coords, None
        if isinstance(value, Compute) and value.op == "cast" and value.args[0].dtype is value.dtype.compute:
            value = value.args[0]  # a store rounds by itself
        for index, length in zip(put.indices, put.lengths, strict=True):
            picks.append(self._checked((yield index, coords, None), length)[1])
        address = View(put.dtype, patch.shape + put.lengths, put, put.coords)
        place = self._mapped(address, put.coords, (*coords, *picks), () if picks else None)
        used = sorted({leaf for index in (*place, *picks) for leaf in index.leaves if leaf in self._bindings})
        args = (value, *(self._bindings[leaf] for leaf in used))
        addressed = self._make(Addressed, put.dtype, args, put, place, tuple(picks))
        addressed.axes |= self._axes(coords)
        addressed.after = max([addressed.after, *(self.stored[node] for node in patch.waits)])
        return addressed

    def _unrolled(self, node: Reduce, coords: Coords, doubt: Doubt) -> Steps:
        """A small reduction as straight-line code."""
        count = node.extent.constant
        reducer = reducer_for(node.kind, node.source.dtype, count, node.pairwise)
        state = [self.literal(number, dtype) for number, dtype in zip(reducer.identity, reducer.dtypes, strict=True)]
        terms = []
        for number in range(count):
            reduced = unflatten(const(number), [node.source.shape[axis] for axis in node.axes])
            value = yield node.source, interleave(node, coords, reduced), doubt
            element = [value, *(self.literal(number, dtype) for dtype in reducer.dtypes[1:])]
            if node.pairwise:
                terms.append(element)
            else:
                state = reducer.combine(self, state, element) if number else element
        state = pairwise(self, reducer, terms) if terms else state
        return reducer.results(self, state, self.literal(count > 0, DType.BOOL))[0]


def _nonzero_divisors(view: View) -> list[Index]:
    """Guards that the view's divisors are not 0. In an empty view they may be, and a remainder is then unbounded."""
    atoms = [atom for coord in view.coords for m, _ in coord.terms for atom in m if not atom.on_host]
    divisors = [atom.args[1] for atom in atoms if isinstance(atom, Apply) and atom.function == "div"]
    return [divisor - 1 for divisor in divisors if divisor.lo < 1]


def _replace(coords: Coords, axis: int, coord: Index) -> Coords:
    return (*coords[:axis], coord, *coords[axis + 1 :])
