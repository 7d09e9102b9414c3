"""Graph nodes to scalar values, at given coordinates."""

from __future__ import annotations

import math
from collections.abc import Generator, Mapping, Sequence
from typing import Any, TypeVar

from ..coordinates import unflatten
from ..dtypes import DType
from ..graph import Concat, Constant, Gather, Input, Iota, Map, Node, Reduce, Scalar, View, axis_var
from ..index import ZERO, Index, Symbol, Var, const, never_negative, step
from ..reducers import Number, reducer_for
from .rewrite import exact_reciprocal
from .values import Binding, Compute, HostValue, Literal, Position, Read, Total, Value

Coords = tuple[Index, ...]
# The flag says that the coordinates may be out of range: under a gather, or in an untaken part of a concatenation.
Request = tuple[Node, Coords, bool]
Steps = Generator[Request, Value, Value]
V = TypeVar("V", bound=Value)


class Evaluator:
    """Builds the values of one kernel, sharing equal ones.

    `stored` gives the stage that writes each cut node. `homes` has this kernel's own reductions, with the coordinates
    at which it holds them; at any other coordinates they are read like another kernel's.
    """

    def __init__(self, stored: Mapping[Node, int]) -> None:
        self.stored = stored
        self.homes: dict[Node, Coords] = {}
        self._done: dict[Request, Value] = {}
        self._shared: dict[tuple[Any, ...], Any] = {}
        self._bindings: dict[Symbol, Binding] = {}

    def value(self, node: Node, coords: Coords, compute: bool = False) -> Value:
        """`compute` gives a cut node's own formula, not a read of it. A stack of generators stands in for recursion."""
        request: Request = (node, coords, False)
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
        return self._shared.setdefault((dtype, repr(value)), Literal(dtype, (), value))  # repr tells 0.0 from -0.0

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

    def _read(self, node: Node, coords: Coords, unsure: bool) -> Value:
        guards: list[Index] = []
        for coord, extent in zip(coords, node.shape, strict=True):
            # A read at a fixed coordinate may be hoisted out of the loop whose emptiness would have skipped it.
            if unsure or not self._axes([coord]):
                guards += [guard for guard in (coord, extent - 1 - coord) if not never_negative(guard)]
        if node.numel == ZERO or any(guard.hi < 0 for guard in guards):
            return self.literal(0, node.dtype)
        read = self._indexed(Read, node.dtype, coords, node, coords, tuple(dict.fromkeys(guards)))
        read.after = max(read.after, self.stored.get(node, -1))
        return read

    def _steps(self, node: Node, coords: Coords, unsure: bool) -> Steps:
        if isinstance(node, Reduce) and self.homes.get(node) == coords:
            return self.total(node)
        if node in self.stored or isinstance(node, Input):
            return self._read(node, coords, unsure)
        return (yield from self._formula(node, coords, unsure))

    def _formula(self, node: Node, coords: Coords, unsure: bool) -> Steps:
        match node:
            case Constant():
                return self.literal(node.value, node.dtype)
            case Scalar():
                return self._make(HostValue, node.dtype, (), node.position)
            case Iota():
                return self.position(node.value.substitute(_at(node, coords)))
            case Map(op="div", args=(dividend, Constant() as divisor)) if factor := exact_reciprocal(divisor):
                # Here and not in `rewrite`, so that no sum takes this product unrounded.
                return self.call("mul", node.dtype, (yield dividend, coords, unsure), self.literal(factor, node.dtype))
            case Map():
                args = []
                for arg in node.args:
                    args.append((yield arg, coords, unsure))  # noqa: PERF401, RUF100
                return self.call(node.op, node.dtype, *args)
            case View():
                at = _at(node, coords)
                return (yield node.source, tuple(coord.substitute(at) for coord in node.coords), unsure)
            case Concat():
                return (yield from self._select(node, coords, unsure))
            case Gather():
                return (yield from self._gather(node, coords, unsure))
        assert isinstance(node, Reduce)
        return (yield from self._unrolled(node, coords, unsure))

    def _select(self, node: Concat, coords: Coords, unsure: bool) -> Steps:
        reachable, along = [], coords[node.axis]
        for part in node.parts:
            extent = part.shape[node.axis]
            if extent != ZERO and not never_negative(-along - 1) and not never_negative(along - extent):
                reachable.append((part, along))
            along = along - extent
        result = self.literal(0, node.dtype)
        for number, (part, along) in enumerate(reachable):
            value = yield part, _replace(coords, node.axis, along), unsure or len(reachable) > 1
            if number:
                value = self.call("where", node.dtype, self.position(step(along), DType.BOOL), value, result)
            result = value
        return result

    def _gather(self, node: Gather, coords: Coords, unsure: bool) -> Steps:
        i64, boolean, extent = DType.I64, DType.BOOL, node.source.shape[node.axis]
        index = yield node.index, coords, unsure
        zero, length = self.literal(0, i64), self.position(extent)
        index = self.call(
            "where", i64, self.call("lt", boolean, index, zero), self.call("add", i64, index, length), index
        )
        valid = self.call(
            "and", boolean, self.call("ge", boolean, index, zero), self.call("lt", boolean, index, length)
        )
        index = self.call("where", i64, valid, index, self.literal(-1, i64))
        var = self._shared.setdefault((Var, index), Var(f"at{len(self._bindings)}", extent, lo=-1))
        self._bindings[var] = self._make(Binding, i64, (index,), var)
        value = yield node.source, _replace(coords, node.axis, var.index), True
        return self.call(
            "where", node.dtype, valid, value, self.literal(math.nan if node.dtype.is_float else 0, node.dtype)
        )

    def _unrolled(self, node: Reduce, coords: Coords, unsure: bool) -> Steps:
        count = node.extent.constant
        reducer = reducer_for(node.kind, node.source.dtype, count)
        state = [self.literal(number, dtype) for number, dtype in zip(reducer.identity, reducer.dtypes, strict=True)]
        for number in range(count):
            reduced = unflatten(const(number), [node.source.shape[axis] for axis in node.axes])
            value = yield node.source, interleave(node, coords, reduced), unsure
            element = [value, *(self.literal(number, dtype) for dtype in reducer.dtypes[1:])]
            state = reducer.combine(self, state, element) if number else element
        return reducer.results(self, state, self.literal(count > 0, DType.BOOL))[0]


def interleave(node: Reduce, kept: Sequence[Index], reduced: Sequence[Index]) -> Coords:
    """Coordinates in the reduction's source."""
    rest, along = iter(kept), iter(reduced)
    return tuple(next(along if axis in node.axes else rest) for axis in range(len(node.source.shape)))


def _at(node: Node, coords: Coords) -> dict[Symbol, Index]:
    return {axis_var(axis, extent): coord for axis, (extent, coord) in enumerate(zip(node.shape, coords, strict=True))}


def _replace(coords: Coords, axis: int, coord: Index) -> Coords:
    return (*coords[:axis], coord, *coords[axis + 1 :])
