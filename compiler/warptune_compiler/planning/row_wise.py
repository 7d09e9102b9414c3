"""Adds scans, top-k and bincount to reducing stages under construction."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import fields, replace

from ..core.index import ONE, Index, Var
from ..graph.nodes import Map, Node, RowWise, View, axis_var
from ..graph.reducers import Reducer
from .evaluate import Coords, ValueBuilder
from .stages import Reduction, Write
from .stages.reduce import ReduceDraft, source_coords
from .stages.row_wise import RowWiseStage, as_reduction
from .values import RowValue, Value

MOST_SCANS = 4  # in one stage, since each holds a chunk in registers; not measured


def flipped_scans(order: Sequence[Node]) -> set[Node]:
    """The scans whose results are reversed, perhaps after some arithmetic, as in `flip(cumsum(flip(x)))`."""
    stack = [
        (view.source, axis)
        for view in order
        if isinstance(view, View)
        for axis, coord in enumerate(view.coords)
        if any(coord.stride(axis_var(own, length)) == -ONE for own, length in enumerate(view.shape))
    ]
    seen = set()
    while stack:
        node, axis = item = stack.pop()
        if item not in seen:
            seen.add(item)
            stack += [(arg, axis) for arg in node.args] if isinstance(node, Map) else []
    return {node for node, axis in seen if isinstance(node, RowWise) and node.is_scan and node.axis == axis}


def open_parts(draft: ReduceDraft) -> list[ReduceDraft]:
    """What further nodes may join. Nothing joins the counting of ids, whose blocks may share a row in any order."""
    stage = draft.stage
    if not isinstance(stage, RowWiseStage) or draft.tail is None:
        return [draft]
    return ([] if stage.counts else [draft]) + ([draft.tail] if stage.runs_tail else [])


def joining_coords(draft: ReduceDraft, node: RowWise, steps: list[int]) -> Coords | None:
    """Where the stage would read the node's source, if it can take the node and would save traffic by it."""
    stage, rows = draft.stage, as_reduction(node)
    if draft.finish or node.kind == "bincount" or (rows.numel, rows.extent) != (stage.row.extent, stage.col.extent):
        return None
    if isinstance(stage, RowWiseStage) and node.is_scan and len(stage.scans) >= MOST_SCANS:
        return None
    coords = _along(draft.coords, node, stage.col.index) if _alike(draft, node) else source_coords(rows, stage, steps)
    source = draft.builder.value(node.source, coords)
    if node.is_scan or not (draft.tail or draft.is_tail):
        return coords if draft.accepts(source) else None
    # The values and the indices of one top-k share its work.
    summary = stage.summary if isinstance(stage, RowWiseStage) else None
    same = summary and summary.source is source and draft.tail and draft.tail.stage.col.extent == node.shape[node.axis]
    return coords if same else None


def add_scan(draft: ReduceDraft, node: RowWise, coords: Coords, flipped: bool) -> None:
    stage, source = _promoted(draft), draft.builder.value(node.source, coords)
    draft.note(source)
    carry = RowValue(node.dtype, (), node)
    carry.axes, carry.uses_total = frozenset([stage.row]), True
    stage.scans.append((_hold(draft, node, coords, (source, carry)), len(stage.reductions)))
    if _alike(draft, node):  # what comes later meets the scan where it is held
        draft.coords = _along(coords, node, node.extent - 1 - stage.col.index) if flipped else coords


def add_summary(draft: ReduceDraft, node: RowWise, coords: Coords, new_builder: Callable[[], ValueBuilder]) -> None:
    stage = _promoted(draft)
    if draft.tail is None:
        rows, source = as_reduction(node), draft.builder.value(node.source, coords)
        draft.note(source)
        reducer = Reducer("bincount" if node.kind == "bincount" else "topk", source.dtype)
        stage.summary = Reduction(
            replace(rows, kind=reducer.kind), reducer, source, (source,), RowValue(node.dtype, (), node)
        )
        stage.reductions.append(stage.summary)
        stage.tail = RowWiseStage(stage.row, Var("slot", node.shape[node.axis]))
        builder, first = new_builder(), replace(rows, source=node)
        # The tail may use the totals of the row, and nothing before it may use the tail's.
        builder.homes = ChainMap({}, draft.builder.homes)
        places = _along(coords, node, stage.tail.col.index)
        draft.tail = ReduceDraft(draft.number, stage.tail, builder, first, places, draft.along_rows, is_tail=True)
    _hold(draft.tail, node, _along(coords, node, draft.tail.stage.col.index), ())


def _alike(draft: ReduceDraft, node: RowWise) -> bool:
    return (draft.first.source.shape, draft.first.axes) == (node.source.shape, (node.axis,))


def _along(coords: Coords, node: RowWise, coord: Index) -> Coords:
    return (*coords[: node.axis], coord, *coords[node.axis + 1 :])


def _promoted(draft: ReduceDraft) -> RowWiseStage:
    if not isinstance(draft.stage, RowWiseStage):
        draft.stage = RowWiseStage(**{each.name: getattr(draft.stage, each.name) for each in fields(draft.stage)})
    draft.builder.homes.setdefault(
        draft.first, tuple(c for axis, c in enumerate(draft.coords) if axis not in draft.first.axes)
    )
    return draft.stage


def _hold(draft: ReduceDraft, node: RowWise, coords: Coords, args: tuple[Value, ...]) -> RowValue:
    stage, value = _promoted(draft), RowValue(node.dtype, args, node)
    value.axes, value.uses_total = frozenset([stage.row, stage.col]), True
    draft.builder.held[node, coords] = value
    stage.offered.append(Write(node, None, coords, value))
    return value
