"""Saves a sweep over rows too long to hold, under `batch_invariant`, where no online form may.

Each run of a fixed length takes its own mean or max, and the runs' results are then moved to the row's. The runs are
subtrees of the column tree, and the choice depends on the row's length alone, so no schedule or batch changes a bit.
"""

from __future__ import annotations

import math

from ..core.coordinates import unflatten
from ..core.dtypes import BOOL
from ..core.index import Index, Symbol, const
from ..core.targets import KIB
from ..graph.nodes import (
    Constant,
    Map,
    Node,
    Reduce,
    View,
    axis_var,
    interleave,
    own_coords,
    topological,
    with_operands,
)

LONGEST_HELD = 1760 * KIB  # by a cluster of an H100. Changing any of these changes results' bits
LONGEST_RUN, SHORTEST_RUN = 4096, 256


def in_runs(results: tuple[Node, ...], itemsize: int) -> tuple[Node, ...]:
    """Rewrite each long `sum((v - mean(v))**2)` and `sum(exp(v - max(v)))`. `itemsize` is the rows' in memory."""
    order = topological(results)
    outer = {node: found for node in order if isinstance(node, Reduce) and (found := _match(node, itemsize))}
    inner = {total for total, _ in outer.values()}
    new: dict[Node, Node] = {}
    runs: dict[Reduce, Reduce] = {}  # of an inner total, each run's own
    for old in order:
        node = with_operands(old, tuple(new[operand] for operand in old.operands))
        if isinstance(old, Reduce) and isinstance(node, Reduce) and old in inner:
            runs[old] = _over_last(_cut(node), node.kind)
            node = _over_last(runs[old], node.kind)
        elif isinstance(old, Reduce) and isinstance(node, Reduce) and old in outer:
            total, centre = outer[old]
            of_run = runs[total]
            of_row = _cut(Reduce(node.dtype, node.shape, "sum", new[centre], node.axes))
            first = View(node.dtype, of_run.shape, of_row, (*own_coords(of_run.shape), const(0)))
            node = _over_last((_squares if total.kind == "sum" else _exponentials)(of_run, first), "sum")
        new[old] = node
    return tuple(new[result] for result in results)


def _match(node: Reduce, itemsize: int) -> tuple[Reduce, Node] | None:
    """The inner total, and what the row subtracts from its values."""
    length = node.extent.value or 0
    if not node.pairwise or node.kind != "sum" or length * itemsize <= LONGEST_HELD or length % SHORTEST_RUN:
        return None
    match node.source:
        case Map(op="exp", args=(Map(op="sub", args=(v, View() as centre)),)):
            kind = "max"
        case Map(op="mul", args=(Map(op="sub", args=(v, View() as centre)) as gap, same)) if gap is same:
            kind = "sum"
        case _:
            return None
    own, total = own_coords(centre.shape), centre.source
    kept, at = tuple(coord for axis, coord in enumerate(own) if axis not in node.axes), centre.coords
    divided = False
    while not isinstance(total, Reduce):
        if isinstance(total, View):
            places: dict[Symbol, Index] = {axis_var(axis, n): at[axis] for axis, n in enumerate(total.shape)}
            at, total = tuple(coord.substitute(places) for coord in total.coords), total.source
        elif isinstance(total, Map) and total.op == "div" and not divided and _is_count(total.args[1], length):
            total, divided = total.args[0], True
        else:
            return None
    same_row = (total.kind, total.source, total.axes, at) == (kind, v, node.axes, kept)
    return (total, centre) if same_row and divided == (kind == "sum") else None


def _is_count(node: Node, length: int) -> bool:
    return isinstance(node, Constant) and abs(node.value - length) <= length * 2**-24


def _cut(node: Reduce) -> View:
    """The source, with the kept axes first, then an axis of runs, then the runs."""
    length = node.extent.constant
    run = math.gcd(length, LONGEST_RUN)
    shape = (*node.shape, const(length // run), const(run))
    *kept, number, place = own_coords(shape)
    reduced = unflatten(number * run + place, [node.source.shape[axis] for axis in node.axes])
    return View(node.source.dtype, shape, node.source, interleave(node, kept, reduced))


def _over_last(source: Node, kind: str) -> Reduce:
    return Reduce(source.dtype, source.shape[:-1], kind, source, (len(source.shape) - 1,), pairwise=kind == "sum")


def _apply(op: str, *args: Node | float) -> Map:
    like = next(arg for arg in reversed(args) if not isinstance(arg, float | int))
    operands = tuple(Constant(like.dtype, like.shape, float(a)) if isinstance(a, float | int) else a for a in args)
    return Map(BOOL if op == "eq" else like.dtype, like.shape, op, operands)


def _less(values: Node, pivot: Node) -> Map:
    return _apply("sub", values, View(pivot.dtype, values.shape, pivot, own_coords(values.shape)[:-1]))


def _squares(sums: Reduce, mean: Node) -> Node:
    """Each run's squared deviations from the row's mean, as `Welford` moves its own."""
    count = sums.extent.constant
    pivot = _apply("div", sums, count)
    gaps, shift = _less(sums.source, pivot), _apply("sub", pivot, mean)
    deviations, squares = _over_last(gaps, "sum"), _over_last(_apply("mul", gaps, gaps), "sum")
    moved = _apply("add", deviations, _apply("fma", shift, count, deviations))
    return _apply("maximum", _apply("fma", shift, moved, squares), 0)


def _exponentials(tops: Reduce, top: Node) -> Node:
    """A run of -inf must weigh 0, as in `OnlineSoftmax`."""
    pivot = _apply("where", _apply("eq", tops, -math.inf), 0, tops)
    total = _over_last(_apply("exp", _less(tops.source, pivot)), "sum")
    return _apply("mul", total, _apply("exp", _apply("sub", tops, top)))
