"""Which outputs of earlier kernels a kernel reads, in place of computing their values again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ..core.casts import convert
from ..core.dtypes import DType
from ..core.scalar import SCALAR_FUNCTIONS
from ..graph.nodes import Constant, Map, Node, View, own_coords, topological
from .cuts import nominal
from .evaluate import ValueBuilder
from .pieces import moved_position
from .values import Read, WrittenOutput, ordered

MOST_TRIED = 8  # outputs, for one kernel
SMALL_SHARE = 4  # an operand with so many times fewer elements than an output counts as free


def recoverable(result: Node) -> Iterator[Node]:
    """The nodes whose every bit the result holds, in row-major order: itself, and what it only reshapes or narrows."""
    while True:
        yield result
        match result:
            case View(source=source) if source.numel == result.numel and _keeps_order(result):
                result = source
            case Map(op="cast", args=(source,)) if _is_exact(source, result.dtype):
                result = source
            case _:
                return


def _keeps_order(view: View) -> bool:
    moved, position = moved_position(view)
    return moved == position.index


def _is_exact(node: Node, dtype: DType) -> bool:
    """Whether the node only chooses among values of that narrow float, as `relu` and `where` do."""
    stack, seen = [node], {node}
    while stack:
        match stack.pop():
            case Constant(value=value) if convert(value, dtype) == value:
                pass
            case Map(op="cast", args=(source,)) if source.dtype is dtype:
                pass
            case Map(op=op, args=args) if op in SCALAR_FUNCTIONS and SCALAR_FUNCTIONS[op].selects:
                stack += [arg for arg in args[op == "where" :] if arg not in seen]
                seen.update(args)
            case _:
                return False
    return dtype.compute is node.dtype


def worth_reading(
    roots: Sequence[Node],
    written: Mapping[Node, WrittenOutput],
    new_builder: Callable[[Mapping[Node, WrittenOutput]], ValueBuilder],
) -> dict[Node, WrittenOutput]:
    """Those of `written` that leave a kernel with fewer bytes to read for `roots`.

    Small operands do not count, so the answer depends on types and structure, and hardly on sizes.
    """

    def reads(chosen: dict[Node, WrittenOutput]) -> list[Read]:
        builder = new_builder(chosen)
        values = ordered(builder.value(root, own_coords(root.shape), compute=root in builder.stored) for root in roots)
        return [value for value in values if isinstance(value, Read)]

    def load(found: list[Read], beside: Node) -> int:
        sizes = [(nominal(read.source.numel), read.dtype.itemsize) for read in found]
        least, most = nominal(beside.numel) / SMALL_SHARE, nominal(roots[0].numel)
        return sum(min(count, most) * itemsize for count, itemsize in sizes if count > least)

    chosen: dict[Node, WrittenOutput] = {}
    candidates = [node for node in reversed(topological(roots)) if node in written][:MOST_TRIED] if written else []
    before = reads(chosen) if candidates else []
    for node in candidates:
        trial = chosen | {node: written[node]}
        if load(after := reads(trial), node) < load(before, node):
            chosen, before = trial, after
    return chosen
