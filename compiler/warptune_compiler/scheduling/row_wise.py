"""What the strategies for scans, top-k and bincount have in common. None of their numbers has been timed."""

from __future__ import annotations

from dataclasses import replace

from ..knobs import Knobs, count_of
from ..loops.ir import WARP
from ..lowering.launch import LaunchBuilder
from ..lowering.memory import Memory
from ..lowering.ordered_rows import lower_ordered_rows, lower_shared_rows, shared_row_sweeps
from ..lowering.row_sweeper import tail_tiling
from ..lowering.scan import runs_of, team_shape
from ..planning.stages import Stage
from ..planning.stages.row_wise import RowWiseStage
from ..planning.sweeps import arrange
from ..tiling import Tiling
from .facts import StageFacts
from .outline import Outline, combining_outline, sweeping_outline
from .shapes import ceil_div, power_below
from .strategy import BEST, Strategy, vectors_in_words

MOST_POINTS = 64  # in a thread's chunk. Each takes a register or two beside its operands
_WIDEST = 8  # bytes of any value
_ALIGNMENT = 16  # of each array in shared memory


class RowWiseStrategy(Strategy[RowWiseStage]):
    """A team takes each row from start to end, or `splits` blocks take consecutive parts of it."""

    def applies(self, stage: Stage) -> bool:
        return isinstance(stage, RowWiseStage) and self.takes(stage)

    def takes(self, stage: RowWiseStage) -> bool:
        return stage.summary is None

    def objection(self, stage: RowWiseStage, t: Tiling) -> str | None:
        if t.hold not in ("none", "input"):
            return 'hold must be "none" or "input"'
        points = t.tiles * t.rows * t.vector
        return (
            f"a thread would take {points} elements at once; the limit is {MOST_POINTS}"
            if points > MOST_POINTS
            else None
        )

    def shared_bytes(self, stage: RowWiseStage, t: Tiling) -> int:
        tail = stage.tail if stage.runs_tail else None
        after = _exchanged_bytes(tail, tail_tiling(t, tail.col.extent.constant)) if tail else 0
        return _exchanged_bytes(stage, t) + after

    def lower(self, memory: Memory, stage: RowWiseStage, t: Tiling) -> list[LaunchBuilder]:
        return lower_shared_rows(memory, stage, t) if t.splits > 1 else [lower_ordered_rows(memory, stage, t)]

    def words(self, stage: RowWiseStage, t: Tiling) -> list[str]:
        team = count_of(t.down if t.across else t.lanes, "thread")
        words = [f"A block takes {count_of(t.band, 'row')}, each with {team} that load {vectors_in_words(t)} at once."]
        return [*words, f"A row of up to {t.chunk:,} is read once."] if t.hold != "none" else words

    def start_for_any_length(self, facts: StageFacts) -> Knobs | None:
        return {**self.start(facts), "hold": "none"} if self.rank(facts) == BEST else None

    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        stage = facts.stage
        assert isinstance(stage, RowWiseStage)
        bands, shared = ceil_div(facts.rows, t.band), self.shared_bytes(stage, t)
        chunks = ceil_div(ceil_div(facts.cols, t.chunk), t.splits)
        if t.splits == 1:
            launches = [sweeping_outline(facts, t, facts.work(t.online), bands, chunks, shared, 1)]
        else:
            work = facts.view(stage.with_carries).work(t.online)
            launches = [sweeping_outline(facts, t, [sweep], bands * t.splits, chunks, shared) for sweep in work]
        launches[-1] = _with_scans(launches[-1], stage, t, chunks)
        if t.splits > 1 and len(shared_row_sweeps(stage, t.online)) > len(launches):
            last = combining_outline(t, facts.rows, t.splits, len(stage.reductions), t.across)
            launches.append(replace(last, blocks=bands, threads=t.threads, shared_bytes=shared))
        return launches


def _exchanged_bytes(stage: RowWiseStage, t: Tiling) -> int:
    """A bound on what warps pass to one another, for totals and for scans."""
    warps = team_shape(t)[1]
    if warps == 1:
        return 0
    states = len(stage.reductions) * (4 if t.online else 2) + len(stage.scans)
    totals = states * (_WIDEST * warps * t.band + _ALIGNMENT)
    # Each sweep may redo each scan, with separate code for whole chunks and for the last.
    copies = 1 if t.hold != "none" or t.splits > 1 else len(arrange(stage, t.online))
    one = sum(scan.dtype.itemsize * runs_of(t) * warps * t.band + _ALIGNMENT for scan, _ in stage.scans)
    return totals + one * copies * (2 if t.hold == "none" else 1)


def _with_scans(outline: Outline, stage: RowWiseStage, t: Tiling, chunks: int) -> Outline:
    """Counted from the source."""
    (in_warp, warps), scans = team_shape(t), len(stage.scans)
    runs, steps = scans * t.rows * runs_of(t) * (t.vector if t.across else 1), in_warp.bit_length() - 1
    points = scans * t.rows * t.tiles * t.vector
    return replace(
        outline,
        registers=min(outline.registers + points + 2 * runs, 255),
        barriers=outline.barriers + (2 * chunks * scans if warps > 1 else 0),
        shuffles=outline.shuffles + chunks * scans * steps,  # those of a chunk's runs overlap
        instructions=outline.instructions + chunks * (2 * points + runs * (4 * steps + 3 * warps + 4)),
    )


def down_to_fill(facts: StageFacts, lanes: int) -> int:
    """The height of a block of about 128 threads, or less if SMs would go without a block."""
    return max(ceil_div(WARP, lanes), power_below(min(128 // lanes, facts.rows / facts.target.sm_count)))


def even_splits(chunks: int, wanted: int) -> int:
    """About that many blocks for a row, with none that has no chunk."""
    return max(ceil_div(chunks, max(ceil_div(chunks, max(wanted, 1)), 1)), 1)


def sharings(facts: StageFacts, bands: int, chunks: int, may_hold: bool = True) -> list[Knobs]:
    """The ways for blocks to divide a row of that many chunks."""
    if chunks <= 1:
        return [{"hold": "input"} if may_hold else {}]
    wanted = [2, *(ceil_div(facts.target.sm_count * waves, max(bands, 1)) for waves in (1, 2, 4, 8, 16))]
    few = bands < 16 * facts.target.sm_count
    return [{"splits": splits} for splits in sorted({1, *(even_splits(chunks, count) for count in wanted if few)})]
