"""Lowers sweeps over a thread's rows: loading, folding, reducing across the team, and writing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from ..core.dtypes import DType
from ..core.index import ONE, ZERO, Index, Symbol, ceil_div, minimum, step
from ..graph.reducers import ArgExtreme
from ..loops import ir
from ..loops.builder import read
from ..planning.stages import Write
from ..planning.sweeps import Fold, Sweep
from ..planning.values import Binding, Compute, Immediate, Position, Read, Value, frontier, ordered
from .geometry import Chunk, Geometry
from .launch import Kept, Point, PointEmitter, buffer_fetch

LONGEST_CHAIN = 1024  # of roundings in one accumulator
LONGEST_ROW = 2**56  # broadcasting can pass any tensor's size, but no GPU would finish this many points
FEW_ELEMENTS = 16  # in a thread's chunk: not worth keeping packed; not measured

States = list[tuple[ir.Buffer, ...]]  # for each fold


@dataclass(frozen=True)
class Share:
    """The chunks that a block takes: `first`, `first + stride`, ..., `count` of them."""

    first: Index
    stride: int
    count: Index


def _by_row(point: Point) -> ir.Indices:
    return (point.row_slot,)


def _by_first_lane(point: Point) -> ir.Indices:
    return (point.row_slot - point.lane,)


def _by_point(point: Point) -> ir.Indices:
    return (point.row_slot, point.col_slot)


class Sweeper:
    def __init__(self, geometry: Geometry, kept: Kept) -> None:
        self.geometry, self.launch, self.kept = geometry, geometry.launch, kept
        self.stage = geometry.launch.stage
        self.column_states: States = []

    def _varies(self, value: Value) -> bool:
        return self.stage.col in value.axes

    def _reads(self, roots: Sequence[Value], kept: Kept) -> list[Read]:
        values = ordered(roots, lambda value: value in kept or not self._varies(value))
        return [value for value in values if isinstance(value, Read) and self._varies(value) and value not in kept]

    def _hoist(self, roots: Sequence[Value]) -> None:
        """Compute what is the same along a row, once."""
        values = frontier(roots, lambda value: value in self.kept or not self._varies(value))
        values = [value for value in values if value not in self.kept]
        buffers = [self.launch.temporary("per_row", value.dtype, (self.geometry.rows,)) for value in values]
        with self.geometry.each_row() as point:
            self.launch.assign(buffers, _by_row(point), PointEmitter(self.launch, point, self.kept).values(values))
        shared = self._indices_for_all_lanes(roots)
        for value, buffer in zip(values, buffers, strict=True):
            self.kept[value] = buffer_fetch(buffer, _by_first_lane if value in shared else _by_row)

    def _indices_for_all_lanes(self, roots: Sequence[Value]) -> set[Value]:
        """Gathered indices that the rows of a vector share. Fetched for its first lane, they let accesses be wide.

        Only for ops that update an input, since the others have stored results that rely on their code.
        """
        geometry, frame = self.geometry, self.launch.frame
        if not geometry.tiling.across or not frame.op.updates:
            return set()
        row: dict[Symbol, Index] = {self.stage.row: geometry.origin + geometry.row_slot}
        lane, steady = geometry.row_loops[-1].var, set[Value]()
        for value in (values := ordered(roots)):
            indices = (*value.coords, *value.guards) if isinstance(value, Read) else ()
            indices = (value.index,) if isinstance(value, Position) else indices
            moves = value.uses_total or any(lane in frame.sized(i).substitute(row).leaves for i in indices)
            if not moves and steady.issuperset(value.args):
                steady.add(value)
        return steady & {value.args[0] for value in values if isinstance(value, Binding)}

    def new_states(self, folds: Sequence[Fold], stem: str = "acc") -> States:
        launch, geometry = self.launch, self.geometry
        states = [
            tuple(
                launch.temporary(f"{fold.reducer.kind}_{stem}", dtype, (geometry.rows,))
                for dtype in fold.reducer.dtypes
            )
            for fold in folds
        ]
        with launch.loops(geometry.row_loops):
            for fold, state in zip(folds, states, strict=True):
                identity = list(map(launch.literal, fold.reducer.identity, fold.reducer.dtypes))
                launch.assign(state, (geometry.row_slot,), identity)
        return states

    def _update(self, states: States, change: Callable[[int], Sequence[ir.Expr]]) -> None:
        with self.launch.loops(self.geometry.row_loops):
            for number, state in enumerate(states):
                self.launch.assign(state, (self.geometry.row_slot,), change(number))

    def held(self, sweeps: Sequence[Sweep], chunk: Chunk) -> None:
        """All sweeps over a row that is one chunk, and so is read once."""
        tiling = self.geometry.tiling
        scope = ir.Scope.BLOCK if tiling.hold == "shared" else ir.Scope.THREAD
        everything = [root for sweep in sweeps for root in sweep.roots]
        direct = [read for read in self._reads(everything, self.kept) if not read.args]
        large = [read for read in direct if self.stage.is_large(read)]
        self.geometry.stage_reads(large, chunk, self.kept, scope)
        if scope is ir.Scope.THREAD and (tiling.prefetch or len(sweeps) == 1):
            self.geometry.stage_reads([read for read in direct if read not in self.kept], chunk, self.kept)
        self.geometry.fetch_ahead(large)
        saves = _worth_keeping(sweeps, self._varies) if tiling.hold == "computed" else [[] for _ in sweeps]
        for sweep, save in zip(sweeps, saves, strict=True):
            self._hoist(sweep.roots)
            if sweep is not sweeps[0]:
                self._keep_packed(sweep.roots, self.kept)
            gathers = [read for read in self._reads(sweep.roots, self.kept) if self.stage.is_large(read)]
            self.geometry.stage_reads(gathers, chunk, self.kept, scope)
            states = self.new_states(sweep.folds)
            self._visit(sweep, states, chunk, self.kept, save)
            self.conclude(sweep.folds, states, everyone=sweep is not sweeps[-1])

    def stream(self, sweep: Sweep, share: Share) -> States:
        """One sweep, chunk by chunk. Returns each thread's own states."""
        self._hoist(sweep.roots)
        states = self.new_states(sweep.folds)
        if share.count == ONE:
            self._chunk(sweep, states, share.first)
            return states
        longest = self.launch.frame.limit or LONGEST_ROW
        most = min(share.count.hi, -(-longest // (self.geometry.tiling.chunk * share.stride)))
        span = 1
        while any(fold.reducer.rounds for fold in sweep.folds) and span * LONGEST_CHAIN < most:
            span *= LONGEST_CHAIN
        self._laps(sweep, states, share, ZERO, span, most)
        return states

    def _laps(self, sweep: Sweep, totals: States, share: Share, done: Index, span: int, most: int) -> None:
        """Loop over laps: runs of `span` chunks. Each gets fresh accumulators, to keep chains of roundings short."""
        trips = -(-most // span)
        stop = ceil_div(share.count - done, span)
        stop = stop if done == ZERO else minimum(stop, trips)
        with self.launch.loop("lap" if span > 1 else "chunk", stop, limit=trips) as lap:
            states = self.new_states(sweep.folds, "part")
            if span > 1:
                self._laps(sweep, states, share, done + lap * span, span // LONGEST_CHAIN, span)
            else:
                self._chunk(sweep, states, share.first + (done + lap) * share.stride)
            slot = (self.geometry.row_slot,)
            self._update(
                totals,
                lambda n: sweep.folds[n].reducer.combine(self.launch, read(totals[n], slot), read(states[n], slot)),
            )

    def _chunk(self, sweep: Sweep, states: States, number: Index) -> None:
        """Whole chunks get code of their own, free of guards."""
        geometry, tiling = self.geometry, self.geometry.tiling
        start = number * tiling.chunk
        slack = tiling.vector - 1 if geometry.anchor else 0

        def run(inside: bool) -> None:
            kept, chunk = dict(self.kept), Chunk(start, inside)
            geometry.stage_reads(self._reads(sweep.roots, kept), chunk, kept)
            self._visit(sweep, states, chunk, kept)

        room = geometry.cols - start - tiling.chunk - slack
        if room.hi < 0 or (tiling.tiles == 1 and not slack) or not sweep.roots:
            return run(False)
        with self.launch.when(room):
            run(True)
        if room.lo < 0:
            with self.launch.otherwise():
                run(False)
        return None

    def _visit(self, sweep: Sweep, states: States, chunk: Chunk, kept: Kept, save: Sequence[Value] = ()) -> None:
        launch, geometry = self.launch, self.geometry
        shape = (geometry.rows, geometry.cols)
        saved = [launch.temporary("held", value.dtype, shape) for value in save]
        twice = [fold.reducer.passes > 1 and not fold.of_states for fold in sweep.folds]
        relay, corner = geometry.relay, (geometry.first, chunk.start)
        with relay.collecting(sweep.writes, corner) if relay else nullcontext(), geometry.each_point(chunk) as point:
            scope = PointEmitter(launch, point, kept)
            elements = [value for fold in sweep.folds + sweep.columns for value in fold.element]
            scope.values([*save, *elements, *(scope.unrounded(write.value) for write in sweep.writes)])
            for fold, state in zip(sweep.folds, states, strict=True):
                self._absorb(scope, fold, 0, state, _by_row(point))
            for fold, state in zip(sweep.columns, self.column_states, strict=False):
                self._absorb(scope, fold, 0, state, (point.col_slot,))
            launch.assign(saved, _by_point(point), scope.values(save))
            if relay:
                relay.store(scope, sweep.writes, corner)
            else:
                scope.store(sweep.writes)
        kept.update((value, buffer_fetch(buffer, _by_point)) for value, buffer in zip(save, saved, strict=True))
        if any(twice):
            folds = [fold for fold, again in zip(sweep.folds, twice, strict=True) if again]
            again = [state for state, again in zip(states, twice, strict=True) if again]
            self._update(again, lambda n: folds[n].reducer.between(launch, read(again[n], (geometry.row_slot,))))
            self._keep_packed([value for fold in folds for value in fold.element], kept)
            with geometry.each_point(chunk) as point:
                scope = PointEmitter(launch, point, kept)
                for fold, state in zip(folds, again, strict=True):
                    self._absorb(scope, fold, 1, state, _by_row(point))

    def _keep_packed(self, roots: Sequence[Value], kept: Kept) -> None:
        tiling = self.geometry.tiling
        if tiling.hold != "computed" and tiling.tiles * tiling.rows * tiling.vector > FEW_ELEMENTS:
            for value in ordered(roots, kept.__contains__):
                fetched = kept[value](Point(ZERO, ZERO, ZERO, ZERO)) if value in kept else None
                if isinstance(fetched, ir.Load) and fetched.buffer.packed and value.dtype.itemsize < 4:
                    self.launch.add(ir.KeepPacked(fetched.buffer))

    def _absorb(self, scope: PointEmitter, fold: Fold, turn: int, state: Sequence[ir.Buffer], slot: ir.Indices) -> None:
        launch = self.launch
        if masked := _masked_term(fold):  # one predicated add, in place of a select and an add
            (flag, term), (total,) = scope.values(masked), read(state, slot)
            added = launch.call("add", total.dtype, total, term)
            return launch.assign(state, slot, [launch.call("where", total.dtype, flag, added, total)])
        element = scope.values(fold.element)
        element = [launch.let(expr) if isinstance(expr, ir.Operation) else expr for expr in element]
        if fold.of_states:
            launch.assign(state, slot, fold.reducer.combine(launch, read(state, slot), element))
        elif isinstance(fold.reducer, ArgExtreme) and self._ascends(fold.element[1]):
            launch.assign(state, slot, fold.reducer.absorb_later(launch, read(state, slot), element))
        else:
            launch.assign(state, slot, fold.reducer.absorb(launch, turn, read(state, slot), element))

    def _ascends(self, position: Value) -> bool:
        """Whether a thread meets these positions in rising order. A peeled row ends with its first few columns."""
        is_column = isinstance(position, Position) and position.index == self.stage.col.index
        return is_column and self.geometry.anchor is None

    @property
    def scope(self) -> ir.Scope:
        """How far apart the threads that share a row are."""
        team = self.geometry.team
        if team.cluster > 1:
            return ir.Scope.CLUSTER
        return ir.Scope.WARP if team.size * team.stride <= ir.WARP or team.size == 1 else ir.Scope.BLOCK

    def all_reduce(self, folds: Sequence[Fold], states: States, everyone: bool) -> None:
        geometry, team, scope = self.geometry, self.geometry.team, self.scope
        if folds and team.size * team.cluster > 1:
            pairs = tuple((fold.reducer, state) for fold, state in zip(folds, states, strict=True))
            self.launch.add(ir.AllReduce(pairs, geometry.row_slot, geometry.row_loops, team, scope, everyone))

    def conclude(self, folds: Sequence[Fold], states: States, everyone: bool) -> None:
        """Combine the team's states, and make the results available."""
        launch, geometry = self.launch, self.geometry
        self.all_reduce(folds, states, everyone)
        nonempty = ir.IndexValue(step(launch.frame.sized(self.stage.col.extent) - 1), DType.BOOL)
        for fold, state in zip(folds, states, strict=True):
            buffers = [launch.temporary(fold.reducer.kind, total.dtype, (geometry.rows,)) for total in fold.totals]
            with launch.loops(geometry.row_loops):
                slot = (geometry.row_slot,)
                scope = PointEmitter(launch, Point(ZERO, ZERO, geometry.row_slot, ZERO), self.kept)
                centre = scope.values([fold.centre])[0] if fold.centre else None
                launch.assign(buffers, slot, fold.reducer.results(launch, read(state, slot), nonempty, centre))
            self.kept.update((t, buffer_fetch(b, _by_row)) for t, b in zip(fold.totals, buffers, strict=True))

    def write_rows(self, writes: Sequence[Write], *also: Index) -> None:
        """One thread of each team writes, and only if the indices in `also` are 0."""
        team = self.geometry.team
        with self.launch.when(-team.member, -team.rank, *(-index for index in also)), self.geometry.each_row() as point:
            PointEmitter(self.launch, point, self.kept).store(writes)


def _masked_term(fold: Fold) -> tuple[Value, ...]:
    """The condition and the term of a float `sum(where(condition, term, 0))`."""
    match fold.element:
        case (Compute(op="where", args=(condition, term, Immediate(number=0))),):
            return (condition, term) if fold.reducer.kind == "sum" and fold.reducer.rounds else ()
    return ()


def _worth_keeping(sweeps: Sequence[Sweep], varies: Callable[[Value], bool]) -> list[list[Value]]:
    """For each sweep, the last values that it computes on the way to what a later sweep needs."""
    saves: list[list[Value]] = [[] for _ in sweeps]
    computed: dict[Value, int] = {}
    for number, sweep in enumerate(sweeps):
        for value in ordered(sweep.roots, lambda value: value in computed or not varies(value)):
            if value in computed:
                if value not in saves[computed[value]] and isinstance(value, Compute):
                    saves[computed[value]].append(value)
            elif varies(value) and not isinstance(value, Binding | Immediate):
                computed[value] = number
    return saves
