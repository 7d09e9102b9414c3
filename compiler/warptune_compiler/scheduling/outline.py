"""What a schedule would launch, worked out without lowering it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..loops.ir import WARP
from ..lowering.partials import finishing
from ..tiling import Tiling
from .facts import StageFacts, SweepWork
from .shapes import ceil_div
from .traffic import Excess, routes, traffic

DIVISION = 4  # instructions, for a quotient by a constant and its remainder; counted from the source


@dataclass(frozen=True)
class Outline:
    """One launch, for the cost model. These are the schedule's own claims, not measurements."""

    strategy: str
    blocks: int
    threads: int
    cluster: int
    shared_bytes: int
    registers: int  # a guess; the ptxas log has the truth
    read_bytes: int  # in the first pass over each tensor
    reread_bytes: int  # in later passes of the same launch, which a cache may serve
    reuse_bytes: int  # what one block reads before it reads the same data again
    written_bytes: int
    access_bytes: int  # of one thread's typical access to a large tensor
    run_bytes: int  # contiguous bytes in a block's chunk, of the stream that has the fewest
    flight_bytes: int  # what a thread loads before it first waits
    trips: int  # times that a thread waits for memory, one after another
    barriers: int  # that a thread passes
    shuffles: int  # that a thread runs
    instructions: int  # rough arithmetic instructions of one thread
    utilisation: float  # share of the threads' slots that hold real elements
    exchanged_bytes: int = 0  # of partials, that a block receives through shared memory each time its threads meet
    evicts: bool = False  # its large accesses are marked to leave the caches first
    overlaps: bool = False  # it starts while the launch before it drains
    prefetches: bool = False  # its rows are already on their way to L2 when it asks for them
    excess: Excess = field(default_factory=Excess)
    index_instructions: int = 0  # of one thread, to divide its positions into coordinates
    shared_accesses: int = 0  # of one thread, to tiles that its operands and results pass through


def sweeping_outline(
    facts: StageFacts, t: Tiling, work: Sequence[SweepWork], blocks: int, chunks: int, shared: int, turns: int = 0
) -> Outline:
    """A launch whose blocks take `chunks` chunks in each sweep, over `turns` bands of rows.

    The counts of registers and instructions are guesses. The cost model's constants were fitted with them as they are.
    """
    held, elements = t.hold != "none", t.tiles * t.rows * t.vector
    turns = turns or (max(chunks, 1) if held else 1)
    distinct = {read: size for sweep in work for read, size in sweep.footprints.items()}
    read = sum(distinct.values())
    reread = 0 if held else sum(sum(sweep.footprints.values()) for sweep in work) - read
    loaded = facts.loaded_bytes(elements) if held else max((sweep.loaded for sweep in work), default=0) * elements
    moves, tiles = traffic(facts, t), routes(facts, t)
    width = moves.access_bytes
    per_element = sum(sweep.instructions + (sweep.loaded + sweep.stored) * 2 / width for sweep in work)
    trips = chunks if held else chunks * len(work)
    if held and len(work) > 1 and facts.broadcasts and not t.prefetch:
        trips += 1  # for the broadcast operands

    own_rows = t.rows * (t.vector if t.across else 1)
    team, states = t.down if t.across else t.lanes, sum(sweep.states for sweep in work)
    in_warp = max(min(team, WARP // (t.lanes if t.across else 1)), 1)
    spans_warps = team * t.cluster > in_warp
    butterflies = 2 if team * t.cluster > 4 * in_warp else 1  # a second one combines the partials of many warps

    in_registers = {"shared": 0, "computed": loaded + 4 * elements}.get(t.hold, loaded)
    in_registers += t.tiles * t.vector * ((facts.broadcasts if t.prefetch else 0) + 4 * facts.column_partials)
    row_bytes = 4 * facts.rows * states * t.splits if t.splits > 1 else facts.row_write_bytes
    held_in_shared = loaded * t.threads if t.hold == "shared" else 0
    return Outline(
        strategy=t.strategy,
        blocks=blocks,
        threads=t.threads,
        cluster=t.cluster,
        shared_bytes=shared + sum(route.shared_bytes for route in tiles),
        registers=min(24 + in_registers // 4 + 2 * states * own_rows, 255),
        read_bytes=read,
        reread_bytes=reread,
        reuse_bytes=loaded * t.threads * chunks // turns,
        written_bytes=facts.rows * facts.cols * sum(sweep.stored for sweep in work) + row_bytes,
        access_bytes=round(width),
        run_bytes=moves.run_bytes,
        flight_bytes=loaded,
        trips=trips,
        barriers=turns * sum(sweep.states > 0 for sweep in work) * spans_warps + trips * bool(tiles),
        shuffles=turns * states * own_rows * (in_warp.bit_length() - 1) * butterflies,
        instructions=round(chunks * (elements * per_element + 8 * len(work))) + 20,
        utilisation=min(facts.rows * facts.cols / max(blocks * t.threads * elements * chunks, 1), 1.0),
        exchanged_bytes=shared - held_in_shared if spans_warps else 0,
        evicts=t.evict != "none",
        prefetches=t.ahead > 0,
        excess=moves.excess,
        index_instructions=round(trips * elements * moves.divisions * DIVISION),
        shared_accesses=trips * elements * sum(len(route.members) for route in tiles),
    )


def combining_outline(main: Tiling, rows: int, parts: int, states: int, across: bool) -> Outline:
    """A launch that only combines `parts` partials for each row."""
    t = finishing(main, parts, across)
    chunks, elements = ceil_div(parts, t.chunk), t.tiles * t.vector
    return Outline(
        strategy=main.strategy,
        blocks=ceil_div(rows, t.band),
        threads=t.threads,
        cluster=1,
        shared_bytes=0,
        registers=32,
        read_bytes=4 * rows * parts * states,
        reread_bytes=0,
        reuse_bytes=0,
        written_bytes=4 * rows * states,
        access_bytes=4 * t.vector,
        run_bytes=4 * t.vector * t.lanes,
        flight_bytes=4 * elements * states,
        trips=chunks,
        barriers=int(t.threads > WARP),
        shuffles=5 * states * t.vector,
        instructions=3 * chunks * elements * states + 40,
        utilisation=1.0,
    )
