"""Other ways to write a result: through its last reshapes and transposes, and part by part.

A kernel that computes an element anyway can then store it wherever the result wants it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ..core.coordinates import flatten, unflatten
from ..core.index import ONE, ZERO, Index, Symbol, Var, exact_quotient
from ..graph.nodes import Concat, Constant, Map, Node, Shape, View, axis_var, own_coords
from .evaluate import Coords
from .permutations import inverse

MOST_STRIPS = 8  # elements of one result that a point, or a row, may write; not measured
MOST_PEELED = 8  # views and functions on top of a result

Place = Callable[[Coords], Coords]


@dataclass(frozen=True)
class Piece:
    """All of `node` goes into `whole`, which is `Op.outputs[output]`, or a workspace if `output` is None."""

    node: Node
    output: int | None
    whole: Node
    place: Place = lambda coords: coords  # from coordinates in `node` to those in `whole`

    @staticmethod
    def of(node: Node, output: int | None) -> Piece:
        return Piece(node, output, node)

    @property
    def is_part(self) -> bool:
        return self.node.numel != self.whole.numel

    def beneath(self, node: Node, place: Place) -> Piece:
        return Piece(node, self.output, self.whole, lambda coords: self.place(place(coords)))

    def slice(self, shape: Shape, place: Place) -> Piece:
        return self.beneath(View(self.node.dtype, shape, self.node, place(own_coords(shape))), place)


def peelings(piece: Piece, is_cut: Callable[[Node], bool]) -> Iterator[Piece]:
    """The piece itself, and then without each further reshape or transpose."""
    yield piece
    for _ in range(MOST_PEELED if piece.output is not None else 0):
        view = surfaced(piece.node, is_cut)
        if not isinstance(view, View) or (place := _undoing(view)) is None:
            return
        piece = piece.beneath(view.source, place)
        yield piece


def surfaced(node: Node, is_cut: Callable[[Node], bool], depth: int = MOST_PEELED) -> View | Concat | None:
    """The node as a view or a concatenation. Casts, and other functions of one tensor, go beneath that."""
    if is_cut(node) or not depth:
        return None
    if not isinstance(node, Map):
        return node if isinstance(node, View | Concat) else None
    tensors = {arg for arg in node.args if not isinstance(arg, Constant)}
    top = surfaced(tensors.pop(), is_cut, depth - 1) if len(tensors) == 1 else None

    def applied(x: Node) -> Node:
        args = tuple(replace(arg, shape=x.shape) if isinstance(arg, Constant) else x for arg in node.args)
        return replace(node, shape=x.shape, args=args)

    if isinstance(top, View):
        return replace(top, dtype=node.dtype, source=applied(top.source))
    return top and replace(top, dtype=node.dtype, parts=tuple(map(applied, top.parts)))


def moved_position(view: View) -> tuple[Index, Var]:
    """The row-major position in the source, in terms of that in the view."""
    position = Var("position", view.numel)
    own = zip(view.shape, unflatten(position.index, view.shape), strict=True)
    at: dict[Symbol, Index] = {axis_var(axis, extent): coord for axis, (extent, coord) in enumerate(own)}
    return flatten(view.coords, view.source.shape).substitute(at), position


def _undoing(view: View) -> Place | None:
    """From the source's coordinates to the view's, if it has each element once."""
    if view.numel != view.source.numel or view.numel.hi <= 1:
        return None
    own = [axis_var(axis, extent).index for axis, extent in enumerate(view.shape)]
    if sorted(c.key for c in view.coords if c != ZERO) == sorted(c.key for c in own if c != ZERO):  # a transpose
        return lambda coords: tuple(ZERO if c == ZERO else coords[view.coords.index(c)] for c in own)
    back = inverse(*moved_position(view))
    return (lambda coords: unflatten(back(flatten(coords, view.source.shape)), view.shape)) if back else None


def parts_of(piece: Piece, is_cut: Callable[[Node], bool]) -> list[Piece]:
    """Those of a concatenation."""
    node, parts, start = surfaced(piece.node, is_cut), [], ZERO
    if not isinstance(node, Concat):
        return []
    for part in node.parts:
        parts.append(piece.beneath(part, along(node.axis, 1, start)))
        start += part.shape[node.axis]
    return parts


def along(axis: int, step: int, start: Index) -> Place:
    """From a slice's coordinates to the tensor's."""
    return lambda coords: (*coords[:axis], coords[axis] * step + start, *coords[axis + 1 :])


def strips(shape: Shape, axis: int, count: int) -> Iterator[tuple[Shape, list[Place]]]:
    """Ways to cut an axis into that many equal slices, interleaved or end to end: their shape, and where each lies."""
    length = exact_quotient(shape[axis], ONE * count)
    if length is not None:
        narrow = (*shape[:axis], length, *shape[axis + 1 :])
        yield narrow, [along(axis, count, ONE * k) for k in range(count)]
        if length != ONE:
            yield narrow, [along(axis, 1, length * k) for k in range(count)]


def small_ratio(many: Index, few: Index) -> int | None:
    """`many` over `few`, if that is a fixed number of strips."""
    ratio = exact_quotient(many, few)
    return ratio.value if ratio is not None and ratio.value in range(2, MOST_STRIPS + 1) else None
