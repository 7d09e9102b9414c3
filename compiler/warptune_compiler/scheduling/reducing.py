"""What the strategies for stages that reduce have in common."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from ..core.targets import KIB, MIB
from ..knobs import Knobs, KnobValue, count_of
from ..loops.ir import WARP
from ..lowering.launch import LaunchBuilder
from ..lowering.memory import Memory
from ..lowering.partials import lower_split
from ..lowering.whole_rows import lower_whole_rows
from ..planning.stages import ReduceStage, Stage
from ..tiling import Tiling
from . import column_tree
from .facts import StageFacts, point_bytes
from .outline import Outline, combining_outline, sweeping_outline
from .shapes import (
    MOST_HELD,
    MOST_IN_REGISTERS,
    ONE_CHUNK_BYTES,
    SMALL,
    ceil_div,
    clamp,
    combinations,
    evict_choices,
    peel_choices,
    power_above,
    power_below,
    unroll_choices,
    vector_choices,
    vectors_a_thread,
)
from .strategy import Strategy, vectors_in_words

WHOLE_WARPS = (32, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
PARTIALS_SHARE = 0.08  # of a kernel's bytes, that a default's partials should stay under; not measured
NOT_HELD = "the row must be held"

_BINDINGS = {
    "all": "All kept axes are fused and bound to blocks",
    "outer": "The outermost kept axis is bound to blocks",
    "none": "One block takes all the kept axes",
}
_HOLDS = {
    "input": "is read once and held in registers, in its own type",
    "computed": "is read once, and what one sweep computes is held in registers for the next",
    "shared": "is read once and held in shared memory",
}


class Regime(Enum):
    """The kind of rows that a stage has at the tuned sizes. Strategies rank themselves by it."""

    ACROSS = auto()  # memory runs from row to row
    SHORT = auto()  # a warp covers one with a vector a thread
    FEW_FOR_CLUSTERS = auto()  # long and fewer than the SMs, but clusters fill the GPU or save several launches
    FEW = auto()  # long and fewer than the SMs
    FITS_A_BLOCK = auto()
    FITS_A_CLUSTER = auto()
    STREAMED = auto()  # one sweep, or too long to hold
    STREAMED_IN_FEW_WAVES = auto()  # likewise, but so few and long that the last wave of blocks would leave SMs idle


def regime(facts: StageFacts) -> Regime:
    """The thresholds were fitted to the H200 trials, except the 16 KiB, the 8,192 and those for few waves."""
    if facts.across:
        return Regime.ACROSS
    if ceil_div(facts.cols, facts.vector()) <= WARP:
        return Regime.SHORT
    target, row_bytes, sweeps = facts.target, facts.loaded_bytes(facts.cols), len(facts.work(facts.online))
    once = sweeps == 1
    most_held = target.shared_per_sm // 2 - 4 * KIB  # two blocks an SM
    one_chunk = once and facts.cols <= 8192  # many operands make such a row heavy, but a second launch costs more
    if facts.rows < target.sm_count and row_bytes > 64 * KIB and not one_chunk:
        pays = sweeps > 2 or (facts.rows * target.max_cluster >= target.sm_count and not once)
        return Regime.FEW_FOR_CLUSTERS if pays and row_bytes <= MIB else Regime.FEW
    if row_bytes <= (16 * KIB if once else most_held):
        return Regime.FITS_A_BLOCK
    if once or row_bytes > most_held * target.max_cluster:
        few_waves = facts.rows < 8 * target.sm_count and row_bytes > 256 * KIB
        return Regime.STREAMED_IN_FEW_WAVES if few_waves else Regime.STREAMED
    return Regime.FITS_A_CLUSTER


class ReducingStrategy(Strategy[ReduceStage]):
    """A block or a cluster takes each row from start to end, or `splits` blocks share it and leave partials."""

    def applies(self, stage: Stage) -> bool:
        return type(stage) is ReduceStage and not stage.finish

    def tiling(self, stage: ReduceStage, knobs: Mapping[str, Any]) -> Tiling:
        tiling = super().tiling(stage, knobs)
        return column_tree.fitted(tiling) if stage.follows_tree else tiling

    def shared_bytes(self, stage: ReduceStage, t: Tiling) -> int:
        return self.partial_bytes(stage, t)

    def partial_bytes(self, stage: ReduceStage, t: Tiling) -> int:
        """Of shared memory, for the threads' partials and for a row that is held there."""
        warps = ceil_div(t.down * min(t.lanes, WARP), WARP) if t.across else ceil_div(t.lanes, WARP)
        parts = t.cluster * warps
        if parts == 1:
            return _held_in_shared(stage, t)
        if stage.follows_tree and not t.across:
            parts = power_above(column_tree.partials(t))
            parts += min(parts, WARP)  # the gaps between readers
        else:
            parts = power_above(parts)
        states = point_bytes(stage).states * (3 if t.online else 1)  # a bound on the online forms' extra state
        padding = 48 * len(stage.reductions)  # each component's array is rounded up to 16 bytes
        return states * parts * t.band + padding + _held_in_shared(stage, t)

    def lower(self, memory: Memory, stage: ReduceStage, t: Tiling) -> list[LaunchBuilder]:
        return lower_split(memory, stage, t) if t.splits > 1 else [lower_whole_rows(memory, stage, t)]

    def words(self, stage: ReduceStage, t: Tiling) -> list[str]:
        team = count_of(t.down if t.across else t.lanes, "thread")
        words = [
            f"{_BINDINGS[t.bind]}, {count_of(t.band, 'result')} at a time.",
            f"The reduced axes are bound to {team}, and a thread loads {vectors_in_words(t)} at once.",
        ]
        if t.hold in _HOLDS:
            words.append(f"A row of up to {t.chunk:,} {_HOLDS[t.hold]}.")
        return words

    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        assert isinstance(facts.stage, ReduceStage)
        work, shared = facts.work(t.online), self.partial_bytes(facts.stage, t)
        chunks = ceil_div(facts.cols, t.chunk)
        if t.splits > 1:
            blocks, each = ceil_div(facts.rows, t.band) * t.splits, ceil_div(chunks, t.splits)
            launches = [sweeping_outline(facts, t, [sweep], blocks, each, shared) for sweep in work]
            if work[-1].states:
                launches.append(combining_outline(t, facts.rows, t.splits, work[-1].states, t.across))
            return launches
        span = {"all": t.band, "outer": facts.inner_rows, "none": facts.rows}[t.bind]
        blocks, turns = ceil_div(facts.rows, max(span, 1)) * t.cluster, ceil_div(span, t.band)
        return [sweeping_outline(facts, t, work, blocks, turns * (chunks if t.hold == "none" else 1), shared, turns)]


def _held_in_shared(stage: ReduceStage, t: Tiling) -> int:
    return point_bytes(stage).reads * t.threads * t.tiles * t.rows * t.vector if t.hold == "shared" else 0


def lanes_for(vectors: int, tiles: int) -> int:
    """Threads for a row: a power of two within a warp, whole warps beyond."""
    lanes = ceil_div(vectors, tiles)
    return power_above(lanes) if lanes <= WARP else ceil_div(lanes, WARP) * WARP


def down_for(facts: StageFacts, lanes: int, rows: int) -> int:
    """The height of a block of about 128 threads, or less if SMs would go without a block."""
    least = ceil_div(WARP, lanes)
    return max(least, power_below(min(128 // lanes, facts.rows / (rows * facts.target.sm_count))))


def held_start(facts: StageFacts, cluster: int) -> Knobs:
    """For that many blocks that hold a row between them. Fitted to the H200 trials."""
    vector = facts.vector()
    vectors = max(ceil_div(facts.cols, vector * cluster), 1)
    lanes = clamp(lanes_for(vectors, vectors_a_thread(facts, vector, ONE_CHUNK_BYTES)), WARP, 512)
    tiles = ceil_div(vectors, lanes)
    crowded = facts.loaded_bytes(tiles * vector) >= MOST_HELD and len(facts.work()) > 1
    return {
        "lanes": lanes,
        "tiles": tiles,
        "vector": vector,
        "hold": "shared" if crowded else "input",
        "unroll": 128 if crowded and cluster == 1 else 0,
        "prefetch": 0 < tiles * vector * facts.broadcasts <= 32 and not facts.peels(vector),
    }


def online_choices(facts: StageFacts) -> list[KnobValue]:
    return [False, True] if facts.online else [False]


def prefetch_choices(facts: StageFacts) -> list[KnobValue]:
    return [False, True] if facts.broadcasts and len(facts.work()) > 1 else [False]


def bind_options(facts: StageFacts, band: int) -> Iterator[Knobs]:
    """Binding fewer loops to blocks only has a chance on a tiny problem."""
    yield {}
    if facts.bytes >= SMALL or facts.rows <= band:
        return
    inner, fixed = facts.inner_rows, facts.stage.row.extent.is_constant
    if 1 < inner < facts.rows:
        yield from combinations(bind=["outer"], unroll=unroll_choices(ceil_div(inner, band), fixed))
    if facts.rows <= 16 * band:
        yield from combinations(bind=["none"], unroll=unroll_choices(ceil_div(facts.rows, band), fixed))


def covering_shapes(facts: StageFacts, all_lanes: Sequence[int], cluster: int = 1) -> Iterator[tuple[int, int, int]]:
    """Vector, lanes and tiles that cover a row with few idle slots."""
    for vector in vector_choices(facts):
        vectors = max(ceil_div(facts.cols, vector * cluster), 1)
        for lanes in all_lanes:
            tiles = ceil_div(vectors, lanes)
            snug = vectors > 0.6 * lanes * tiles or lanes in (power_above(vectors), all_lanes[0])
            if tiles <= 32 and snug:
                yield vector, lanes, tiles


def hold_options(facts: StageFacts, vector: int, vectors: int, threads: int) -> Iterator[Knobs]:
    """Where a thread may keep that many vectors between sweeps."""
    held, several_sweeps = facts.loaded_bytes(vectors * vector), len(facts.work()) > 1
    budget = min(MOST_IN_REGISTERS, 4 * (facts.target.registers_per_sm // threads - 32))
    if held <= budget or vectors == 1:
        holds = ["input", "computed"] if several_sweeps and vectors * vector * 4 <= budget else ["input"]
        caps = {0}
        if 32 <= held <= 128 and threads >= 128:  # capping registers may fill half an SM, or all of it
            caps |= {facts.target.threads_per_sm // (2 * threads), facts.target.threads_per_sm // threads}
        min_blocks = sorted(cap for cap in caps if cap <= 16)
        yield from combinations(
            hold=holds, prefetch=prefetch_choices(facts), evict=evict_choices(facts), min_blocks=min_blocks
        )
    if several_sweeps and vectors > 1 and (held >= 64 or facts.bytes < SMALL):
        yield from combinations(hold=["shared"], unroll=[0, 128], evict=evict_choices(facts))


def streaming_options(facts: StageFacts, all_lanes: Sequence[int]) -> Iterator[tuple[Knobs, int]]:
    """Shapes for streaming along a row, each with its number of chunks."""
    for vector, lanes, tiles in itertools.product(vector_choices(facts), all_lanes, (1, 2, 4, 8)):
        chunk = lanes * vector * tiles
        fits = facts.loaded_bytes(tiles * vector) <= MOST_IN_REGISTERS // 2 or tiles == 1
        if fits and (chunk < 2 * facts.cols or (lanes, tiles) == (all_lanes[0], 1)):
            peels = peel_choices(facts, vector)
            for more in combinations(peel=peels, online=online_choices(facts), evict=evict_choices(facts)):
                yield {"lanes": lanes, "tiles": tiles, "vector": vector, **more}, ceil_div(facts.cols, chunk)


def splits_to_fill(facts: StageFacts, bands: int) -> int:
    """For four blocks an SM, or as few as one if their partials would be much of the traffic. Not measured."""
    states = max(sweep.states for sweep in facts.work(facts.online))
    affordable = int(PARTIALS_SHARE * facts.loaded_bytes(facts.cols) / (4 * max(states, 1)))
    return clamp(affordable, facts.target.sm_count // bands, 4 * facts.target.sm_count // bands)


def split_choices(facts: StageFacts, bands: int, chunks: int) -> list[int]:
    """Counts that give 1 to 64 blocks an SM, each evened out so that no block takes a chunk more than it must."""
    wanted = [facts.target.sm_count * waves // max(bands, 1) for waves in (1, 2, 3, 4, 6, 8, 16, 32, 64)]
    counts = {ceil_div(chunks, ceil_div(chunks, count)) for count in [2, *wanted] if count and chunks}
    return sorted(count for count in counts if count > 2 or (count == 2 and (wanted[0] < 4 or facts.bytes < SMALL)))
