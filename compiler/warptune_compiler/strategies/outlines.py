"""The launches that a tiling leads to, in numbers, without lowering it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..ir import WARP
from ..lowering.stages import finishing
from ..lowering.sweeper import LONGEST_CHAIN
from ..outline import Outline
from ..tiling import Tiling
from .defaults import ceil_div, vector_bytes
from .facts import Facts, SweepWork
from .legality import shared_bytes


def outline(facts: Facts, t: Tiling) -> list[Outline]:
    first, *later = _launches(facts, t)
    return [first, *(replace(launch, overlaps=t.chain) for launch in later)]


def _launches(facts: Facts, t: Tiling) -> list[Outline]:
    stage = facts.stage
    if t.strategy == "transpose":
        assert facts.turned and stage.transposition
        run = facts.size(stage.transposition.run)
        blocks = facts.turned.rows // max(run, 1) * ceil_div(run, t.band) * ceil_div(facts.turned.cols, t.chunk)
        return [_launch(facts.turned, t, facts.work(), blocks, 1, shared_bytes(stage, t))]
    if t.layout == "rows" and facts.by_rows:
        facts = facts.by_rows
    work, shared = facts.work(t.online), shared_bytes(stage, t)
    bands, chunks = ceil_div(facts.rows, t.band), ceil_div(facts.cols, t.chunk)
    if not stage.reductions:
        return [_launch(facts, t, work, bands * ceil_div(chunks, t.steps), t.steps, shared)]
    if stage.finish:
        blocks = max(min(bands, t.blocks), ceil_div(bands, LONGEST_CHAIN // t.rows), 1)
        main = _launch(facts, t, work, blocks, ceil_div(bands, blocks), shared)
        return [main, _finish(t, facts.cols, blocks * t.down, len(stage.columns), across=True)]
    if t.splits > 1:
        launches = [_launch(facts, t, [sweep], bands * t.splits, ceil_div(chunks, t.splits), shared) for sweep in work]
        return launches + [_finish(t, facts.rows, t.splits, work[-1].states, t.across)] * (work[-1].states > 0)
    span = {"all": t.band, "outer": facts.size(stage.inner_rows), "none": facts.rows}[t.bind]
    blocks, turns = ceil_div(facts.rows, max(span, 1)) * t.cluster, ceil_div(span, t.band)
    return [_launch(facts, t, work, blocks, turns * (chunks if t.hold == "none" else 1), shared, turns)]


def _launch(
    facts: Facts, t: Tiling, work: Sequence[SweepWork], blocks: int, chunks: int, shared: int, turns: int = 0
) -> Outline:
    """`chunks` is how many a block takes in each sweep."""
    held, elements = t.hold != "none", t.tiles * t.rows * t.vector
    turns = turns or (chunks if held else 1)
    distinct = {read: size for sweep in work for read, size in sweep.footprints.items()}
    read = sum(distinct.values())
    reread = 0 if held else sum(sum(sweep.footprints.values()) for sweep in work) - read
    loaded = vector_bytes(facts, elements) if held else max((sweep.loaded for sweep in work), default=0) * elements
    own_rows = t.rows * (t.vector if t.across else 1)
    team, states = t.down if t.across else t.lanes, sum(sweep.states for sweep in work)
    in_warp = max(min(team, WARP // (t.lanes if t.across else 1)), 1)
    meets = team * t.cluster > in_warp
    width = facts.access_bytes(t.vector, t.across, t.peel)
    itemsize = max((access.buffer.dtype.itemsize for access in facts.streams), default=4)
    along_memory = t.across == facts.across and not facts.scattered(t.across)
    per_element = sum(sweep.instructions + (sweep.loaded + sweep.stored) * 2 / width for sweep in work)
    in_registers = {"shared": 0, "computed": loaded + 4 * elements}.get(t.hold, loaded)
    in_registers += t.tiles * t.vector * (facts.broadcasts * t.prefetch + 4 * len(facts.stage.columns))
    return Outline(
        strategy=t.strategy,
        blocks=blocks,
        threads=t.threads,
        cluster=t.cluster,
        shared_bytes=shared,
        registers=min(24 + in_registers // 4 + 2 * states * own_rows, 255),
        read_bytes=read,
        reread_bytes=reread,
        reuse_bytes=loaded * t.threads * chunks // turns,
        written_bytes=facts.rows * facts.cols * sum(sweep.stored for sweep in work) + 4 * facts.rows * states,
        access_bytes=round(width),
        run_bytes=t.lanes * t.vector * itemsize if along_memory or t.strategy == "transpose" else itemsize,
        flight_bytes=loaded,
        trips=chunks * (1 if held else len(work))
        + (held and len(work) > 1 and facts.broadcasts > 0 and not t.prefetch),
        barriers=turns * meets * sum(sweep.states > 0 for sweep in work) + (t.strategy == "transpose"),
        shuffles=turns * states * own_rows * (in_warp.bit_length() - 1) * (1 + (team * t.cluster > 4 * in_warp)),
        instructions=round(chunks * (elements * per_element + 8 * len(work))) + 20,
        utilisation=min(facts.rows * facts.cols / max(blocks * t.threads * elements * chunks, 1), 1.0),
        exchanged_bytes=meets * (shared - loaded * t.threads * (t.hold == "shared")) * (t.strategy != "transpose"),
        evicts=t.evict != "none",
        overlaps=t.overlap,
        prefetches=t.ahead > 0,
    )


def _finish(main: Tiling, rows: int, parts: int, states: int, across: bool) -> Outline:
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
