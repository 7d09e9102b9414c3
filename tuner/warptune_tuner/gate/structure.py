"""What the gate needs to know about an op's graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import assert_never

from warptune_compiler.core.dtypes import DType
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
    topological,
)
from warptune_compiler.graph.op import Op

# Beyond these, a node's bounds are stored and not recomputed. Chosen, not measured.
MAX_READINGS = 16  # of one node at different coordinates, in one pass
MAX_DEPTH = 200  # of nodes, well within Python's limit on recursion


def reachable(roots: Iterable[Node], through: Callable[[Node], Iterable[Node]]) -> set[Node]:
    seen, stack = set(), list(roots)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            stack += through(node)
    return seen


def _elementwise(node: Node) -> tuple[Node, ...]:
    match node:
        case Map() | View() | Concat() | Gather() | Put():
            return node.operands
        case Reduce() | RowWise() | Input() | Scalar() | Constant() | Iota():
            return ()
    assert_never(node)


def _unchanged(node: Node) -> Node:
    """The node that this is a view or cast of."""
    while isinstance(node, View) or (isinstance(node, Map) and node.op == "cast"):
        node = node.operands[0]
    return node


def _may_be_uncertain(node: Node) -> bool:
    return any(part.dtype.is_float or isinstance(part, Reduce | RowWise) for part in reachable([node], _elementwise))


def _coordinate_changes(node: Node, position: int) -> list[object]:
    """A key for each set of coordinates at which the node reads that operand. None stands for its own."""
    match node:
        case View():
            return [node.coords]
        case Concat():
            return [(node, position)]
        case Put():
            return [(node, position)] if node.base and position <= len(node.indices) else [None]
        case Gather() if position == 0:
            return [(node, 0), (node, 1)] if _may_be_uncertain(node.index) else [node]
        case Map() | Gather() | Reduce() | RowWise() | Input() | Scalar() | Constant() | Iota():
            return [None]
    assert_never(node)


def stored_nodes(op: Op) -> list[Node]:
    """The nodes whose bounds are kept, operands first: reductions, and any that would make one pass too big.

    A reading of a node is a stored node or result, and the path of coordinate changes that leads from it to the node.
    """
    paths: dict[tuple[object, ...], int] = {}
    readings: dict[Node, set[tuple[Node, int]]] = {node: {(node, -1)} for node in op.results}
    depths = dict.fromkeys(op.results, 0)
    stored = []
    for node in reversed(topological(op.results)):
        reached, depth = readings.pop(node), depths.pop(node)
        too_costly = depth >= MAX_DEPTH or max(Counter(root for root, _ in reached).values()) > MAX_READINGS
        if isinstance(node, View):
            too_costly = depth >= MAX_DEPTH + 20  # its source is the better one to keep: a broadcast can be huge
        if isinstance(node, Reduce | RowWise) or (too_costly and node.operands):
            stored.append(node)
            reached, depth = {(node, -1)}, 0
        for position, operand in enumerate(node.operands):
            changes = _coordinate_changes(node, position)
            readings.setdefault(operand, set()).update(
                (root, path if change is None else paths.setdefault((path, change), len(paths)))
                for root, path in reached
                for change in changes
            )
            depths[operand] = max(depths.get(operand, 0), depth + 1)
    return stored[::-1]


def rewritable_sums(op: Op) -> set[Node]:
    """Sums that may be fused with an earlier reduction over the same axes: a mean and its variance, or a softmax's."""
    found: set[Node] = set()
    for node in topological(op.results):
        if isinstance(node, Reduce) and node.kind == "sum" and node.dtype.is_float:
            for other in reachable([node.source], _elementwise):
                if isinstance(other, Reduce) and other.extent == node.extent and other.kind in ("sum", "max"):
                    maps = {part.op for part in reachable([node.source], _elementwise) if isinstance(part, Map)}
                    if other.kind == "sum" or maps & {"exp", "exp2"}:
                        found |= {node, other}
    return found


def holds_distinct_inputs(node: Node, symbols: Mapping[str, int]) -> bool:
    """Whether this holds elements of a signed input, without a broadcast that would repeat them."""
    while isinstance(node, View) or (isinstance(node, Map) and node.op == "cast" and node.dtype.is_float):
        if isinstance(node, View):
            used = {leaf.name for coord in node.coords for leaf in coord.leaves}
            repeats = any(f"i{axis}" not in used and n.evaluate(symbols) > 1 for axis, n in enumerate(node.shape))
            if repeats or node.numel.evaluate(symbols) > node.source.numel.evaluate(symbols):
                return False
        node = node.operands[0]
    return isinstance(node, Input) and node.dtype.is_signed


def index_limits(op: Op, symbols: Mapping[str, int]) -> dict[int, int]:
    """For each input that picks positions, by a gather or by a comparison with `arange`: how many there are."""

    def sources(node: Node) -> tuple[Node, ...]:
        if isinstance(node, Gather):
            return (node.source,)
        return tuple(part for part in _elementwise(node) if not part.dtype.is_float and part.dtype is not DType.BOOL)

    gathered: dict[int, int] = {}
    compared: dict[int, int] = {}

    def note(limits: dict[int, int], index: Node, extent: int) -> None:
        for node in reachable([index], sources):
            if isinstance(node, Input) and not node.dtype.is_float and node.dtype is not DType.BOOL:
                limits[node.position] = min(limits.get(node.position, extent), extent)

    for node in topological(op.results):
        if isinstance(node, Gather):
            note(gathered, node.index, node.source.shape[node.axis].evaluate(symbols))
        elif isinstance(node, RowWise) and node.kind == "bincount":
            bins = node.shape[-1].evaluate(symbols)
            note(compared, node.source, bins + 1 + bins // 16)  # some ids are not counted
        elif isinstance(node, Map) and node.op in ("eq", "ne", "lt", "le", "gt", "ge"):
            for positions, other in (node.args, node.args[::-1]):
                if isinstance(positions := _unchanged(positions), Iota):
                    used = {leaf.name for leaf in positions.value.leaves}
                    extents = [n.evaluate(symbols) for axis, n in enumerate(positions.shape) if f"i{axis}" in used]
                    if extents:
                        note(compared, other, max(extents))
    return compared | gathered


def wrapping_inputs(op: Op) -> set[int]:
    """The inputs that index a gather as they are, where a negative value counts from the end, or that are counted."""
    indices = [_unchanged(node.index) for node in topological(op.results) if isinstance(node, Gather)]
    counted = [node for node in topological(op.results) if isinstance(node, RowWise) and node.kind == "bincount"]
    indices += [_unchanged(node.source) for node in counted]
    return {index.position for index in indices if isinstance(index, Input) and index.dtype.is_signed}


def touched_bytes(op: Op, symbols: Mapping[str, int]) -> int:
    """At most how much one call reads and writes: less than its tensors where it slices or gathers."""
    needed = Counter({node: node.numel.evaluate(symbols) for node in op.results[: len(op.outputs)]})
    total = op.written_bytes(symbols)
    for node in reversed(topological(op.results)):
        count = min(needed[node], node.numel.evaluate(symbols))
        if isinstance(node, Input):
            total += count * node.dtype.itemsize
        if isinstance(node, Put):
            needed.update(dict.fromkeys((node.value, *node.indices), node.value.numel.evaluate(symbols)))
            needed.update({node.base: count} if node.base else {})
            continue
        for operand in set(node.operands):
            needed[operand] += count * (node.extent.evaluate(symbols) if isinstance(node, Reduce | RowWise) else 1)
    return total
