"""The op evaluated wide, straight from its graph, as the lowest and highest right value of each output element."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import assert_never

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.index import FUNCTIONS, Apply, Index, Symbol
from warptune_compiler.graph.nodes import (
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
    home_of,
    topological,
)
from warptune_compiler.graph.op import Op, Sizes

from .bounds import NAN, NOTHING, Bounds, anything, choose, clamped, exactly, union
from .comparison import Expected
from .machine import Coords, FlatArray, Machine, Math, Step, Value, flatten, new_buffer
from .normalising import normalised_nodes
from .put_rule import PutRule
from .reductions import ReductionFacts, ReductionRule, Totals, rule_for
from .row_wise import RowPasses
from .rules import apply_map
from .structure import holds_distinct_inputs, rewritable_sums, stored_nodes


@dataclass(frozen=True)
class StridedInput:
    """An input: element `coords` is at `offset + coords . strides` in the buffer."""

    buffer: FlatArray
    offset: int
    strides: tuple[int, ...]


class _StoredBounds:
    """The bounds of every element of one node."""

    def __init__(self, machine: Machine, dtype: DType, count: int) -> None:
        self.lo, self.hi = (new_buffer(machine, DType.F64 if dtype.is_float else DType.I64, count) for _ in range(2))
        self.nan = new_buffer(machine, DType.BOOL, count) if dtype.is_float else None

    def load(self, xp: Math, position: Value) -> Bounds:
        nan = np.False_ if self.nan is None else xp.load(self.nan, position) != 0
        return Bounds(xp.load(self.lo, position), xp.load(self.hi, position), nan)

    def store(self, xp: Math, position: Value, value: Bounds) -> None:
        xp.store(self.lo, position, value.lo)
        xp.store(self.hi, position, value.hi)
        if self.nan is not None:
            xp.store(self.nan, position, xp.to_int(value.nan))


class Reference:
    """One pass for each reduction and each output. Elementwise work is redone in each, so nothing large is kept."""

    def __init__(
        self, machine: Machine, op: Op, sizes: Sizes, inputs: Sequence[StridedInput], scalars: Sequence[float]
    ) -> None:
        self.op, self.inputs, self.scalars = op, inputs, scalars
        self.symbols = op.symbols(sizes)
        self.normalised = normalised_nodes(op, self.symbols, scalars)
        self.tables: dict[Node, _StoredBounds] = {}
        self._shapes: dict[Node, tuple[int, ...]] = {}
        self._machine = machine
        self._random_signs = new_buffer(machine, DType.I64, 1)
        self._steps: list[Step] = []
        self.may_repeat = False  # whether, on the data of the last `compute`, a write may name an element twice
        rewritable = rewritable_sums(op)
        stored, order = set(stored_nodes(op)), topological(op.results)
        self.puts = {
            node: PutRule(machine, node, self.symbols, partial(_PointEvaluator, self))
            for node in order
            if isinstance(node, Put) and node.base
        }
        for node in order:
            if isinstance(node, Put) and node in self.puts:
                self._steps.append(self.puts[node].plan())
            if node not in stored:
                continue
            table = _StoredBounds(machine, node.dtype, math.prod(self.shape(node)))
            if isinstance(node, Reduce):
                self._plan_reduction(node, table, node in rewritable)
            elif isinstance(node, RowWise):
                self._plan_rows(node, table)
            else:
                self._steps.append(machine.each(self.shape(node), partial(self._keep, node, table)))
            self.tables[node] = table
        self.expected = [Expected(machine, node.dtype, self.shape(node)) for node in op.results]
        for node, expected in zip(op.results, self.expected, strict=True):
            self._steps.append(machine.each(self.shape(node), partial(self._keep, node, expected)))

    def compute(self, random_signs: bool = False) -> None:
        """Fill `expected` from what the inputs hold now. `random_signs` promises that each sign is a coin toss."""
        self._machine.fill(self._random_signs.memory, int(random_signs))
        for rule in self.puts.values():
            rule.forget()
        for step in self._steps:
            step()
        self.may_repeat = any(rule.may_repeat() for rule in self.puts.values())
        for step in self._steps if self.may_repeat else ():  # now that it is known which reads a write may spoil
            step()

    def shape(self, node: Node) -> tuple[int, ...]:
        if node not in self._shapes:
            self._shapes[node] = tuple(extent.evaluate(self.symbols) for extent in node.shape)
        return self._shapes[node]

    def _keep(self, node: Node, store: _StoredBounds | Expected, xp: Math, coords: Coords) -> None:
        store.store(xp, flatten(coords, self.shape(node)), _PointEvaluator(self, xp, coords).compute(node))

    def _plan_reduction(self, node: Reduce, table: _StoredBounds, rewritable: bool) -> None:
        shape, count = self.shape(node.source), node.extent.evaluate(self.symbols)
        rule = rule_for(
            ReductionFacts(
                node.kind, node.source.dtype, count, rewritable, holds_distinct_inputs(node.source, self.symbols)
            )
        )
        totals: dict[str, FlatArray] = {}
        for folds in rule.rounds:
            buffers, step = self._machine.fold(shape, node.axes, folds, partial(self._terms, node, rule, dict(totals)))
            totals.update(buffers)
            self._steps.append(step)

        def finish(xp: Math, coords: Coords) -> None:
            random_signs = xp.load(self._random_signs, 0) != 0
            table.store(xp, coords[0], rule.finish(xp, _load_all(xp, totals, coords[0]), random_signs))

        self._steps.append(self._machine.each([math.prod(self.shape(node))], finish))

    def _plan_rows(self, node: RowWise, table: _StoredBounds) -> None:
        def source(xp: Math, coords: Coords) -> Bounds:
            return _PointEvaluator(self, xp, coords).value(node.source)

        def keep(xp: Math, coords: Coords, value: Bounds) -> None:
            table.store(xp, flatten(coords, self.shape(node)), value)

        passes = RowPasses(self._machine, node, self.shape(node.source), self.shape(node), source, keep)
        distinct = holds_distinct_inputs(node.source, self.symbols)
        self._steps += passes.steps(distinct, lambda xp: xp.load(self._random_signs, 0) != 0)

    def _terms(
        self, node: Reduce, rule: ReductionRule, earlier: Mapping[str, FlatArray], xp: Math, coords: Coords
    ) -> Totals:
        shape = self.shape(node.source)
        position = flatten([coords[axis] for axis in node.axes], [shape[axis] for axis in node.axes])
        result = flatten([coord for axis, coord in enumerate(coords) if axis not in node.axes], self.shape(node))
        return rule.terms(
            xp, _PointEvaluator(self, xp, coords).value(node.source), position, _load_all(xp, earlier, result)
        )


def _load_all(xp: Math, buffers: Mapping[str, FlatArray], position: Value) -> Totals:
    return {name: xp.load(buffer, position) for name, buffer in buffers.items()}


class _PointEvaluator:
    """The nodes of one shape at one set of coordinates. Every coordinate that is passed on is in range."""

    def __init__(self, reference: Reference, xp: Math, coords: Coords) -> None:
        self.reference, self.xp, self.coords = reference, xp, coords
        self._values: dict[Node, Bounds] = {}
        self._views: dict[tuple[Index, ...], _PointEvaluator] = {}

    def value(self, node: Node) -> Bounds:
        if node not in self._values:
            table, shape = self.reference.tables.get(node), self.reference.shape(node)
            self._values[node] = table.load(self.xp, flatten(self.coords, shape)) if table else self.compute(node)
        return self._values[node]

    def compute(self, node: Node) -> Bounds:
        xp, reference = self.xp, self.reference
        match node:
            case Input():
                source = reference.inputs[node.position]
                steps = [coord * stride for coord, stride in zip(self.coords, source.strides, strict=True)]
                value = exactly(xp.load(source.buffer, sum(steps, np.int64(source.offset))), node.dtype)
                return self._unless_raced(node, value) if node.position in reference.op.updates else value
            case Put():
                return self._unless_raced(node, self._put(node))
            case Scalar():
                number = reference.scalars[node.position]
                return exactly(np.float64(number) if node.dtype.is_float else np.int64(number), node.dtype)
            case Constant():
                return exactly(np.float64(node.value) if node.dtype.is_float else np.int64(node.value), node.dtype)
            case Iota():
                return exactly(self.evaluate(node.value) + np.int64(0), node.dtype)
            case Map():
                args = [self.value(arg) for arg in node.args]
                op = "div_by_reciprocal" if node.by_reciprocal else node.op
                value = apply_map(xp, op, node.args[-1].dtype, node.dtype, reference.op.fast, *args)
                return clamped(xp, value, reference.normalised[node].limit) if node in reference.normalised else value
            case View():
                if node.coords not in self._views:
                    self._views[node.coords] = _PointEvaluator(reference, xp, tuple(map(self.evaluate, node.coords)))
                return self._views[node.coords].value(node.source)
            case Concat():
                return self._concatenate(node)
            case Gather():
                return self._gather(node)
            case Reduce() | RowWise():
                return self.value(node)  # it always has a table
        assert_never(node)

    def _put(self, node: Put) -> Bounds:
        if node.base is None:
            return self.value(node.value)
        xp, rule, old = self.xp, self.reference.puts[node], self.value(node.base)
        if rule.is_empty:
            return old
        written, coords = rule.source(xp, self.coords)
        new = choose(xp, written, _PointEvaluator(self.reference, xp, coords).value(node.value), old)
        return choose(xp, rule.is_unsettled(xp, self.coords), anything(node.dtype), new)

    def _unless_raced(self, node: Input | Put, value: Bounds) -> Bounds:
        """A thread may read an element and then write it. If another's index is the same, that read is a race."""
        earlier = set(node.chain) if isinstance(node, Put) else set()
        for put, rule in self.reference.puts.items():
            if put.indices and put not in earlier and not rule.is_empty and home_of(node) == put.home is not None:
                value = choose(self.xp, rule.is_unsettled(self.xp, self.coords), anything(node.dtype), value)
        return value

    def _along(self, node: Node, axis: int, coord: Value) -> Bounds:
        inside = self.xp.fmax(self.xp.fmin(coord, self.reference.shape(node)[axis] - 1), 0)
        return _PointEvaluator(self.reference, self.xp, (*self.coords[:axis], inside, *self.coords[axis + 1 :])).value(
            node
        )

    def _concatenate(self, node: Concat) -> Bounds:
        result, start, coord = anything(node.dtype), 0, self.coords[node.axis] + np.int64(0)
        for part in node.parts:
            if extent := self.reference.shape(part)[node.axis]:
                value = self._along(part, node.axis, coord - start)
                result = choose(self.xp, coord >= start, value, result) if start else value
                start += extent
        return result

    def _gather(self, node: Gather) -> Bounds:
        xp, index, extent = self.xp, self.value(node.index), self.reference.shape(node.source)[node.axis]
        missing = exactly(NAN if node.dtype.is_float else np.int64(0), node.dtype)
        if extent == 0:
            return NOTHING if node.dtype.is_float else missing
        picks = []
        for end in index.ends:
            value = self._along(node.source, node.axis, xp.where(end < 0, end + extent, end))
            picks.append(choose(xp, (end >= -extent) & (end < extent), value, missing))
        if len(picks) == 1:
            return picks[0]
        return choose(xp, index.single | (index.hi - 1 == index.lo), union(xp, *picks), anything(node.dtype))

    def evaluate(self, index: Index) -> Value:
        """As `Index.evaluate`, for coordinates that are arrays or traced."""
        total: Value = 0
        for monomial, term in index.terms:
            for atom in monomial:
                if atom.on_host:
                    factor = atom.index.evaluate(self.reference.symbols)
                elif isinstance(atom, Symbol):
                    factor = self.coords[int(atom.name[1:])]
                else:
                    assert isinstance(atom, Apply)
                    factor = self._function(atom.function, *map(self.evaluate, atom.args))
                term = factor * term
            total = total + term
        return total

    def _function(self, name: str, *args: Value) -> Value:
        if name in ("min", "max"):
            return (self.xp.fmin if name == "min" else self.xp.fmax)(*args)
        return self.xp.to_int(args[0] >= 0) if name == "step" else FUNCTIONS[name](*args)
