"""Results that hold the same data in different orders, from one reading of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..core.coordinates import flatten, unflatten
from ..core.index import Index, Var
from ..graph.nodes import BaseNode, Node, Shape, View, own_coords
from ..graph.op import Op
from .evaluate import Coords, ValueBuilder
from .permutations import inverse
from .pieces import Piece
from .stages.pointwise import Transposition, pointwise_stage


def in_one_order(pieces: Sequence[Piece], builder: ValueBuilder) -> list[Piece] | None:
    """If one piece permutes an operand that others read in order: that piece, then the others in its order."""
    position = Var("position", pieces[0].node.numel)
    if len(pieces) < 2 or position.hi < 1 or any(piece.output is None for piece in pieces):
        return None
    orders: dict[Piece, list[tuple[BaseNode, Index]]] = {}
    for piece in pieces:
        reads = builder.value(piece.node, unflatten(position.index, piece.node.shape)).reads
        whole = [read for read in reads if read.source.numel == position.extent and not read.args]
        orders[piece] = [(read.source, flatten(read.coords, read.source.shape)) for read in whole]
    for lead in pieces:
        for source, moved in orders[lead]:
            others = [piece for piece in pieces if (source, moved) not in orders[piece]]
            straight = [piece for piece in others if (source, position.index) in orders[piece]]
            if straight and builder.overflow.is_safe(moved) and inverse(moved, position):
                rest = [piece for piece in pieces if piece is not lead]
                return [lead, *(_moved(p, lead.node.shape, moved, position) if p in straight else p for p in rest)]
    return None


def _moved(piece: Piece, shape: Shape, moved: Index, position: Var) -> Piece:
    node = piece.node

    def place(coords: Coords) -> Coords:
        return unflatten(moved.substitute({position: flatten(coords, shape)}), node.shape)

    return piece.beneath(View(node.dtype, shape, node, place(own_coords(shape))), place)


def tile_view(
    op: Op, pieces: Sequence[Piece], reduced: Sequence[Node], new_builder: Callable[[], ValueBuilder]
) -> Transposition | None:
    """Tiles that write the pieces, and meet each element of the `reduced` nodes once."""
    unwritten = len(op.results) + 1  # no output has such a number
    stand_ins = [Piece.of(node, unwritten + number) for number, node in enumerate(reduced)]
    aligned = in_one_order([*pieces, *stand_ins], new_builder())
    view = aligned and pointwise_stage(op, aligned, new_builder).transposition
    if not view:
        return None
    values = {write.output: write.value for write in view.stage.writes}
    view.stage.writes = [write for write in view.stage.writes if (write.output or 0) < unwritten]
    return replace(view, reduced=tuple(values[piece.output] for piece in stand_ins))
