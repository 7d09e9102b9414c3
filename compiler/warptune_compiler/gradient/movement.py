"""Rules for subscripts, transposes and writes. Slices that lie side by side are joined, not padded and added."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.dtypes import BOOL
from ..core.index import ONE, ZERO, Index
from ..language import extents, puts, shapes, views
from ..language.graph_builder import replaced
from ..language.terms import PutTerm, TakeTerm, Term, ViewTerm
from .flow import Flow, whole
from .formulas import BackwardBuilder


@dataclass(frozen=True)
class _SliceGradient:
    """Values for the positions `start + step * k` along an axis."""

    value: Term
    start: Index
    step: int
    holes: bool


def through_views(build: BackwardBuilder, source: Term, uses: Sequence[tuple[ViewTerm, Flow]]) -> list[Flow]:
    """From the gradients of views of `source`, flows that add up to its own."""
    flows = []
    groups: dict[tuple[int, int], list[_SliceGradient]] = defaultdict(list)
    for view, flow in uses:
        cut = [axis for axis in range(len(source.shape)) if not _is_whole(view, axis)]
        if not cut:
            mask = flow.mask and _in_source_order(build, view, flow.mask)
            flows.append(Flow(_in_source_order(build, view, flow.value), mask, flow.holes))
            continue
        flow = whole(build, flow, view.shape)
        flow = Flow(_in_source_order(build, view, flow.value), holes=flow.holes)
        for axis in cut[:-1]:
            (flow,) = _joined(build, [_piece(build, view, flow, axis)], axis, source.shape[axis])
        piece = _piece(build, view, flow, cut[-1])
        groups[cut[-1], piece.step].append(piece)
    for (axis, _), pieces in groups.items():
        flows += _joined(build, pieces, axis, source.shape[axis])
    return flows


def through_put(build: BackwardBuilder, term: PutTerm, flow: Flow, position: int) -> Flow | None:
    """The new values get the gradient of the elements that they replace, and the old ones that of the rest."""
    steps, flow = term.steps[::-1], whole(build, flow, term.shape)

    def read(x: Term) -> Term:
        for step in steps:
            x = build.add(replace(step, args=(x, *step.args[1:]), dtype=x.dtype))
        return x

    if position == 0:
        return Flow(puts.put(build, flow.value, read(flow.value), 0), holes=True)
    if position == 1:  # it only says where
        return None
    landed = None
    if any(isinstance(step, TakeTerm) for step in steps):  # an index out of range writes nothing, and reads as False
        landed = read(shapes.full(build, term.shape, True, BOOL))
    return Flow(read(flow.value), landed, flow.holes)


def _is_whole(view: ViewTerm, axis: int) -> bool:
    start, step, along = view.walks[axis]
    length = ONE if along is None else view.shape[along]
    return start == ZERO and step in (0, 1) and length == view.args[0].shape[axis]


def _in_source_order(build: BackwardBuilder, view: ViewTerm, value: Term) -> Term:
    """`value` broadcasts to the view. The result has an axis for each of the source's."""
    value = views.subscript(build, value, [None] * (len(view.shape) - len(value.shape)))
    moving = [walk.axis for walk in view.walks if walk.axis is not None]
    value = views.subscript(build, value, [slice(None) if k in moving else 0 for k in range(len(view.shape))])
    value = views.transpose(build, value, tuple(sorted(moving).index(axis) for axis in moving))
    return views.subscript(build, value, [None if walk.axis is None else slice(None) for walk in view.walks])


def _piece(build: BackwardBuilder, view: ViewTerm, flow: Flow, axis: int) -> _SliceGradient:
    (start, step, _), length = view.walks[axis], flow.value.shape[axis]
    if step >= 0:
        return _SliceGradient(flow.value, start, max(step, 1), flow.holes)
    flipped = shapes.broadcast_to(build, shapes.flip(build, flow.value, axis), flow.value.shape)
    return _SliceGradient(flipped, extents.maximum(start + (length - 1) * step, ZERO), -step, flow.holes)


def _joined(build: BackwardBuilder, pieces: list[_SliceGradient], axis: int, extent: Index) -> list[Flow]:
    """The pieces share a step."""
    pieces = sorted(pieces, key=lambda piece: build.values(piece.start)[-1])
    if pieces[0].step > 1:
        pieces = _interleaved(build, pieces, axis, extent)
    runs: list[list[_SliceGradient]] = []
    for piece in pieces:
        run = next((run for run in runs if run[-1].start + run[-1].value.shape[axis] == piece.start), None)
        if run is None:
            runs.append([piece])
        else:
            run.append(piece)
    flows = []
    for run in runs:
        parts = [piece.value for piece in run]
        before = extents.minimum(run[0].start, extent)  # an empty slice may start beyond the end
        after = extent - before - sum((part.shape[axis] for part in parts), ZERO)
        first, last = (_zeros(build, parts[0], axis, width) for width in (before, after))
        value = views.concatenate(build, [*first, *parts, *last], axis)
        flows.append(Flow(value, holes=bool(first or last) or any(piece.holes for piece in run)))
    return flows


def _interleaved(
    build: BackwardBuilder, pieces: list[_SliceGradient], axis: int, extent: Index
) -> list[_SliceGradient]:
    """The same with a step of 1. Those that start within one step, like `x[::2]` and `x[1::2]`, become one."""
    found, step = [], pieces[0].step
    while pieces:
        first, rest = pieces[0], []
        phases: dict[int, _SliceGradient] = {}
        for piece in pieces:
            phase = (piece.start - first.start).value
            if phase is not None and phase < step and phase not in phases and piece.value.shape == first.value.shape:
                phases[phase] = piece
            else:
                rest.append(piece)
        parts: list[Term] = []
        for (phase, piece), following in zip(phases.items(), [*list(phases)[1:], step], strict=True):
            raised = views.expand_dims(build, piece.value, axis + 1)
            parts += [raised, *_zeros(build, raised, axis + 1, ONE * (following - phase - 1))]
        shape = first.value.shape
        value = views.concatenate(build, parts, axis + 1)
        value = views.reshape(build, value, replaced(shape, axis, shape[axis] * step))
        value = shapes.sliced(build, value, axis, slice(extents.maximum(extent - first.start, ZERO)))
        found.append(_SliceGradient(value, first.start, 1, len(phases) < step or any(p.holes for p in phases.values())))
        pieces = rest
    return found


def _zeros(build: BackwardBuilder, like: Term, axis: int, width: Index) -> list[Term]:
    return [] if width == ZERO else [shapes.full(build, replaced(like.shape, axis, width), 0, like.dtype)]
