"""Reductions whose rows lie badly for threads: short and odd, turned in some operand, or a few that interleave."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any

from ...core.targets import KIB
from ...knobs import Knob, Knobs, powers_of_two
from ...loops.ir import WARP, WIDEST_ACCESS
from ...lowering.routes import most_shared
from ...planning.stages import ReduceStage, Stage
from ...tiling import Tiling
from ..facts import StageFacts
from ..reducing import ReducingStrategy, online_choices, split_choices, splits_to_fill
from ..relaying import LONGEST_RECORD, MOST_VALUES, record_shape, record_shapes, steps_to_fill, updates_an_input
from ..shapes import SMALL, ceil_div, clamp, combinations, power_above
from ..strategy import BEST, WORTH_A_TRY, shared_knobs
from ..traffic import routes

MOST_DEPTH = 16
# None of these was measured.
LONGEST_PEELED = 2 * KIB  # of a misaligned row. Up to here, its single elements waste a fifth of its sectors
MOST_TURNED = 64 * KIB  # of a band that is held whole
MOST_WHOLE = 256  # interleaved rows, for a block that takes them all
MOST_ELEMENTS = 64  # of one operand, for a thread


class Trouble(Enum):
    RECORDS = auto()  # rows follow one another, but are too short to be aligned one by one
    TURNED = auto()  # some streams run along the columns, and some along the rows
    CHANNELS = auto()  # a few rows take the elements in turn, as the colours of an image do


class SharedTile(ReducingStrategy):
    name = "shared_tile"
    default_for = "short rows of odd length, a few interleaved rows, and reductions with a transposed operand"
    how = "a block moves each operand in memory's own order, and reduces out of shared memory"
    own_knobs = (
        *shared_knobs("lanes down tiles hold splits online chain"),
        Knob("depth", range(1, MOST_DEPTH + 1), "rows of a shared tile that one thread takes"),
    )

    def applies(self, stage: Stage) -> bool:
        return super().applies(stage) and not updates_an_input(stage)

    def tiling(self, stage: ReduceStage, knobs: Mapping[str, Any]) -> Tiling:
        common = dict(knobs)
        return super().tiling(stage, {"rows": common.pop("depth", 1), "relayed": True, "peel": False, **common})

    def objection(self, stage: ReduceStage, t: Tiling) -> str | None:
        return None if t.hold in ("none", "input") else 'hold must be "none" or "input"'

    def shared_bytes(self, stage: ReduceStage, t: Tiling) -> int:
        return self.partial_bytes(stage, t) + most_shared(stage, t)

    def words(self, stage: ReduceStage, t: Tiling) -> list[str]:
        return [*super().words(stage, t)[:2], "Operands that lie badly for those threads pass through shared memory."]

    def rank(self, facts: StageFacts) -> int | None:
        if facts.values > MOST_VALUES or _trouble(facts) is None or not routes(facts, self.first_tiling(facts)):
            return None
        return BEST - 1 if facts.bytes >= SMALL else WORTH_A_TRY + 6

    def start(self, facts: StageFacts) -> Knobs:
        """These numbers were not fitted to timings."""
        match _trouble(facts):
            case Trouble.TURNED:
                return _turned_start(facts)
            case Trouble.CHANNELS:
                return _channels_start(facts)
        return _held(record_shape(facts))

    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        start, trouble = self.start(facts), _trouble(facts)
        if trouble is Trouble.RECORDS:
            yield from map(_held, record_shapes(facts))
            return
        if trouble is Trouble.TURNED:
            shapes = combinations(lanes=(8, 16, 32), down=(8, 16, 32), depth=(1, 2, 4), vector=[start["vector"]])
        else:
            shapes = combinations(lanes=powers_of_two(512, 8), down=[start["down"]], depth=[start["depth"]], vector=[1])
        for shape in shapes:
            lanes, down, depth, vector = map(int, shape.values())
            whole, bands = ceil_div(facts.cols, lanes * vector), ceil_div(facts.rows, down * depth)
            if whole * vector * depth <= MOST_ELEMENTS:
                yield {**shape, "tiles": whole, "hold": "input"}
            for tiles in (tiles for tiles in (1, 2, 4, 8) if tiles < whole and tiles * vector * depth <= MOST_ELEMENTS):
                splits = [1, *split_choices(facts, bands, ceil_div(whole, tiles))]
                for more in combinations(tiles=[tiles], splits=splits, online=online_choices(facts)):
                    yield shape | more


def _trouble(facts: StageFacts) -> Trouble | None:
    if facts.rows < 2 or facts.cols < 2:
        return None
    full = [walk for walk in facts.walks if walk.bytes * 2 >= facts.rows * facts.cols * walk.itemsize]
    along, turned = ([walk for walk in full if walk.runs_along(rows)] for rows in (False, True))
    if along and any(walk not in along for walk in turned):
        return Trouble.TURNED
    if facts.across:
        return Trouble.CHANNELS if _channels(facts) else None
    for walk in along:
        size = facts.cols * walk.itemsize
        follows = walk.rows[0].stride == size == walk.cols[0].extent * walk.itemsize
        if follows and size % WIDEST_ACCESS and size <= LONGEST_PEELED and facts.cols <= LONGEST_RECORD:
            return Trouble.RECORDS
    return None


def _channels(facts: StageFacts) -> int:
    """How many rows interleave, if they are few and no vector holds exactly them."""
    for walk in facts.walks:
        count, size = walk.rows[0].extent, walk.rows[0].extent * walk.itemsize
        packed = walk.runs_along(True) and walk.cols[0].stride == size and walk.cols[0].extent >= WARP
        whole = count == facts.stage.row.extent.value and count <= MOST_WHOLE and size % WIDEST_ACCESS
        if packed and (count <= MOST_DEPTH or whole) and size != power_above(size):
            return count
    return 0


def _held(shape: Knobs) -> Knobs:
    knobs = {"vector": 1, "hold": "input", **shape}
    knobs["depth"] = knobs.pop("rows")
    return knobs


def _streamed(facts: StageFacts, shape: Knobs) -> Knobs:
    lanes, down, tiles, depth, vector = (int(shape.get(k, 1)) for k in ("lanes", "down", "tiles", "depth", "vector"))
    chunks = ceil_div(facts.cols, lanes * tiles * vector)
    wanted = clamp(splits_to_fill(facts, ceil_div(facts.rows, down * depth)), 1, chunks)
    return {**shape, "splits": ceil_div(chunks, ceil_div(chunks, wanted)), "online": facts.online}


def _channels_start(facts: StageFacts) -> Knobs:
    count = _channels(facts)
    down = 1 if count <= MOST_DEPTH else power_above(count / 8)
    depth, lanes = ceil_div(count, down), min(max(power_above(facts.cols / 4), WARP), 256 // down)
    shape: Knobs = {"lanes": lanes, "down": down, "vector": 1}
    if ceil_div(facts.cols, lanes) * depth <= MOST_ELEMENTS and len(facts.work()) > 1:
        return _held({**shape, "tiles": ceil_div(facts.cols, lanes), "rows": depth})
    tiles = steps_to_fill(facts, facts.rows * facts.cols // (count * lanes), depth)
    return _streamed(facts, {**shape, "tiles": max(tiles, ceil_div(WIDEST_ACCESS, lanes)), "depth": depth})


def _turned_start(facts: StageFacts) -> Knobs:
    pairs = list(zip(facts.streams, facts.walks, strict=True))
    along = [access for access, walk in pairs if walk.runs_along(False)]
    vector = WIDEST_ACCESS // max(access.buffer.dtype.itemsize for access in along)
    if facts.cols < 8 * vector or any(facts.width(access, vector, False, False) < vector for access in along):
        vector = 1
    if vector == 1 and facts.cols <= 128:
        return _held(record_shape(facts, least_band=64))
    turned = sum(walk.itemsize for _, walk in pairs if vector == 1 or not walk.runs_along(False))
    # A misaligned run shares a sector at each end with other blocks, so it has to be longer.
    ragged = any(walk.block(WARP, 1).excess > 1.1 for _, walk in pairs if walk.runs_along(True))
    taller = [(32, 8, 4), (64, 8, 2), (32, 8, 2), (64, 8, 1)] if ragged else []
    for down, lanes, depth in (*taller, (32, 8, 1), (32, 16, 1), (16, 32, 1), (16, 64, 1), (8, 64, 1)):
        band, tiles = down * depth, ceil_div(facts.cols, lanes * vector)
        fits = depth * tiles * vector <= MOST_ELEMENTS and tiles <= WARP and band * facts.cols * turned <= MOST_TURNED
        if fits and band * min(walk.itemsize for _, walk in pairs) >= 32 and len(facts.work()) > 1:
            return _held({"lanes": lanes, "down": down, "tiles": tiles, "rows": depth, "vector": vector})
    return _streamed(facts, {"lanes": 8, "down": 32, "depth": 2, "tiles": max(8 // vector, 1), "vector": vector})


STRATEGY = SharedTile()
