"""Test data for the inputs that say where a write lands: distinct positions, spread over the whole axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from warptune_compiler.graph.nodes import Concat, Constant, Gather, Input, Map, Node, Put, View, axis_var, topological
from warptune_compiler.graph.op import Op

from .machine import Math, Value

_ANY_LENGTH = 2**20  # for what only its remainder is taken of
_MOST_STEP = 2**22  # times a position in a tensor, this stays within 64 bits


@dataclass(frozen=True)
class Positions:
    """What one input holds."""

    limit: int  # the length of the axis that it ends up indexing
    alone: bool  # it is a write's one index, as it is: so it may be negative or out of range, and must not repeat

    def draw(self, xp: Math, place: Value, count: int, negative: Value, stray: Value) -> Value:
        """For `place` below `count`. Where the axis is too short for all, an index that is alone leaves its range."""
        period = max(self.limit, count if self.alone else 1, 1)
        step = next(k for k in itertools.count(min(int(period * 0.618), _MOST_STEP)) if math.gcd(k, period) == 1)
        index = (place * step + period // 3) % period
        if not self.alone:
            return index
        index = xp.where(negative & (index < self.limit), index - self.limit, index)
        return xp.where(stray, xp.where(place & 1 == 0, self.limit + place, -self.limit - 1 - place), index)


def write_indices(op: Op, symbols: Mapping[str, int]) -> dict[int, Positions]:
    """By the position of the input. Where an index is computed, its limit is worked back through the arithmetic."""
    wanted: dict[Node, Positions] = {}

    def want(node: Node, limit: int, alone: bool = False) -> None:
        if node.dtype.is_integer:
            known = wanted.get(node, Positions(limit, alone))
            wanted[node] = Positions(min(known.limit, limit), known.alone or alone)

    for node in reversed(topological(op.results)):
        if isinstance(node, Put):
            for index, length in zip(node.indices, node.lengths, strict=True):
                want(index, length.evaluate(symbols), len(node.indices) == 1 and not _has_rows_of_its_own(node))
        if (need := wanted.get(node)) is None:
            continue
        match node:
            case Map(op="add", args=(rows, x)) if pitch := _pitch(rows):  # a row's start, and a place in that row
                want(rows, need.limit)
                want(x, pitch)
            case Map(op="mul", args=(Constant(value=number), x) | (x, Constant(value=number))) if number > 0:
                want(x, need.limit // int(number))
            case Map(op="floordiv", args=(x, Constant(value=number))) if number > 0:
                want(x, need.limit * int(number))
            case Map(op="mod"):
                wanted.setdefault(node.args[0], Positions(_ANY_LENGTH, False))
            case View() | Concat() | Map(op="cast" | "where"):
                for operand in node.operands:
                    want(operand, need.limit, need.alone)
            case Map():
                for operand in node.operands:
                    want(operand, need.limit)
            case Gather():
                want(node.source, need.limit, need.alone)
                want(node.index, node.source.shape[node.axis].evaluate(symbols))
    inputs = [(node, need) for node, need in wanted.items() if isinstance(node, Input)]
    return {node.position: Positions(min(need.limit, node.dtype.limits[1]), need.alone) for node, need in inputs}


def _pitch(node: Node) -> int:
    """The constant that the node is a multiple of, or 0."""
    while isinstance(node, View):
        node = node.source
    factors = node.args if isinstance(node, Map) and node.op == "mul" else ()
    return max([0, *(int(factor.value) for factor in factors if isinstance(factor, Constant))])


def _has_rows_of_its_own(put: Put) -> bool:
    """Whether another coordinate moves with the index, as in `x[arange(B), column]`, so that the index may repeat."""
    index = put.indices[0]
    moving = {leaf for coord in index.coords for leaf in coord.leaves} if isinstance(index, View) else None
    used = {leaf for coord in put.coords for leaf in coord.leaves}
    own = {axis_var(axis, extent) for axis, extent in enumerate(put.value.shape)}
    return bool(used & own if moving is None else used & own & moving)
