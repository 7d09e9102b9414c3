"""Sweeps whose sums follow the column tree: columns 0 and 1, then 2 and 3, then those two results, and so on.

The tree is the same for any length, since missing columns hold the identity. Any run of columns whose length is a power
of two, and which starts at a multiple of that, is a subtree. Vectors, warps, chunks and splits are such runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from ..core.index import ONE, ZERO, Index, ceil_div, const, maximum, minimum, step
from ..graph.reducers import Pairwise, pairwise
from ..loops import ir
from ..loops.builder import read
from ..planning.stages import ReduceStage
from ..planning.sweeps import Fold, Sweep
from ..planning.values import Value
from .geometry import Chunk, Geometry
from .launch import Kept, PointEmitter
from .sweeper import LONGEST_ROW, Share, States, Sweeper


def _follows(fold: Fold) -> bool:
    return isinstance(fold.reducer, Pairwise)


class TreeSweeper(Sweeper):
    """A sum's state is its whole team's as soon as a chunk is done. Other reducers give the same bits in any order."""

    def __init__(self, geometry: Geometry, kept: Kept) -> None:
        super().__init__(geometry, kept)
        geometry.in_runs = True
        self._by_tile: dict[Fold, ir.Buffer] = {}  # while a chunk is visited: each sum's total for each row and tile
        self._places: dict[Fold, tuple[ir.Buffer, ir.Indices]] = {}  # for the current point's term

    def stream(self, sweep: Sweep, share: Share) -> States:
        if not any(map(_follows, sweep.folds)):
            return super().stream(sweep, share)
        launch = self.launch
        self._hoist(sweep.roots)
        states = self.new_states(sweep.folds)
        first, count, most = self._run_of(share)
        if count == ONE:
            self._chunk(sweep, states, first)
            return states
        sums = [number for number, fold in enumerate(sweep.folds) if _follows(fold)]
        folds = [sweep.folds[number] for number in sums]
        levels = [self.new_states(folds, "level") for _ in range(most.bit_length())]
        with launch.loop("chunk", count, limit=max(most, 1)) as done:
            self._chunk(sweep, states, first + done)
            self._carry(folds, [states[number] for number in sums], levels, done)
        # Later columns wait at lower levels, and meet first.
        totals = [states[number] for number in sums]
        self._clear(folds, totals)
        for level in levels:
            self._join(folds, totals, level)
        return states

    def _run_of(self, share: Share) -> tuple[Index, Index, int]:
        """The first of this block's chunks, their number, and a bound on it. Splits take subtrees, not turns."""
        chunk = self.geometry.tiling.chunk
        chunks = ceil_div(self.geometry.cols, chunk)
        most = min(chunks.hi, -(-(self.launch.frame.limit or LONGEST_ROW) // chunk))
        if share.stride == 1:
            return ZERO, chunks, most
        doublings = max(-(-most // share.stride) - 1, 0).bit_length()
        # The least power of two that gives every chunk a block. Under `maximum`, the host computes it as one number.
        steps = (step(chunks - share.stride * 2**k - 1) * 2**k for k in range(doublings))
        span = maximum(sum(steps, step(chunks - 1)), 1)
        return share.first * span, minimum(chunks - share.first * span, span), 2**doublings

    def _carry(self, folds: Sequence[Fold], totals: States, levels: Sequence[States], done: Index) -> None:
        """Like adding 1 to `done` in binary: level `k` holds the total of 2**k chunks where bit `k` is set."""
        if not levels:
            return
        slot = (self.geometry.row_slot,)
        with self.launch.when(-(done % 2)):
            self._update(levels[0], lambda n: read(totals[n], slot))
        if len(levels) > 1:
            with self.launch.otherwise():
                self._join(folds, totals, levels[0])
                self._clear(folds, levels[0])
                self._carry(folds, totals, levels[1:], done // 2)

    def _join(self, folds: Sequence[Fold], totals: States, others: States) -> None:
        slot = (self.geometry.row_slot,)
        self._update(
            totals, lambda n: folds[n].reducer.combine(self.launch, read(others[n], slot), read(totals[n], slot))
        )

    def _clear(self, folds: Sequence[Fold], states: States) -> None:
        self._update(states, lambda n: [self._identity(folds[n])])

    def _identity(self, fold: Fold) -> ir.Expr:
        return self.launch.literal(fold.reducer.identity[0], fold.reducer.dtype)

    def _chunk(self, sweep: Sweep, states: States, number: Index) -> None:
        with self._summing(sweep, states):
            super()._chunk(sweep, states, number)

    def _visit(self, sweep: Sweep, states: States, chunk: Chunk, kept: Kept, save: Sequence[Value] = ()) -> None:
        with nullcontext() if self._by_tile else self._summing(sweep, states):  # a streamed chunk has begun already
            self.geometry.around_tile = self._around_tile if self._by_tile else None
            super()._visit(sweep, states, chunk, kept, save)
            self.geometry.around_tile = None

    @contextmanager
    def _summing(self, sweep: Sweep, states: States) -> Iterator[None]:
        """Sets each sum's state to its total over the chunk that is visited inside."""
        launch, geometry, tiles = self.launch, self.geometry, self.geometry.tiling.tiles
        sums = {fold: state for fold, state in zip(sweep.folds, states, strict=True) if _follows(fold)}
        if not sums:
            yield
            return
        self._by_tile = {
            fold: launch.temporary("by_tile", fold.reducer.dtype, (geometry.rows, const(tiles))) for fold in sums
        }
        with launch.loops(geometry.row_loops), launch.loop("tile", tiles, tagged=True) as tile:
            for fold, buffer in self._by_tile.items():
                launch.add(ir.Store(buffer, (geometry.row_slot, tile), self._identity(fold)))
        yield
        self._total(sums)
        self._by_tile, self._places = {}, {}

    @contextmanager
    def _around_tile(self, tile: Index) -> Iterator[None]:
        """Across, a tile has one term for each row. Otherwise a vector's terms meet at once, to free registers."""
        launch, geometry, t = self.launch, self.geometry, self.geometry.tiling
        if t.across:
            self._places = {fold: (buffer, (geometry.row_slot, tile)) for fold, buffer in self._by_tile.items()}
            yield
            return
        lanes = [(const(lane),) for lane in range(t.vector)]
        for fold in self._by_tile:
            terms = launch.temporary("terms", fold.reducer.dtype, (const(t.vector),))
            self._places[fold] = terms, (geometry.lane,)
            with launch.loop("term", t.vector, tagged=True) as term:
                launch.add(ir.Store(terms, (term,), self._identity(fold)))
        yield
        for fold, (terms, _) in self._places.items():
            (total,) = pairwise(launch, fold.reducer, [read([terms], lane) for lane in lanes])
            launch.add(ir.Store(self._by_tile[fold], (geometry.row_slot, tile), total))

    def _absorb(self, scope: PointEmitter, fold: Fold, turn: int, state: Sequence[ir.Buffer], slot: ir.Indices) -> None:
        if _follows(fold):
            self.launch.add(ir.Store(*self._places[fold], scope.values(fold.element)[0]))
        else:
            super()._absorb(scope, fold, turn, state, slot)

    def _total(self, sums: dict[Fold, tuple[ir.Buffer, ...]]) -> None:
        """Across, a thread's tiles are neighbours, so they meet first. Otherwise the threads of each tile do."""
        launch, geometry, t = self.launch, self.geometry, self.geometry.tiling
        slot, count = (geometry.row_slot,), 1 if t.across else t.tiles
        pieces = {fold: self.new_states([fold] * count, "piece") for fold in sums}
        with launch.loops(geometry.row_loops):
            for fold, buffer in self._by_tile.items():
                tiles = [read([buffer], (*slot, const(tile))) for tile in range(t.tiles)]
                values = [pairwise(launch, fold.reducer, tiles)] if t.across else tiles
                for piece, value in zip(pieces[fold], values, strict=True):
                    launch.assign(piece, slot, value)
        if geometry.team.size * t.cluster > 1:
            pairs = tuple((fold.reducer, piece) for fold in sums for piece in pieces[fold])
            alone = isinstance(self.stage, ReduceStage) and len(self.stage.reductions) == 1
            everyone = bool(self.stage.writes) or not alone
            launch.add(ir.AllReduce(pairs, slot[0], geometry.row_loops, geometry.team, self.scope, everyone, count))
            if self.scope is not ir.Scope.WARP:
                pieces = {fold: own[:1] for fold, own in pieces.items()}
        with launch.loops(geometry.row_loops):
            for fold, state in sums.items():
                launch.assign(
                    state, slot, pairwise(launch, fold.reducer, [read(piece, slot) for piece in pieces[fold]])
                )

    def all_reduce(self, folds: Sequence[Fold], states: States, everyone: bool) -> None:
        others = [number for number, fold in enumerate(folds) if not _follows(fold)]
        super().all_reduce([folds[number] for number in others], [states[number] for number in others], everyone)
