"""The plan choice `merge`: further ways for work to join a stage that reads its data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ..core.coordinates import flatten, unflatten
from ..core.index import ONE, ZERO, Index, Symbol, Var, exact_quotient
from ..graph.nodes import BaseNode, Input, Node, Put, Reduce, interleave, topological
from ..graph.op import Op
from . import segments
from .choice import PlanChoice
from .cuts import nominal
from .evaluate import Coords
from .layouts import in_one_order, tile_view
from .pieces import MOST_STRIPS, Piece, parts_of, peelings, small_ratio, strips
from .planner import MOST_REDUCTIONS, Planner, PointwiseDraft, Way
from .put_order import Cautions
from .regroup import MOST_REGROUPED, regroup
from .reuse import SMALL_SHARE
from .stages import ReduceStage, Stage, Transposition
from .stages.pointwise import MOST_PARTS
from .stages.reduce import ReduceDraft, keeps_order, reshaped, row_coords, runs_along_rows
from .stages.segmented import SegmentedStage
from .values import Read, Total, Value, ordered


def merged_stages(op: Op, results: tuple[Node, ...], choice: PlanChoice, cautions: Cautions) -> tuple[Stage, ...]:
    """A reduction is computed in one stage only, so that every use sees the same bits.

    So one that was borrowed, but is also needed elsewhere, gets a stage of its own on the next attempt.
    """
    results, barred = regroup(results, choice.inline), set[BaseNode]()
    while True:
        planner = _MergingPlanner(op, results, choice, cautions, barred)
        stages = planner.plan()
        if planner.wanted.isdisjoint(planner.borrowed):
            return stages
        barred |= planner.borrowed if barred else planner.wanted & planner.borrowed


def _same_domain(draft: ReduceDraft, node: Reduce) -> bool:
    return (node.numel, node.extent) == (draft.stage.row.extent, draft.stage.col.extent)


class _MergingPlanner(Planner):
    def __init__(
        self, op: Op, results: tuple[Node, ...], choice: PlanChoice, cautions: Cautions, barred: set[BaseNode]
    ) -> None:
        super().__init__(op, results, choice, cautions)
        self.borrowed = self._repeated_reductions() - barred
        self.stored.update(dict.fromkeys(self.borrowed, -1))
        self._turned: set[ReduceDraft] = set()  # with a result that runs across their data
        self._pieces: dict[ReduceDraft, list[Piece]] = defaultdict(list)

    def _repeated_reductions(self) -> set[Reduce]:
        """Those that a reduction as long, with many rows for each of theirs, needs. It can repeat them in each row."""
        reductions = [node for node in self.order if isinstance(node, Reduce) and node in self.cuts]
        return {
            small
            for large in (reductions if len(reductions) <= MOST_REGROUPED else ())
            for small in topological([large.source])
            if isinstance(small, Reduce) and small in self.cuts and small.extent == large.extent
            if exact_quotient(large.numel, small.numel) not in (None, ZERO, ONE)
        }

    def _in_order(self, cuts: list[Node], along: dict[Node, bool]) -> list[Node]:
        """Every reduction along memory that can, goes before those across it. Small ones go before large.

        So a large stage can write what also needs a small one's result, such as a gradient over a count of labels.
        """
        sizes = {node: nominal(node.source.numel) for node in along if isinstance(node, Reduce)}
        late: set[Node] = {node for node, size in sizes.items() if size * SMALL_SHARE > max(sizes.values())}
        waits: dict[Node, int] = {}
        for node in self.order:
            late.update([node] if not late.isdisjoint(node.operands) else [])
            waits[node] = max((waits[operand] + (not along.get(operand, True)) for operand in node.operands), default=0)
        rest = [node for node in super()._in_order(cuts, along) if node not in self.borrowed]
        return sorted(rest, key=lambda node: (waits[node], not along.get(node, True), node in late))

    def _saves(self, draft: ReduceDraft, node: Reduce, coords: Coords, along: bool) -> bool:
        """Whether the stage has the reduction's data, or will need it: in a norm's gradient, `dy` meets `x` only later.

        `along` says which way memory must run for the reduction, if the stage is to read it well.
        """
        value = draft.builder.value(node.source, coords)
        if draft.accepts(value):
            return True
        if value.after >= draft.number or runs_along_rows(node, self._steps(node)) != along:
            return False
        own, theirs = (
            {read.source for read in reads if read.source.numel == node.source.numel}
            for reads in (value.reads, draft.large)
        )
        return any(numel == node.source.numel and own & needs and theirs & needs for numel, needs in self._meetings)

    @cached_property
    def _meetings(self) -> list[tuple[Index, set[Node]]]:
        """For each value that some stage must compute: its elements, and all that it is made from."""
        sources = [node.source for node in self.order if isinstance(node, Reduce) and node in self.cuts]
        roots = [node.value if isinstance(node, Put) else node for node in self.results] + sources
        return [(root.numel, set(topological([root]))) for root in roots[:MOST_REGROUPED]]

    # Borrowed reductions

    def _to_borrow(self, draft: ReduceDraft, root: Node, coords: Coords, found: dict[Reduce, Coords]) -> None:
        """Add those that `root` needs once a row, each after its own, with the coordinates in their sources."""
        col = draft.stage.col
        for read in ordered([self.probe.value(root, coords)]) if self.borrowed else ():
            if not isinstance(read, Read) or not isinstance(node := read.source, Reduce) or node in found:
                continue
            free = node in self.borrowed and self.stored[node] < 0 and node.extent == col.extent
            if free and col not in read.axes and not read.args and not read.guards:
                at = interleave(node, read.coords, unflatten(col.index, [node.source.shape[a] for a in node.axes]))
                if keeps_order(node, draft, at):
                    self._to_borrow(draft, node.source, at, found)
                    found[node] = at

    def _fits(self, draft: ReduceDraft, node: Reduce, coords: Coords) -> bool:
        found: dict[Reduce, Coords] = {}
        self._to_borrow(draft, node.source, coords, found)
        if not found:
            return self._saves(draft, node, coords, draft.along_rows)
        trial = self._new_builder(draft.builder.written)  # the draft's own would remember its reads of them
        trial.homes = dict(draft.builder.homes) | {small: small.kept(at) for small, at in found.items()}
        values = [trial.value(each.source, at) for each, at in (found | {node: coords}).items()]
        large = {(read.source, read.coords) for read in draft.large}
        saves = any(isinstance(value, Total) and value.node not in found for value in ordered(values))
        saves |= any((read.source, read.coords) in large for read in values[-1].reads)
        room = len(draft.stage.reductions) + len(found) < MOST_REDUCTIONS
        return saves and room and all(value.after < draft.number for value in values)

    def _add_reduction(self, draft: ReduceDraft, node: Reduce, coords: Coords) -> None:
        found: dict[Reduce, Coords] = {}
        self._to_borrow(draft, node.source, coords, found)
        for each, at in (found | {node: coords}).items():
            super()._add_reduction(draft, each, at)

    # Reductions over other axes of a stage's data

    def _join_otherwise(self, draft: ReduceDraft, node: Reduce) -> bool:
        if _same_domain(draft, node):  # its rows may be the stage's, which need not come in the order of memory
            coords = reshaped(draft.coords, draft.first.source.shape, node.source.shape)
            by_row = all(draft.stage.col not in coord.leaves for coord in node.kept(coords))
            usable = by_row and all(map(self.overflow.is_safe, coords)) and keeps_order(node, draft, coords)
            if usable and self._fits(draft, node, coords):
                self._add_reduction(draft, node, coords)
                return True
        if self.choice.columns and draft.mixes_with(node) and segments.join(draft, node):
            self.stored[node] = draft.number
            return True
        return super()._join_otherwise(draft, node)

    def _new_draft(self, node: Reduce, steps: list[int], along_rows: bool) -> ReduceDraft:
        """Rows that another reduction adds up are numbered consecutively, as those of a batch for a bias's gradient."""
        kept = {axis for axis in range(len(steps)) if axis not in node.axes}
        others = [each for each in self.cuts - self.stored.keys() if isinstance(each, Reduce)]
        alike = [set(each.axes) for each in others if each.source.shape == node.source.shape]
        members = min((axes for axes in alike if axes < kept), key=lambda axes: (len(axes), sorted(axes)), default=None)
        if members and along_rows and self.choice.columns:
            steps = [step * (1 + max(steps)) if axis in kept - members else step for axis, step in enumerate(steps)]
        return super()._new_draft(node, steps, along_rows)

    def _join_as_column(self, draft: ReduceDraft, node: Reduce) -> bool:
        """Over all rows, or over each run of them, whatever the shape that it sees the data in."""
        stage, shape = draft.stage, node.source.shape
        groups = exact_quotient(stage.row.extent, node.extent)
        if groups is None or node.numel != groups * stage.col.extent or (groups != ONE and node.extent.hi <= 1):
            return False
        if draft.finish and draft.finish.stage.col.extent != node.extent:
            return False
        coords = reshaped(draft.coords, draft.first.source.shape, shape)
        if not all(map(self.overflow.is_safe, coords)):
            return False
        group, member = Var("group", groups), Var("member", node.extent)
        kept = [coord.substitute({stage.row: group.index * node.extent + member.index}) for coord in node.kept(coords)]
        if any(member in coord.leaves for coord in kept) or not self._saves(draft, node, coords, along=False):
            return False
        stage.groups, result = groups, Var("row", node.numel).index
        at: dict[Symbol, Index] = dict(
            zip((group, stage.col), unflatten(result, (groups, stage.col.extent)), strict=True)
        )
        self._add_column(draft, node, coords, tuple(coord.substitute(at) for coord in kept))
        return True

    # Results

    def _place_piece(self, piece: Piece) -> int:
        if piece.output is None:
            return super()._place_piece(piece)
        numbers: list[int] = []
        leftovers = self._join_parts(piece, numbers)
        if not numbers and (number := self._join_turned(piece)) is not None:
            return number
        return max(numbers + [self._group(leftover) for leftover in (leftovers if numbers else self._in_strips(piece))])

    def _in_strips(self, piece: Piece) -> list[Piece]:
        """In slices the size of a smaller output, if between them they read all that it reads. Or else whole."""
        for other in self.results[:MOST_REGROUPED]:
            count = small_ratio(piece.node.numel, other.numel)
            if not count or isinstance(other, Put) or not (needed := self._reads_at_a_point([other])):
                continue
            for axis in reversed(range(len(piece.node.shape))):
                for shape, places in strips(piece.node.shape, axis, count):
                    parts = [piece.slice(shape, place) for place in places]
                    covered = needed <= self._reads_at_a_point([part.node for part in parts])
                    if covered and all(map(self._is_safe, parts)):
                        return parts
        return [piece]

    def _reads_at_a_point(self, nodes: Sequence[Node]) -> set[Value]:
        """Of inputs at least as large as these nodes, which have one size."""
        point = Var("col", nodes[0].numel).index
        values = ordered(self.probe.value(node, unflatten(point, node.shape)) for node in nodes)
        reads = [value for value in values if isinstance(value, Read) and isinstance(value.source, Input)]
        return {read for read in reads if nominal(read.source.numel) >= nominal(nodes[0].numel)}

    def _join_parts(self, piece: Piece, numbers: list[int], depth: int = 3) -> list[Piece]:
        """Notes the stages that take the piece, or parts of it, and gives what is left."""
        for peeled in peelings(piece, self.cuts.__contains__):
            if (number := self._join_reducing(peeled)) is not None:
                numbers.append(number)
                return []
        parts, before = parts_of(peeled, self.cuts.__contains__), len(numbers)
        if not depth or len(parts) > MOST_PARTS or not all(map(self._is_safe, parts)):
            return [piece]
        leftovers = [leftover for part in parts for leftover in self._join_parts(part, numbers, depth - 1)]
        return leftovers if len(numbers) > before else [piece]

    def _is_safe(self, piece: Piece) -> bool:
        anywhere = unflatten(Var("col", piece.node.numel).index, piece.node.shape)
        return all(map(self.overflow.is_safe, piece.place(anywhere)))

    def _ways(self, draft: ReduceDraft, piece: Piece, after: int) -> Iterator[Way]:
        node, source = piece.node, draft.first.source
        ways = list(super()._ways(draft, piece, after))
        if not self.choice.fuse and node.numel == source.numel:
            ways.append(Way(draft, False, [reshaped(draft.coords, source.shape, node.shape)]))
        if isinstance(draft.stage, SegmentedStage) and (coords := segments.segment_coords(draft, node)):
            ways.append(Way(draft, False, [coords], draft.stage.length))
        yield from (way for way in ways if self._suits(way, piece))
        costly = []  # the way that reads the least goes first, and one that reads nothing new ends the search
        for way in self._strips(draft, node, after):
            first = way._replace(coords=way.coords[:1])
            if self._suits(way, piece) and way.draft.accepts(self._values(first, piece)[0]):
                if count := self._new_reads(way, piece):
                    costly.append((count, way))
                else:
                    yield way
        yield from (way for _, way in sorted(costly, key=lambda pair: pair[0]))

    def _strips(self, draft: ReduceDraft, node: Node, after: int) -> Iterator[Way]:
        """Each row, or each point, writes several elements."""
        source = draft.first.source
        for axis in reversed(range(len(node.shape))):
            for part in (draft, draft.finish) if draft.finish else (draft,):
                count = small_ratio(node.numel, part.stage.row.extent) if part.number == after else None
                for shape, places in strips(node.shape, axis, count) if count else ():
                    yield from (Way(part, True, [place(at) for place in places]) for at in row_coords(shape, part))
            count = small_ratio(node.numel, source.numel)
            for shape, places in strips(node.shape, axis, count) if count else ():
                yield Way(draft, False, [place(reshaped(draft.coords, source.shape, shape)) for place in places])

    def _suits(self, way: Way, piece: Piece) -> bool:
        """Neighbouring threads write near each other, or can once a tile has turned in shared memory.

        Without `fuse`, only what waits for no total joins.
        """
        if not all(self.overflow.is_safe(coord) for at in way.coords for coord in (*at, *piece.place(at))):
            return False
        if way.by_row or way.every > 1:
            return True
        if not self.choice.fuse and any(value.uses_total for value in self._values(way, piece)):
            return False
        if piece.node is piece.whole and len(way.coords) == 1:
            return True
        stage = way.draft.stage
        offset = flatten(piece.place(way.coords[0]), piece.whole.shape)
        origin = defaultdict(lambda: 1024, {stage.row.name: 0, stage.col.name: 0})
        along, other = (
            offset.evaluate(origin | {var.name: 1}) - offset.evaluate(origin)
            for var in ((stage.col, stage.row) if way.draft.along_rows else (stage.row, stage.col))
        )
        plain = type(stage) is ReduceStage and not stage.finish and not stage.follows_tree and not way.draft.is_tail
        turns = plain and self.choice.fuse and other == 1 and stage.row.hi > 0 and len(way.coords) == 1
        return bool(abs(along) <= MOST_STRIPS or turns)

    def _new_reads(self, way: Way, piece: Piece) -> int:
        reads = {read for value in self._values(way, piece) for read in value.reads if way.draft.stage.is_large(read)}
        return len(reads - way.draft.large)

    def _write(self, way: Way, piece: Piece, values: Sequence[Value]) -> None:
        super()._write(way, piece, values)
        self._pieces[way.draft] += [] if way.by_row else [piece]

    # Results in two layouts

    def _join_turned(self, piece: Piece) -> int | None:
        """A stage that reduces everything may take its points in any order, so also tile by tile."""
        for draft in self._hosts(self._latest_input(piece.node)):
            source = draft.first.source
            if draft.stage.row.extent == ONE and piece.node.numel == source.numel:
                way = Way(draft, False, [reshaped(draft.coords, source.shape, piece.node.shape)])
                values = self._values(way, piece) if self._suits(way, piece) else []
                if values and values[0].after < draft.number and not values[0].uses_total and self._tiles(draft, piece):
                    self._write(way, piece, values)
                    self._turned.add(draft)
                    return draft.number
        return None

    def _tiles(self, draft: ReduceDraft, *more: Piece) -> Transposition | None:
        stage, pieces = draft.stage, self._pieces[draft]
        simple = type(stage) is ReduceStage and not stage.follows_tree and len(pieces) == len(stage.writes)
        one_sweep = not stage.columns and not any(value.uses_total for value in stage.point_roots)
        if not simple or not one_sweep or any(len(each.reducer.dtypes) > 1 for each in stage.reductions):
            return None
        sources = [reduction.node.source for reduction in stage.reductions]
        return tile_view(self.op, [*pieces, *more], sources, lambda: self._new_builder(draft.builder.written))

    def _complete(self, draft: ReduceDraft | PointwiseDraft) -> Stage:
        if isinstance(draft, PointwiseDraft):
            return super()._complete(replace(draft, pieces=in_one_order(draft.pieces, self.probe) or draft.pieces))
        stage = super()._complete(draft)
        if draft in self._turned and isinstance(stage, ReduceStage):
            stage.transposition = self._tiles(draft)
            self._note_sources(stage.transposition.roots if stage.transposition else ())
        return stage
