"""Writes to the graph.

A write through indices is a `Put`, and what reads its result waits for it. A write through slices is also a plain
choice between the old and the new elements, which fuses with whatever reads it. It is a `Put` only for an input's sake.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..core.dtypes import BOOL, I64
from ..core.index import ONE, ZERO, Index, Symbol, const, maximum, minimum, never_negative, step
from ..graph.nodes import Concat, Input, Iota, Node, Put, Shape, View, axis_var, own_coords
from .extents import resolve
from .graph_builder import GraphBuilder, replaced, reshaped_coords
from .terms import Definition, InputTerm, PutTerm, ReshapeTerm, TakeTerm, Term, ViewTerm

_MOST_PHASES = 8  # a longer step is not written as an interleaving; not measured


class PutExpander:
    def __init__(self, graph: GraphBuilder, definition: Definition, nodes: Mapping[Term, Node]) -> None:
        """`nodes` fills up as the terms are expanded, operands first."""
        self._graph, self._nodes, self._definition = graph, nodes, definition
        self._homes = _homes(definition)
        self._puts: dict[Term, Put] = {}

    def expand(self, term: PutTerm) -> Node:
        """The node that readers of the term see."""
        if term in self._homes or _has_indices(term):
            self._puts[term] = self._put(term, self._homes.get(term))
        if _has_indices(term):
            return self._puts[term]
        new = self._nodes[term.args[2]]
        for view in term.steps:
            old = self._nodes[view.args[0]]
            new = (
                _within(self._graph, old, view, new)
                if isinstance(view, ViewTerm)
                else _reshape(self._graph, new, old.shape)
            )
        return new

    def results(self) -> Iterator[Node]:
        """Those of the op. One that is a `Put` has that result's own memory as its home."""
        for home, term in enumerate(self._definition.outputs.values(), len(self._definition.inputs)):
            node = self._nodes[term]
            elsewhere = isinstance(node, Put) and node.home != home
            yield View(node.dtype, node.shape, node, own_coords(node.shape)) if elsewhere else node
        for home, term in self._definition.updates.items():
            yield self._resident(term, home, may_stay=False)

    def _resident(self, term: Term, home: int | None, may_stay: bool = True) -> Input | Put:
        """The term's value in that memory: copied there, unless it is there already."""
        node = self._nodes[term]
        if term in self._homes and self._homes[term] == home:
            return self._puts[term]
        if may_stay and isinstance(node, Input) and node.position == home:
            return node
        return Put(node.dtype, node.shape, None, node, (), (), own_coords(node.shape), home)

    def _put(self, term: PutTerm, home: int | None) -> Put:
        graph, value = self._graph, self._nodes[term.args[2]]
        domain, indices, lengths = value.shape, list[Node](), list[Index]()
        coords = own_coords(domain)
        for view in term.steps:
            source = self._nodes[view.args[0]].shape
            if isinstance(view, ViewTerm):
                coords = tuple(resolve(start) + (ZERO if k is None else coords[k] * by) for start, by, k in view.walks)
            elif isinstance(view, ReshapeTerm):
                shape = self._nodes[view].shape
                at: dict[Symbol, Index] = {axis_var(k, extent): coords[k] for k, extent in enumerate(shape)}
                coords = tuple(coord.substitute(at) for coord in reshaped_coords(source, shape))
            else:
                assert isinstance(view, TakeTerm)
                end = view.front + max(len(index.shape) for index in view.args[1:])
                picked = {}
                for axis, index in zip(view.axes, view.args[1:], strict=True):
                    node = graph.place(graph.cast(self._nodes[index], I64), domain, range(end - len(index.shape), end))
                    if isinstance(node, Iota) and all(map(never_negative, (node.value, source[axis] - 1 - node.value))):
                        picked[axis] = node.value
                    else:
                        picked[axis] = axis_var(len(domain) + len(indices), source[axis]).index
                        indices.append(node)
                        lengths.append(source[axis])
                rest = iter(coords[: view.front] + coords[end:])
                coords = tuple(picked[axis] if axis in picked else next(rest) for axis in range(len(source)))
        base = self._resident(term.args[0], home)
        return Put(base.dtype, base.shape, base, value, tuple(indices), tuple(lengths), coords, home)


def _has_indices(term: PutTerm) -> bool:
    return any(isinstance(view, TakeTerm) for view in term.steps)


def _homes(definition: Definition) -> dict[Term, int]:
    """The writes that happen in an updated input or an output, with its position in `Op.tensors`."""

    def root(term: Term) -> Term:
        while isinstance(term, PutTerm):
            term = term.args[0]
        return term

    def needs_copy(update: tuple[int, Term]) -> bool:
        return not (isinstance(first := root(update[1]), InputTerm) and first.position == update[0])

    homes: dict[Term, int] = {}
    count = len(definition.inputs)
    for home, term in [
        *sorted(definition.updates.items(), key=needs_copy),
        *enumerate(definition.outputs.values(), count),
    ]:
        while isinstance(term, PutTerm) and term not in homes and (home < count or _has_indices(term)):
            homes[term], term = home, term.args[0]
    return homes


def _reshape(graph: GraphBuilder, x: Node, shape: Shape) -> Node:
    return graph.view(x, shape, reshaped_coords(x.shape, shape))


def _within(graph: GraphBuilder, old: Node, view: ViewTerm, new: Node) -> Node:
    """`old`, with `new` in place of that view of it."""
    lengths = tuple(ONE if walk.axis is None else new.shape[walk.axis] for walk in view.walks)
    own, coords = own_coords(lengths), [ZERO] * len(new.shape)
    spans = []
    for axis, ((start, by, its), length) in enumerate(zip(view.walks, lengths, strict=True)):
        if its is not None:
            coords[its] = own[axis] if by > 0 else length - 1 - own[axis]
        first = resolve(start) + (length - 1) * min(by, 0)
        if length != old.shape[axis]:
            # Only an empty slice starts outside its axis.
            spans.append((axis, minimum(maximum(first, 0), old.shape[axis]), max(abs(by), 1)))
    layers = [old]
    for axis, first, by in spans[:-1]:
        layers.append(_slice(graph, layers[-1], axis, first, lengths[axis], by))
    new = graph.view(new, lengths, coords)
    for layer, (axis, first, by) in reversed(list(zip(layers, spans, strict=False))):
        new = _splice(graph, layer, new, axis, first, by)
    return new


def _slice(graph: GraphBuilder, x: Node, axis: int, first: Index, length: Index, by: int = 1) -> Node:
    shape = replaced(x.shape, axis, length)
    own = own_coords(shape)
    return graph.view(x, shape, replaced(own, axis, first + own[axis] * by))


def _splice(graph: GraphBuilder, old: Node, new: Node, axis: int, first: Index, by: int) -> Node:
    """`old`, with `new` at `first`, `first + by`, ... along the axis."""
    extent, length = old.shape[axis], new.shape[axis]
    if by == 1:
        parts = [*_parts(graph, old, axis, ZERO, first), new, *_parts(graph, old, axis, first + length, extent)]
        return graph.concatenate(parts, old.shape, axis)
    if by <= _MOST_PHASES and extent == length * by and first.value in range(by):
        olds, news = ((*old.shape[:axis], length, const(n), *old.shape[axis + 1 :]) for n in (by, 1))
        phases = _splice(graph, _reshape(graph, old, olds), _reshape(graph, new, news), axis + 1, first, 1)
        return _reshape(graph, phases, old.shape)
    distance = own_coords(old.shape)[axis] - first
    hit = step(distance) * step(-(distance % by)) * step(length - 1 - distance // by)
    position = graph.iota(minimum(maximum(distance // by, 0), length - 1), old.shape)
    choices = (graph.cast(x, x.dtype.compute) for x in (graph.gather(new, position, axis), old))
    return graph.cast(graph.map("where", graph.cast(graph.iota(hit, old.shape), BOOL), *choices), old.dtype)


def _parts(graph: GraphBuilder, x: Node, axis: int, start: Index, stop: Index) -> list[Node]:
    """`x[start:stop]` along the axis. Taking a concatenation apart keeps a run of writes from nesting."""
    if not (isinstance(x, Concat) and x.axis == axis):
        return [_slice(graph, x, axis, start, stop - start)]
    found, offset = [], ZERO
    for part in x.parts:
        low, high = maximum(start - offset, 0), minimum(stop - offset, part.shape[axis])
        offset += part.shape[axis]
        if not never_negative(low - high):
            if not never_negative(high - low):
                return [_slice(graph, x, axis, start, stop - start)]
            found.append(_slice(graph, part, axis, low, high - low))
    return found
