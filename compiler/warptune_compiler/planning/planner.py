"""Cuts the graph into stages.

A consumer joins a reduction's stage only if it reads the result at the stage's own row, proved on canonical indices.
Anything else reads it from a workspace in a later stage, so every program has a plan.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, assert_never

from ..core.coordinates import flatten
from ..core.errors import CompilerBug
from ..core.index import ZERO, Var, product
from ..graph.nodes import BaseNode, Map, Node, Put, Reduce, RowWise, axis_var, own_coords, topological
from ..graph.op import Op
from ..graph.reducers import reducer_for
from . import row_wise
from .budget import KERNEL_STEPS, MOST_STEPS, REDUCTION_STEPS, StepBudget, steps_for
from .choice import PlanChoice
from .cuts import choose_cuts
from .evaluate import Coords, ValueBuilder
from .overflow import OverflowCheck
from .pieces import Piece
from .put_order import Cautions, PutOrder
from .reuse import recoverable, worth_reading
from .rewrite import count_uses
from .stages import ReduceStage, Reduction, Stage, Write, tuned_offset
from .stages.pointwise import pointwise_stage
from .stages.reduce import ReduceDraft, keeps_order, reshaped, row_coords, runs_along_rows, source_coords
from .stages.row_wise import RowWiseStage, as_reduction
from .stages.segmented import SegmentedStage
from .values import Read, Value, WrittenOutput, ordered

MOST_REDUCTIONS = 16  # in one stage, since each costs registers; not measured
RECENT_STAGES = 4  # that an independent node tries to join; a limit keeps planning linear


@dataclass
class PointwiseDraft:
    number: int
    pieces: list[Piece]


class Way(NamedTuple):
    """How a stage might write a piece: once a row or at every point, and which of its elements there."""

    draft: ReduceDraft
    by_row: bool
    coords: list[Coords]
    every: int = 1  # see `Write`


class Planner:
    """Makes the basic plan, which stored schedules rely on. `merging.py` adds further rules."""

    def __init__(self, op: Op, results: tuple[Node, ...], choice: PlanChoice, cautions: Cautions) -> None:
        self.puts = PutOrder(results, cautions)
        self.op, self.results, self.choice = op, self.puts.results, choice
        self.order = topological(self.results)
        self.uses = count_uses(self.results)
        self.cuts = choose_cuts(self.order, self.results, choice.inline) | self.puts.copies
        self.stored: dict[Node, int] = {}
        self.after: dict[Node, int] = {}
        self.placed: dict[int, int] = {}  # the last stage that writes each output
        self.wanted: set[BaseNode] = set()  # what completed stages read, and so what earlier ones must store
        self.drafts: list[ReduceDraft | PointwiseDraft] = []
        self.overflow = OverflowCheck(self.order)
        # Only the default plan decides whether an op compiles; the others repeat more of its work.
        self.budget = StepBudget(MOST_STEPS if choice == PlanChoice() else 4 * MOST_STEPS)
        self.budget.require(sum(map(steps_for, self.order)))
        self.probe = ValueBuilder(dict.fromkeys(self.cuts, -1), self.overflow, self.budget)

    def _new_builder(self, written: Mapping[Node, WrittenOutput] | None = None) -> ValueBuilder:
        return ValueBuilder(self.stored, self.overflow, self.budget, written)

    def plan(self) -> tuple[Stage, ...]:
        for epoch in range(self.puts.epochs):
            self._place_all({node for node in self.order if self.puts.is_computed_in(node, epoch)})
            for patch in self.puts.patches(epoch, self.stored, lambda: 2 * len(self.drafts) - 1):
                self.stored[patch] = self._place_piece(Piece.of(patch, None))
        self.budget.spend(KERNEL_STEPS * len(self.drafts))
        return tuple(reversed([self._complete(draft) for draft in reversed(self.drafts)]))

    def _place_all(self, due: set[Node]) -> None:
        """The cuts and the outputs among these nodes."""
        cuts = [node for node in self.order if node in self.cuts and node in due and node.numel != ZERO]
        self.budget.spend(REDUCTION_STEPS * sum(isinstance(node, Reduce | RowWise) for node in cuts))
        steps = {node: self._steps(node) for node in cuts if isinstance(node, Reduce)}
        along: dict[Node, bool] = {node: runs_along_rows(node, steps[node]) for node in steps}
        self.stored.update((node, -1) for node in self.cuts if node.numel == ZERO)
        for node in self._in_order(cuts, along):
            if isinstance(node, Reduce):
                self._place_reduction(node, steps[node], along[node])
            elif isinstance(node, RowWise):
                self._place_row_wise(node)
            else:
                self.stored[node] = self._place_piece(Piece.of(node, None))
        for output, node in enumerate(self.results):
            if node in due and node.numel != ZERO and output not in self.placed:
                self.placed[output] = self._place_piece(Piece.of(node, output))

    def _in_order(self, cuts: list[Node], along: dict[Node, bool]) -> list[Node]:
        """Reductions along memory go first, so that those across it can join their stages."""
        depth: dict[Node, int] = {}
        for node in self.order:
            depth[node] = max((depth[operand] + (operand in self.cuts) for operand in node.operands), default=0)
        return sorted(cuts, key=lambda node: (depth[node], not along.get(node, True)))

    def _complete(self, draft: ReduceDraft | PointwiseDraft) -> Stage:
        match draft:
            case PointwiseDraft():
                written = self._worth_reading([piece.node for piece in draft.pieces], draft.number)
                stage = pointwise_stage(self.op, draft.pieces, lambda: self._new_builder(written))
                turned = stage.transposition.stage if stage.transposition else None
                for view in filter(None, (stage, stage.by_rows, turned)):
                    self._note_sources(view.roots)
                return stage
            case ReduceDraft():
                for part in filter(None, (draft.finish, draft.tail, draft)):
                    if isinstance(part.stage, RowWiseStage | SegmentedStage):
                        part.stage.store(self.wanted)
                    self._note_sources(part.stage.roots)
                    needed = [reduction for reduction in part.stage.reductions if reduction.node in self.wanted]
                    part.stage.row_writes += [Write(r.node, None, part.builder.homes[r.node], r.total) for r in needed]
                return draft.stage
        assert_never(draft)

    def _note_sources(self, roots: Sequence[Value]) -> None:
        self.wanted.update(value.source for value in ordered(roots) if isinstance(value, Read))

    def _worth_reading(self, roots: Sequence[Node], number: int) -> dict[Node, WrittenOutput]:
        """The outputs that stage `number` should read."""
        written: dict[Node, WrittenOutput] = {}
        for output, writer in self.placed.items() if self.choice.reuse else ():
            if writer < number:
                result = self.results[output]
                tensor = WrittenOutput(result.dtype, result.shape, output, writer)
                written.update((node, tensor) for node in recoverable(result) if node not in self.cuts)
        return worth_reading(roots, written, self._new_builder)

    def _write_ahead(self, root: Node) -> None:
        """Let the stages so far write the outputs that `root` is made from, so that a new one may read them."""
        needed = set(topological([root]))
        for output, node in enumerate(self.results):
            unplaced = output not in self.placed and not isinstance(node, Put)
            if unplaced and node.numel != ZERO and not needed.isdisjoint(recoverable(node)):
                number = self._join_reducing(Piece.of(node, output))
                self.placed.update({} if number is None else {output: number})

    def _steps(self, node: Reduce) -> list[int]:
        """How far the source's largest read moves in memory along each axis; 0 where it does not."""
        shape = node.source.shape
        reads = self.probe.value(node.source, own_coords(shape)).reads
        if not reads:
            return [0] * len(shape)
        offset = tuned_offset(self.op, max(reads, key=lambda read: (len(read.axes), read.dtype.itemsize)))
        origin = {leaf.name: 0 if isinstance(leaf, Var) else 1024 for leaf in offset.leaves}
        moved = [{**origin, axis_var(axis, extent).name: 1} for axis, extent in enumerate(shape)]
        return [abs(offset.evaluate(at) - offset.evaluate(origin)) for at in moved]

    def _latest_input(self, root: Node) -> int:
        """The last stage whose results `root` needs."""
        stack = [root]
        while stack:
            node = stack[-1]
            missing = [o for o in node.operands if o not in self.stored and o not in self.after]
            if missing:
                stack += missing
            else:
                stages = [self.stored[o] if o in self.stored else self.after[o] for o in node.operands]
                self.after[stack.pop()] = max(stages, default=-1)
        return self.stored.get(root, self.after[root])

    def _hosts(self, after: int) -> Iterator[ReduceDraft]:
        """Stages that a node may join: that of its last input, whose totals it may use, and a few later ones."""
        position = after // 2
        later = self.drafts[max(position + 1, len(self.drafts) - RECENT_STAGES) :]
        for draft in (self.drafts[position : position + 1] if after >= 0 else []) + later:
            if isinstance(draft, ReduceDraft):
                yield from row_wise.open_parts(draft)

    def _place_reduction(self, node: Reduce, steps: list[int], along_rows: bool) -> None:
        for draft in self._hosts(self._latest_input(node)):
            stage, first = draft.stage, draft.first
            if len(stage.reductions) + len(stage.columns) >= MOST_REDUCTIONS:
                continue
            if (node.numel, node.extent) == (stage.row.extent, stage.col.extent):
                alike = node.source.shape == first.source.shape and node.axes == first.axes
                coords = draft.coords if alike else source_coords(node, stage, steps)
                if keeps_order(node, draft, coords) and self._fits(draft, node, coords):
                    return self._add_reduction(draft, node, coords)
            if self._join_otherwise(draft, node):
                return None
        draft = self._new_draft(node, steps, along_rows)
        return self._add_reduction(draft, node, draft.coords)

    def _new_draft(self, node: Reduce, steps: list[int], along_rows: bool) -> ReduceDraft:
        if self.choice.reuse:
            self._write_ahead(node.source)
        stage = ReduceStage(Var("row", node.numel), Var("col", node.extent), product(node.shape[1:]))
        draft = ReduceDraft(
            2 * len(self.drafts),
            stage,
            self._new_builder(self._worth_reading([node.source], 2 * len(self.drafts))),
            node,
            source_coords(node, stage, steps),
            along_rows,
        )
        self.drafts.append(draft)
        return draft

    def _place_row_wise(self, node: RowWise) -> None:
        rows = as_reduction(node)
        steps = self._steps(rows)
        for draft in self._hosts(self._latest_input(node)):
            is_open = not draft.stage.follows_tree and not isinstance(draft.stage, SegmentedStage)
            if is_open and (coords := row_wise.joining_coords(draft, node, steps)):
                break
        else:
            draft = self._new_draft(rows, steps, runs_along_rows(rows, steps))
            coords = draft.coords
        self.stored[node] = draft.number
        if node.is_scan:
            row_wise.add_scan(draft, node, coords, node in self._flipped_scans)
        else:
            row_wise.add_summary(draft, node, coords, self._new_builder)

    @cached_property
    def _flipped_scans(self) -> set[Node]:
        return row_wise.flipped_scans(self.order)

    def _fits(self, draft: ReduceDraft, node: Reduce, coords: Coords) -> bool:
        return draft.accepts(draft.builder.value(node.source, coords))

    def _join_otherwise(self, draft: ReduceDraft, node: Reduce) -> bool:
        """As a reduction that does not run along the stage's whole rows."""
        crosses = self.choice.columns and type(draft.stage) is ReduceStage and draft.mixes_with(node)
        return crosses and self._join_as_column(draft, node)

    def _join_as_column(self, draft: ReduceDraft, node: Reduce) -> bool:
        stage, shape = draft.stage, node.source.shape
        crosses = shape == draft.first.source.shape and sorted(node.axes + draft.first.axes) == list(range(len(shape)))
        if not crosses or not self._fits(draft, node, draft.coords):
            return False
        result = Var("row", stage.col.extent).index
        self._add_column(
            draft, node, draft.coords, tuple(c.substitute({stage.col: result}) for c in node.kept(draft.coords))
        )
        return True

    def _reduction(
        self, draft: ReduceDraft, owner: ReduceDraft, node: Reduce, coords: Coords, home: Coords
    ) -> Reduction:
        if not keeps_order(node, draft, coords):
            raise CompilerBug("a batch-invariant sum joined a stage that takes its terms in another order")
        source = draft.builder.value(node.source, coords)
        reducer = reducer_for(node.kind, node.source.dtype, node.extent.hi, node.pairwise)
        element: tuple[Value, ...] = (source,)
        if node.kind.startswith("arg"):
            position = flatten([coords[axis] for axis in node.axes], [node.source.shape[axis] for axis in node.axes])
            element = (source, draft.builder.position(position, reducer.dtypes[1]))
        elif node.kind == "sum" and node.dtype.is_float and not node.pairwise and self._is_lone_product(node.source):
            element = source.args
        draft.note(source)
        owner.builder.homes[node] = home
        self.stored[node] = owner.number
        return Reduction(node, reducer, source, element, owner.builder.total(node))

    def _is_lone_product(self, node: Node) -> bool:
        return isinstance(node, Map) and node.op == "mul" and self.uses[node] == 1 and node not in self.cuts

    def _add_reduction(self, draft: ReduceDraft, node: Reduce, coords: Coords) -> None:
        draft.stage.reductions.append(self._reduction(draft, draft, node, coords, node.kept(coords)))

    def _add_column(self, draft: ReduceDraft, node: Reduce, coords: Coords, home: Coords) -> None:
        """`home` has the result's coordinates, in terms of the row of the stage's `finish`."""
        stage = draft.stage
        if draft.finish is None:
            stage.finish = ReduceStage(Var("row", node.numel), Var("col", node.extent))
            builder = self._new_builder(draft.builder.written)
            draft.finish = ReduceDraft(draft.number + 1, stage.finish, builder, node, (), False)
        reduction = self._reduction(draft, draft.finish, node, coords, home)
        stage.columns.append(reduction)
        draft.finish.stage.reductions.append(Reduction(node, reduction.reducer, reduction.total, (), reduction.total))

    def _place_piece(self, piece: Piece) -> int:
        """Gives the number of the stage that writes it."""
        number = self._join_reducing(piece)
        return self._group(piece) if number is None else number

    def _group(self, piece: Piece) -> int:
        after = self._latest_input(piece.node)
        recent = [draft for draft in self.drafts[-RECENT_STAGES:] if isinstance(draft, PointwiseDraft)]
        group = next((g for g in recent if g.number > after and g.pieces[0].node.numel == piece.node.numel), None)
        if group is None:
            group = PointwiseDraft(2 * len(self.drafts), [])
            self.drafts.append(group)
        group.pieces.append(piece)
        return group.number

    def _join_reducing(self, piece: Piece) -> int | None:
        after = self._latest_input(piece.node)
        for draft in self._hosts(after):
            for way in self._ways(draft, piece, after):
                if all(self.overflow.is_safe(coord) for coords in way.coords for coord in coords):
                    values = self._values(way, piece)
                    # A row of one column may hold a scan or a top-k, which exists only within a sweep.
                    in_sweep = way.by_row and any(way.draft.stage.col in value.axes for value in values)
                    if not in_sweep and all(map(way.draft.accepts, values)):
                        self._write(way, piece, values)
                        return way.draft.number
        return None

    def _ways(self, draft: ReduceDraft, piece: Piece, after: int) -> Iterator[Way]:
        node, source = piece.node, draft.first.source
        for part in (draft, draft.finish) if draft.finish else (draft,):
            if node.numel == part.stage.row.extent and part.number == after:
                yield from (Way(part, True, [at]) for at in row_coords(node.shape, part))
        if self.choice.fuse and node.numel == source.numel:
            yield Way(draft, False, [reshaped(draft.coords, source.shape, node.shape)])

    def _values(self, way: Way, piece: Piece) -> list[Value]:
        return [way.draft.builder.value(piece.node, at, compute=piece.output is None) for at in way.coords]

    def _write(self, way: Way, piece: Piece, values: Sequence[Value]) -> None:
        stage = way.draft.stage
        for coords, value in zip(way.coords, values, strict=True):
            write = Write(piece.whole, piece.output, piece.place(coords), value, is_part=piece.is_part, every=way.every)
            (stage.row_writes if way.by_row else stage.writes).append(write)
            way.draft.note(value)
