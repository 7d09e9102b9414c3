"""Which nodes are computed once, by one kernel. All others are recomputed wherever they are used."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import assert_never

from ..core.index import Index
from ..graph.nodes import Concat, Constant, Gather, Input, Iota, Map, Node, Put, Reduce, RowWise, Scalar, View

# These limits are judgements, not measurements. Changing one changes plans, and so what stored schedules mean.
SMALL_REDUCTION = 8  # elements, up to which a reduction may be inlined
MOST_COPIES = 64  # of one node in the code, through views and inlined reductions
MOST_GATHERED_COPIES = 8  # of a node under DEEP_GATHERS gathers, where each copy is a chain of dependent loads
DEEP_GATHERS = 4
MOST_INLINED_NODES = 2000  # in all copies of an inlined reduction
MOST_SWEEPS = 6  # dependent reductions, after which costly values are stored
MOST_RECOMPUTED = 16  # nodes of a value that is needed again after that many sweeps
MOST_NESTED_INDICES = 12  # views that divide, one on top of another
MOST_CHAINED_LOOKUPS = 8  # each the index of the next; every one recomputes the range checks of those before it


def nominal(index: Index) -> int:
    """A stand-in for dynamic sizes, since a plan may not depend on their listed values."""
    return index.evaluate(defaultdict(lambda: 1024))


def choose_cuts(order: list[Node], results: tuple[Node, ...], inline: bool) -> set[Node]:
    """Reductions that are not inlined, and values whose recomputation would make the code grow faster than linearly."""
    cuts = _cut_copies(order, results, inline)
    nesting: dict[Node, int] = {}
    lookups: dict[Node, int] = {}
    for node in order:
        nesting[node] = max((nesting[operand] for operand in node.operands), default=0) + _nests(node)
        lookups[node] = max((lookups[operand] for operand in node.operands), default=0)
        if isinstance(node, Gather):
            lookups[node] = max(lookups[node], lookups[node.index] + 1)
        if node in cuts or nesting[node] > MOST_NESTED_INDICES or lookups[node] > MOST_CHAINED_LOOKUPS:
            cuts.add(node)
            nesting[node] = lookups[node] = 0
    _cut_long_chains(order, cuts)
    return cuts


def _cut_long_chains(order: list[Node], cuts: set[Node]) -> None:
    """After each `MOST_SWEEPS` dependent reductions, store every costly value that is still needed.

    Storing only one would leave later kernels to recompute the others from the program's start.
    """
    sweeps: dict[Node, int] = {}
    size: dict[Node, int] = {}
    for node in order:
        sweeps[node] = max((sweeps[operand] for operand in node.operands), default=0)
        for operand in node.operands:
            while isinstance(operand, View) and operand not in cuts:
                operand = operand.source
            crosses = sweeps[operand] // MOST_SWEEPS < sweeps[node] // MOST_SWEEPS
            if crosses and size[operand] > MOST_RECOMPUTED and _computes(operand):
                cuts.add(operand)
        sweeps[node] += isinstance(node, Reduce | RowWise) and node in cuts
        size[node] = min(1 + sum(size[operand] for operand in node.operands if operand not in cuts), len(order))


def _computes(node: Node) -> bool:
    """Whether storing it saves any code. Reductions are cut by a rule of their own."""
    match node:
        case Map() | Concat() | Gather():
            return True
        case View() | Input() | Constant() | Scalar() | Iota() | Reduce() | RowWise() | Put():
            return False
    assert_never(node)


def _moves(node: Node, position: int) -> bool:
    """Whether the node reads that operand at coordinates that no other node shares."""
    match node:
        case Concat():
            return True
        case Gather():
            return position == 0
        case Map() | View() | Input() | Constant() | Scalar() | Iota() | Reduce() | RowWise() | Put():
            return False
    assert_never(node)


def _nests(node: Node) -> bool:
    coords = node.coords if isinstance(node, View) else ()
    return any(coord.arguments for coord in coords)


def _cut_copies(order: list[Node], results: tuple[Node, ...], inline: bool) -> set[Node]:
    """Count the paths of coordinate changes from a kernel's domain to each node. Each path is a copy of its code."""
    size: dict[Node, int] = {}
    for node in order:
        size[node] = min(1 + sum(size[operand] for operand in node.operands), len(order))
    names: dict[object, int] = {}
    paths: dict[Node, set[int]] = defaultdict(set)
    gathers: Counter[Node] = Counter()  # the most gathers whose source a node is in, within one kernel
    repeated: set[Node] = set()
    cuts: set[Node] = set()

    def path(*parts: object) -> int:
        return names.setdefault(parts, len(names))

    for result in results:
        paths[result].add(path(result.shape))
    for node in reversed(order):
        reached = paths.pop(node)
        most_copies = MOST_GATHERED_COPIES if gathers[node] >= DEEP_GATHERS else MOST_COPIES
        if isinstance(node, Reduce):
            extent = node.extent.value
            copies = len(reached) * (extent or 0)
            small = extent is not None and extent <= SMALL_REDUCTION and inline and node not in repeated
            if extent in (0, 1) or (small and copies <= MOST_COPIES and copies * size[node] <= MOST_INLINED_NODES):
                reached = {path(node.axes, step, p) for p in reached for step in range(extent or 1)}
            else:
                cuts.add(node)
                reached = {path(node.source.shape)}
        elif isinstance(node, Put):
            cuts.add(node)
            reached = {path(node.value.shape)}
        elif isinstance(node, RowWise):
            cuts.add(node)
            reached = {path(node.source.shape)}
        elif len(reached) > most_copies and _computes(node):
            cuts.add(node)
            reached = {path(node.shape)}
        if isinstance(node, View):
            reached = {path(node.coords, p) for p in reached}
        for position, operand in enumerate(node.operands):
            moved = _moves(node, position)
            paths[operand] |= {path(node, position, p) for p in reached} if moved else reached
            above = 0 if node in cuts else gathers[node]
            gathers[operand] = max(gathers[operand], above + (moved and isinstance(node, Gather)))
            widened = isinstance(node, View | Gather) and nominal(node.numel) > nominal(operand.numel)
            if widened or (node in repeated and node not in cuts):
                repeated.add(operand)
    return cuts
