"""Cuts the graph into stages.

A consumer joins a reduction's stage only if it reads the result at the stage's own row, proved on canonical indices.
Anything else reads it from a workspace in a later stage, so every program has a plan.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import assert_never

from ..core.coordinates import flatten
from ..core.errors import CompilerBug, SpecError
from ..core.index import ZERO, Index, Symbol, Var, product
from ..graph.nodes import BaseNode, Map, Node, Reduce, RowWise, axis_var, own_coords, topological
from ..graph.op import Op
from ..graph.reducers import reducer_for
from . import row_wise
from .budget import KERNEL_STEPS, MOST_STEPS, REDUCTION_STEPS, StepBudget, steps_for
from .choice import PlanChoice
from .cuts import choose_cuts
from .evaluate import Coords, ValueBuilder
from .overflow import OverflowCheck
from .rewrite import count_uses, rewrite
from .stages import ReduceStage, Reduction, Stage, Write, tuned_offset
from .stages.pointwise import Result, pointwise_stage
from .stages.reduce import ReduceDraft, keeps_order, reshaped, row_coords, runs_along_rows, source_coords
from .stages.row_wise import RowWiseStage, as_reduction
from .values import Read, Value, ordered

MOST_REDUCTIONS = 16  # in one stage, since each costs registers; not measured
RECENT_STAGES = 4  # that an independent node tries to join; a limit keeps planning linear


@dataclass(frozen=True, eq=False)
class Plan:
    op: Op
    stages: tuple[Stage, ...]


@dataclass
class _PointwiseDraft:
    number: int
    results: list[Result]


@lru_cache(maxsize=64)
def make_plan(op: Op, choice: PlanChoice) -> Plan:
    plain = replace(choice, share=False)  # sharing changes launches, not stages
    if choice != PlanChoice() and not any(isinstance(node, Reduce) for node in topological(op.results)):
        plain = replace(plain, inline=True, fuse=True, columns=True)
    if plain != choice:
        return make_plan(op, plain)
    for sizes, limit in itertools.product(op.combinations, op.limits):
        if not limit.holds(op.symbols(sizes)):
            raise SpecError(f"{limit.message} (at {op.spell(sizes)})")
    return _Planner(op, choice).plan()


class _Planner:
    def __init__(self, op: Op, choice: PlanChoice) -> None:
        self.op, self.choice = op, choice
        self.results = rewrite(op)[0]
        self.order = topological(self.results)
        self.uses = count_uses(self.results)
        self.cuts = choose_cuts(self.order, self.results, choice.inline)
        self.stored: dict[Node, int] = {}
        self.after: dict[Node, int] = {}
        self.drafts: list[ReduceDraft | _PointwiseDraft] = []
        self.overflow = OverflowCheck(self.order)
        # Only the default plan decides whether an op compiles; the others repeat more of its work.
        self.budget = StepBudget(MOST_STEPS if choice == PlanChoice() else 4 * MOST_STEPS)
        self.budget.require(sum(map(steps_for, self.order)))
        self.probe = ValueBuilder(dict.fromkeys(self.cuts, -1), self.overflow, self.budget)

    def _new_builder(self) -> ValueBuilder:
        return ValueBuilder(self.stored, self.overflow, self.budget)

    def plan(self) -> Plan:
        depth: dict[Node, int] = {}
        for node in self.order:
            depth[node] = max((depth[operand] + (operand in self.cuts) for operand in node.operands), default=0)
        cuts = [node for node in self.order if node in self.cuts and node.numel != ZERO]
        self.budget.spend(REDUCTION_STEPS * sum(isinstance(node, Reduce | RowWise) for node in cuts))
        # Reductions along memory go first, so that those across it can join their stages.
        steps = {node: self._steps(node) for node in cuts if isinstance(node, Reduce)}
        along: dict[Node, bool] = {node: runs_along_rows(node, steps[node]) for node in steps}
        self.stored.update((node, -1) for node in self.cuts if node.numel == ZERO)
        for node in sorted(cuts, key=lambda node: (depth[node], not along.get(node, True))):
            if isinstance(node, Reduce):
                self._place_reduction(node, steps[node], along[node])
            elif isinstance(node, RowWise):
                self._place_row_wise(node)
            else:
                self._place_result(node, None)
        for output, node in enumerate(self.results):
            if node.numel != ZERO:
                self._place_result(node, output)
        return Plan(self.op, self._stages())

    def _stages(self) -> tuple[Stage, ...]:
        self.budget.spend(KERNEL_STEPS * len(self.drafts))
        wanted: set[BaseNode] = set()  # what later stages read, and so what earlier ones must store
        return tuple(reversed([self._complete(draft, wanted) for draft in reversed(self.drafts)]))

    def _complete(self, draft: ReduceDraft | _PointwiseDraft, wanted: set[BaseNode]) -> Stage:
        match draft:
            case _PointwiseDraft():
                stage = pointwise_stage(self.op, draft.results, self._new_builder)
                turned = stage.transposition.stage if stage.transposition else None
                for view in filter(None, (stage, stage.by_rows, turned)):
                    wanted |= _sources(view)
                return stage
            case ReduceDraft():
                for part in filter(None, (draft.finish, draft.tail, draft)):
                    if isinstance(part.stage, RowWiseStage):
                        part.stage.store(wanted)
                    wanted |= _sources(part.stage)
                    needed = [reduction for reduction in part.stage.reductions if reduction.node in wanted]
                    part.stage.row_writes += [Write(r.node, None, part.builder.homes[r.node], r.total) for r in needed]
                return draft.stage
        assert_never(draft)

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
            same_shape = node.source.shape == first.source.shape
            if (node.numel, node.extent) == (stage.row.extent, stage.col.extent):
                coords = draft.coords if same_shape and node.axes == first.axes else source_coords(node, stage, steps)
                if keeps_order(node, draft, coords) and draft.accepts(draft.builder.value(node.source, coords)):
                    return self._add_reduction(draft, node, coords)
            crosses = same_shape and sorted(node.axes + first.axes) == list(range(len(node.source.shape)))
            crosses &= not node.pairwise and not stage.follows_tree  # partials of columns cannot follow the column tree
            if crosses and self.choice.columns and draft.along_rows and not node.kind.startswith("arg"):
                source = draft.builder.value(node.source, draft.coords)
                if draft.accepts(source):
                    return self._add_column(draft, node)
        draft = self._new_draft(node, steps, along_rows)
        return self._add_reduction(draft, node, draft.coords)

    def _new_draft(self, node: Reduce, steps: list[int], along_rows: bool) -> ReduceDraft:
        stage = ReduceStage(Var("row", node.numel), Var("col", node.extent), product(node.shape[1:]))
        draft = ReduceDraft(
            2 * len(self.drafts),
            stage,
            self._new_builder(),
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
            if not draft.stage.follows_tree and (coords := row_wise.joining_coords(draft, node, steps)):
                break
        else:
            draft = self._new_draft(rows, steps, False)
            coords = draft.coords
        self.stored[node] = draft.number
        if node.is_scan:
            row_wise.add_scan(draft, node, coords, node in self._flipped_scans)
        else:
            row_wise.add_summary(draft, node, coords, self._new_builder)

    @cached_property
    def _flipped_scans(self) -> set[Node]:
        return row_wise.flipped_scans(self.order)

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
        owner.builder.homes[node] = tuple(coord for axis, coord in enumerate(home) if axis not in node.axes)
        self.stored[node] = owner.number
        return Reduction(node, reducer, source, element, owner.builder.total(node))

    def _is_lone_product(self, node: Node) -> bool:
        return isinstance(node, Map) and node.op == "mul" and self.uses[node] == 1 and node not in self.cuts

    def _add_reduction(self, draft: ReduceDraft, node: Reduce, coords: Coords) -> None:
        draft.stage.reductions.append(self._reduction(draft, draft, node, coords, coords))

    def _add_column(self, draft: ReduceDraft, node: Reduce) -> None:
        stage = draft.stage
        if draft.finish is None:
            stage.finish = ReduceStage(Var("row", stage.col.extent), Var("col", stage.row.extent))
            swap: dict[Symbol, Index] = {stage.row: stage.finish.col.index, stage.col: stage.finish.row.index}
            coords = tuple(coord.substitute(swap) for coord in draft.coords)
            draft.finish = ReduceDraft(draft.number + 1, stage.finish, self._new_builder(), node, coords, False)
        reduction = self._reduction(draft, draft.finish, node, draft.coords, draft.finish.coords)
        stage.columns.append(reduction)
        draft.finish.stage.reductions.append(Reduction(node, reduction.reducer, reduction.total, (), reduction.total))

    def _place_result(self, node: Node, output: int | None) -> None:
        after = self._latest_input(node)
        number = self._join_reducing(node, output, after)
        if number is None:
            recent = [draft for draft in self.drafts[-RECENT_STAGES:] if isinstance(draft, _PointwiseDraft)]
            group = next((g for g in recent if g.number > after and g.results[0][0].numel == node.numel), None)
            if group is None:
                group = _PointwiseDraft(2 * len(self.drafts), [])
                self.drafts.append(group)
            group.results.append((node, output))
            number = group.number
        if output is None:
            self.stored[node] = number

    def _join_reducing(self, node: Node, output: int | None, after: int) -> int | None:
        for draft in self._hosts(after):
            stage, shape = draft.stage, draft.first.source.shape
            options: list[tuple[ReduceDraft, list[Write], Coords]] = []
            for part in (draft, draft.finish) if draft.finish else (draft,):
                if node.numel == part.stage.row.extent and part.number == after:
                    options += [(part, part.stage.row_writes, at) for at in row_coords(node.shape, part)]
            if self.choice.fuse and node.numel == draft.first.source.numel:
                options.append((draft, stage.writes, reshaped(draft.coords, shape, node.shape)))
            for part, writes, coords in options:
                if not all(map(self.overflow.is_safe, coords)):
                    continue
                value = part.builder.value(node, coords, compute=output is None)
                if part.accepts(value):
                    writes.append(Write(node, output, coords, value))
                    part.note(value)
                    return part.number
        return None


def _sources(stage: Stage) -> set[BaseNode]:
    return {value.source for value in ordered(stage.roots) if isinstance(value, Read)}
