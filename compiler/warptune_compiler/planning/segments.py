"""Adds reductions over short runs of a row to stages under construction."""

from __future__ import annotations

from dataclasses import fields

from ..core.index import ONE, Var, exact_quotient
from ..graph.nodes import Node, Reduce
from .evaluate import Coords
from .stages import ReduceStage, Write
from .stages.reduce import ReduceDraft, reshaped
from .stages.segmented import LENGTHS, SegmentedStage
from .values import SegmentTotal


def join(draft: ReduceDraft, node: Reduce) -> bool:
    """Take the reduction, if its elements are aligned runs of the stage's rows and that would save traffic."""
    stage, length, shape = draft.stage, node.extent.value, draft.first.source.shape
    open_to_it = stage.length == length if isinstance(stage, SegmentedStage) else type(stage) is ReduceStage
    if not open_to_it or stage.finish or length is None or length not in LENGTHS:
        return False
    count = exact_quotient(stage.col.extent, node.extent)
    if count is None or count == ONE or node.source.numel != draft.first.source.numel:
        return False
    coords = reshaped(draft.coords, shape, node.source.shape)
    if not all(map(draft.builder.overflow.is_safe, coords)):
        return False
    segment, member = Var("segment", count), Var("member", length)
    kept = [coord.substitute({stage.col: segment.index * length + member.index}) for coord in node.kept(coords)]
    if any(member in coord.leaves for coord in kept):
        return False
    source = draft.builder.value(node.source, coords)
    if not draft.accepts(source):
        return False
    if not isinstance(stage, SegmentedStage):
        draft.stage = stage = SegmentedStage(**{f.name: getattr(stage, f.name) for f in fields(stage)}, length=length)
    total = SegmentTotal(node.dtype, (source,), node)
    total.axes, total.uses_total = frozenset([stage.row, stage.col]), True
    home = tuple(coord.substitute({segment: stage.col.index // length}) for coord in kept)
    draft.builder.held[node, home] = total
    draft.note(source)
    stage.offered.append(Write(node, None, home, total, every=length))
    return True


def segment_coords(draft: ReduceDraft, node: Node) -> Coords | None:
    """Where a tensor with one element for each segment has that of the current point."""
    if not isinstance(draft.stage, SegmentedStage) or node.numel != (first := draft.stage.offered[0]).node.numel:
        return None
    return reshaped(first.coords, first.node.shape, node.shape)
