"""Row and column reductions of the same data in one reading, as a norm's backward pass needs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ...core.targets import KIB
from ...knobs import Knobs
from ...lowering.launch import LaunchBuilder
from ...lowering.memory import Memory
from ...lowering.partials import lower_rows_and_columns
from ...lowering.sweeper import LONGEST_CHAIN
from ...planning.stages import ReduceStage, Stage
from ...tiling import Tiling
from ..facts import StageFacts
from ..outline import Outline, combining_outline, sweeping_outline
from ..reducing import (
    NOT_HELD,
    PARTIALS_SHARE,
    WHOLE_WARPS,
    ReducingStrategy,
    covering_shapes,
    lanes_for,
    online_choices,
    prefetch_choices,
)
from ..shapes import MOST_HELD, ceil_div, clamp, combinations, down_choices, evict_choices, power_below
from ..strategy import BEST, shared_knobs

MOST_ROW_BYTES = 160 * KIB  # of a row and its column partials, which one SM's registers must hold; not measured


class RowAndColumn(ReducingStrategy):
    name = "row_and_column"
    default_for = "row and column reductions of the same data, as in norm backward"
    how = "long-lived blocks hold row after row and keep column partials, so inputs are read once"
    own_knobs = shared_knobs("lanes down tiles rows blocks hold online prefetch ahead chain")

    def applies(self, stage: Stage) -> bool:
        return isinstance(stage, ReduceStage) and stage.finish is not None

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        return NOT_HELD if t.hold == "none" else None

    def lower(self, memory: Memory, stage: ReduceStage, t: Tiling) -> list[LaunchBuilder]:
        assert stage.finish
        return lower_rows_and_columns(memory, stage, stage.finish, t)

    def words(self, stage: ReduceStage, t: Tiling) -> list[str]:
        kind = "blocks" if t.cluster == 1 else "clusters"
        partials = f"{t.blocks:,} long-lived {kind} also keep partials for each column, which a last launch combines."
        return [*super().words(stage, t), partials]

    def rank(self, facts: StageFacts) -> int | None:
        row_bytes = facts.loaded_bytes(facts.cols) + 4 * facts.column_partials * facts.cols
        return BEST if row_bytes <= MOST_ROW_BYTES or any(roomy_starts(facts, 1)) else None

    def start(self, facts: StageFacts) -> Knobs:
        """The first that should not spill, and whose partials are a small part of the traffic if any's are."""
        starts = [*roomy_starts(facts, 1)] or [_sized(facts, *_shape(facts, 1), 1)]
        return next((start for start in starts if has_few_partials(facts, start)), starts[0])

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        sms, accumulators = facts.target.sm_count, 4 * facts.column_partials
        yield from roomy_starts(facts, 1)
        for (vector, lanes, tiles), rows in itertools.product(
            covering_shapes(facts, (4, 8, 16, *WHOLE_WARPS)), (1, 2, 4)
        ):
            for down in down_choices(facts, lanes, rows, 256):
                threads, held = lanes * down, tiles * (facts.loaded_bytes(rows * vector) + vector * accumulators)
                if held > 4 * min(facts.target.registers_per_sm // threads - 32, 128) and tiles * rows > 1:
                    continue
                bands = max(ceil_div(facts.rows, down * rows), 1)
                shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector}
                for resident in [n for n in (1, 2, 3, 4, 6, 8) if 256 <= n * threads <= 1536 or n == 1]:
                    for more in combinations(
                        evict=evict_choices(facts),
                        prefetch=prefetch_choices(facts),
                        blocks=[sms * resident] if bands > sms else [bands, ceil_div(bands, 3)],
                        hold=["input", "computed"],
                        online=online_choices(facts),
                    ):
                        yield {**shape, "min_blocks": resident, **more}

    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        assert isinstance(facts.stage, ReduceStage)
        groups, shared = max(facts.size(facts.stage.groups), 1), self.shared_bytes(facts.stage, t)
        bands = ceil_div(facts.rows // groups, t.band)
        blocks = max(min(bands, t.blocks // groups), ceil_div(bands, LONGEST_CHAIN // t.rows), 1)
        main = sweeping_outline(
            facts, t, facts.work(t.online), groups * blocks * t.cluster, ceil_div(bands, blocks), shared
        )
        return [main, combining_outline(t, groups * facts.cols, blocks * t.down, facts.column_partials, across=True)]


def _shape(facts: StageFacts, cluster: int) -> tuple[Knobs, int]:
    """A block's share of a row, and how many such blocks an SM should hold. Fitted to the H200 trials."""
    vector = facts.vector()
    vectors = max(ceil_div(facts.cols, vector * cluster), 1)
    lanes = min(lanes_for(vectors, 2 if vectors > 256 else 1), 512)
    tiles, down = ceil_div(vectors, lanes), power_below(256 // lanes)
    # So few blocks have registers to spare, and need them to keep enough loads in flight.
    rows = clamp(power_below(MOST_HELD / facts.loaded_bytes(vector * tiles)), 1, 4 if tiles == 1 else 2)
    threads_an_sm = 512 if facts.access_bytes(vector, peel=False) >= 8 else 1024
    shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector, "hold": "input"}
    return shape, max(threads_an_sm // (lanes * down), 1)


def _sized(facts: StageFacts, shape: Knobs, resident: int, cluster: int) -> Knobs:
    """All blocks must run at once, and clusters leave about an eighth of the SMs unused (not measured)."""
    sms = facts.target.sm_count if cluster <= 2 else facts.target.sm_count * 7 // 8
    least = min(resident, 16) if shape["rows"] != 1 else 0
    return {**shape, "blocks": max(sms * resident // cluster, 1), "min_blocks": least}


def roomy_starts(facts: StageFacts, cluster: int) -> Iterator[Knobs]:
    """Those that should not spill: the fitted one, then with fewer blocks an SM, then with fewer rows."""
    shape, most = _shape(facts, cluster)
    threads, rows = int(shape["lanes"]) * int(shape["down"]), int(shape["rows"])
    for own_rows, resident in itertools.product(dict.fromkeys((rows, 1)), dict.fromkeys((most, most // 2 or 1))):
        budget = min(facts.target.registers_per_sm // (threads * resident), 255) // 8 * 8
        if _registers(facts, int(shape["tiles"]), int(shape["vector"]), own_rows) <= budget:
            yield _sized(facts, shape | {"rows": own_rows}, resident, cluster)


def has_few_partials(facts: StageFacts, start: Knobs) -> bool:
    partials = 4 * facts.column_partials * facts.cols * int(start["blocks"]) * int(start["down"])
    return partials <= PARTIALS_SHARE * facts.bytes


def _registers(facts: StageFacts, tiles: int, vector: int, rows: int) -> float:
    """A guess, checked against the CUDA compiler's counts. A narrow load takes a whole register and an address."""
    reads = [walk.itemsize for walk in facts.walks if not walk.is_store]
    held = sum(max(size * vector / 4, 1) for size in reads)
    narrow = len(reads) * (facts.access_bytes(vector, peel=False) < 8)
    each = rows * held + vector * facts.column_partials + max(facts.broadcasts * vector / 4, bool(facts.broadcasts))
    return 28 + tiles * (each + narrow)


STRATEGY = RowAndColumn()
