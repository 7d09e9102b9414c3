"""A fact that intervals cannot see: a value over the root of its row's sum of squares is at most 1.

Intervals treat `d` and `sum(d * d)` as independent. Where `d = x - mean(x)` is all rounding error, they would accept
any result, even from a kernel that subtracts one mean and takes the variance about another.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warptune_compiler.core.index import Index, Symbol
from warptune_compiler.graph.nodes import (
    Constant,
    Iota,
    Map,
    Node,
    Reduce,
    Scalar,
    View,
    axis_var,
    own_coords,
    topological,
)
from warptune_compiler.graph.op import Op

MARGIN = 4  # for Welford's method, whose sum of squares is rough where a row spans only a few ulps. Not measured
LEAST_EPSILON = 2.0**-100  # with less, squares that underflow could leave a large quotient


@dataclass(frozen=True)
class Normalised:
    limit: float  # of the magnitude
    squares: Reduce


def normalised_nodes(op: Op, symbols: Mapping[str, int], scalars: Sequence[float]) -> dict[Node, Normalised]:
    """Each `d * rsqrt(c * sum(d * d) + eps)` or `d / sqrt(c * sum(d * d) + eps)`."""
    found, matcher = dict[Node, Normalised](), _Matcher(symbols, scalars)
    for node in topological(op.results):
        if isinstance(node, Map) and node.op in ("mul", "div") and node.dtype.is_float:
            for value, scale in (node.args, node.args[::-1]) if node.op == "mul" else (node.args,):
                if match := matcher.match(value, scale, "rsqrt" if node.op == "mul" else "sqrt"):
                    found[node] = match
    return found


@dataclass(frozen=True)
class _Matcher:
    symbols: Mapping[str, int]
    scalars: Sequence[float]

    def match(self, value: Node, scale: Node, root: str) -> Normalised | None:
        own = own_coords(value.shape)
        node, coords = _behind_views(scale, own)
        if not (isinstance(node, Map) and node.op == root):
            return None
        factor, epsilon = 1.0, 0.0
        node, coords = _behind_views(node.args[0], coords)
        while isinstance(node, Map) and node.op in ("add", "mul", "div"):
            first, second = node.args if node.op == "div" or self._number(node.args[1]) > 0 else node.args[::-1]
            if not (number := self._number(second)) > 0:
                return None
            if node.op == "add":
                epsilon += factor * number
            else:
                factor *= number if node.op == "mul" else 1 / number
            node, coords = _behind_views(first, coords)
        if not (isinstance(node, Reduce) and node.kind == "sum" and epsilon >= LEAST_EPSILON and 2**-41 < factor <= 1):
            return None
        squared = isinstance(node.source, Map) and node.source.op == "mul" and node.source.args == (value, value)
        same_row = coords == tuple(coord for axis, coord in enumerate(own) if axis not in node.axes)
        return Normalised(MARGIN / math.sqrt(factor), node) if squared and same_row else None

    def _number(self, node: Node) -> float:
        """The value of a node that is one number throughout, or else NaN."""
        while isinstance(node, View) or (isinstance(node, Map) and node.op == "cast" and _is_wide_float(node)):
            node = node.operands[0]
        if isinstance(node, Iota) and not node.shape:
            return float(node.value.evaluate(self.symbols))
        if isinstance(node, Scalar):
            return self.scalars[node.position]
        return float(node.value) if isinstance(node, Constant) else math.nan


def _is_wide_float(node: Node) -> bool:
    return node.dtype.is_float and node.dtype is node.dtype.compute


def _behind_views(node: Node, coords: tuple[Index, ...]) -> tuple[Node, tuple[Index, ...]]:
    while isinstance(node, View):
        values: dict[Symbol, Index] = {axis_var(axis, extent): coords[axis] for axis, extent in enumerate(node.shape)}
        coords = tuple(coord.substitute(values) for coord in node.coords)
        node = node.source
    return node, coords
