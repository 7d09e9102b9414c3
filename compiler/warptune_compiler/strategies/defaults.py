"""Each strategy's starting point for a stage, and which strategy to start with."""

from __future__ import annotations

from collections.abc import Callable

from ..ir import WARP
from ..scheduling.knobs import Knobs
from ..targets import KIB, MIB
from .facts import Facts
from .legality import point_bytes

IN_FLIGHT = 64  # bytes that a thread loads before it waits
MOST_HELD = 128  # bytes that a thread holds in registers without crowding out other blocks


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def power_above(n: float) -> int:
    return 1 << max(int(n) - (n == int(n)), 0).bit_length()


def power_below(n: float) -> int:
    return 1 << (max(int(n), 1).bit_length() - 1)


def clamp(n: int, least: int, most: int) -> int:
    return max(least, min(n, most))


def vector_bytes(facts: Facts, vector: int) -> int:
    return max(point_bytes(facts.stage)[0], 1) * vector


def _vectors_a_thread(facts: Facts, vector: int, budget: int = IN_FLIGHT) -> int:
    """Enough to keep memory busy, unless that would leave SMs without threads."""
    threads = facts.rows * ceil_div(facts.cols, vector) / (facts.target.sm_count * 1024)
    return clamp(power_below(min(budget / vector_bytes(facts, vector), threads)), 1, 8)


def _fit_block(facts: Facts, lanes: int, rows: int, threads: int) -> int:
    """Rows of threads in a block of about `threads`, fewer if SMs would go without a block."""
    least = ceil_div(WARP, lanes)
    return max(least, power_below(min(threads // lanes, facts.rows / (rows * facts.target.sm_count))))


def pointwise(facts: Facts) -> Knobs:
    vector, by_rows = facts.vector(), facts.by_rows
    if by_rows and by_rows.cols >= 128 and by_rows.access_bytes(by_rows.vector()) > facts.access_bytes(vector) * 1.2:
        vector = by_rows.vector()
        vectors, each = ceil_div(by_rows.cols, vector), _vectors_a_thread(by_rows, vector, 32)
        lanes = clamp(power_below(vectors), WARP, 128)
        return {"layout": "rows", "lanes": lanes, "down": 256 // lanes, "rows": each, "vector": vector}
    tiles = _vectors_a_thread(facts, vector, 32)
    lanes = clamp(power_below(facts.cols / (vector * tiles * facts.target.sm_count)), 64, 256)
    return {"lanes": lanes, "tiles": tiles, "vector": vector}


def transpose(facts: Facts) -> Knobs:
    assert facts.turned and facts.stage.transposition
    vector = min(facts.turned.natural_vector(False), 8)
    extents = facts.size(facts.stage.transposition.run), facts.turned.cols
    height, width = (clamp(power_above(extent), 16, 64 if vector > 2 else 32) for extent in extents)
    return {
        "threads": clamp(height * width // (vector * 2), 64, 256),
        "height": height,
        "width": width,
        "vector": vector,
    }


def _lanes_for(vectors: int, tiles: int) -> int:
    """Threads for a row: a power of two within a warp, whole warps beyond."""
    lanes = ceil_div(vectors, tiles)
    return power_above(lanes) if lanes <= WARP else ceil_div(lanes, WARP) * WARP


def short_rows(facts: Facts) -> Knobs:
    vector = facts.vector()
    vectors, each = max(ceil_div(facts.cols, vector), 1), _vectors_a_thread(facts, vector, 32)
    lanes = clamp(_lanes_for(vectors, each), min(power_above(vectors), 8), WARP)
    tiles = ceil_div(vectors, lanes)
    rows = power_below(each / tiles)
    down = _fit_block(facts, lanes, rows, 128)
    return {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector, "prefetch": tiles <= 2}


def _held(facts: Facts, cluster: int, most_lanes: int) -> Knobs:
    vector = facts.vector()
    vectors, each = max(ceil_div(facts.cols, vector * cluster), 1), _vectors_a_thread(facts, vector, 32)
    lanes = clamp(_lanes_for(vectors, each), WARP, most_lanes)
    tiles = ceil_div(vectors, lanes)
    crowded = tiles * vector_bytes(facts, vector) >= MOST_HELD and len(facts.work()) > 1
    return {
        "lanes": lanes,
        "tiles": tiles,
        "vector": vector,
        "hold": "shared" if crowded else "input",
        "unroll": 128 if crowded and cluster == 1 else 0,
        "prefetch": 0 < tiles * vector * facts.broadcasts <= 32 and not facts.peels(vector),
    }


def held_row(facts: Facts) -> Knobs:
    knobs = _held(facts, 1, 512)
    return {**knobs, "down": _fit_block(facts, int(knobs["lanes"]), 1, 128)}


def cluster_row(facts: Facts) -> Knobs:
    row_bytes = facts.cols * vector_bytes(facts, 1)
    to_fill = min(facts.target.sm_count / max(facts.rows, 1), row_bytes / (4 * KIB))
    cluster = clamp(power_above(max(row_bytes / (64 * KIB), to_fill)), 2, facts.target.max_cluster)
    return {**_held(facts, cluster, 512), "cluster": cluster, "online": facts.online and to_fill > 1}


def streaming_row(facts: Facts) -> Knobs:
    vector = facts.vector()
    vectors, tiles = ceil_div(facts.cols, vector), clamp(power_below(IN_FLIGHT / vector_bytes(facts, vector)), 1, 8)
    wanted = facts.target.sm_count * 2048 / max(facts.rows, 1)
    lanes = clamp(power_below(min(max(wanted, 256), vectors / tiles)), WARP, 1024)
    down = _fit_block(facts, lanes, 1, 128)
    return {"lanes": lanes, "down": down, "tiles": tiles, "vector": vector, "online": facts.online}


def split(facts: Facts) -> Knobs:
    vector = facts.vector()
    tiles = _vectors_a_thread(facts, vector)
    chunks = ceil_div(facts.cols, 256 * vector * tiles)
    wanted = facts.target.sm_count * (32 if facts.bytes > 256 * MIB else 8) // max(facts.rows, 1)
    splits = ceil_div(chunks, ceil_div(chunks, max(wanted, 1)) or 1)
    return {"lanes": 256, "tiles": tiles, "splits": max(splits, 2), "vector": vector, "online": facts.online}


def room_for_loads(facts: Facts, vector: int, threads: int) -> int:
    """Left alone, the CUDA compiler saves registers by issuing narrow loads a few at a time. This grants it more."""
    narrow = facts.access_bytes(vector, across=True) < 8 and facts.bytes >= MIB
    registers = 64 if vector * max(sweep.states for sweep in facts.work()) <= 8 else 128
    return min(facts.target.registers_per_sm // (registers * threads), 16) * narrow


def column_tile(facts: Facts) -> Knobs:
    vector, natural, sms = facts.vector(across=True), facts.natural_vector(True), facts.target.sm_count
    # Misaligned runs share a sector at each end with their neighbours, so they have to be long.
    misaligned = vector < natural and facts.rows >= WARP * natural
    vector, threads = (natural, 512) if misaligned else (vector, 256)
    lanes = min(power_above(facts.rows / vector), 64 if misaligned else WARP if vector == 1 else 16)
    tiles = clamp(power_below(min(IN_FLIGHT / vector_bytes(facts, vector), facts.cols)), 1, 8)
    down = clamp(power_below(facts.cols / tiles), 1, threads // lanes)
    lanes = max(min(256 // down, power_above(facts.rows / vector)), ceil_div(WARP, down), lanes)
    knobs: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "vector": vector}
    knobs["min_blocks"] = room_for_loads(facts, vector, lanes * down)
    # More threads down, on shorter runs, may be enough to hold what the sweeps share.
    for across, deep in [(lanes, down), (8, 32), (8, 64)][: 1 + 2 * (lanes == 16 and not misaligned)]:
        if len(facts.work()) > 1 and ceil_div(facts.cols, deep) * vector_bytes(facts, vector) <= MOST_HELD:
            tiles = clamp(ceil_div(facts.cols, deep), 1, 50)
            return {**knobs, "lanes": across, "down": deep, "tiles": tiles, "hold": "input", "min_blocks": 0}
    bands, chunks = max(ceil_div(facts.rows, lanes * vector), 1), max(ceil_div(facts.cols, down * tiles), 1)
    wanted = 1 if bands >= 2 * sms or facts.bytes < 256 * KIB else clamp(4 * sms // bands, 1, chunks)
    return {**knobs, "splits": ceil_div(chunks, ceil_div(chunks, wanted)), "online": facts.online}


def row_and_column(facts: Facts) -> Knobs:
    vector = facts.vector()
    vectors = max(ceil_div(facts.cols, vector), 1)
    lanes = min(_lanes_for(vectors, 2 if vectors > 256 else 1), 512)
    tiles, down = ceil_div(vectors, lanes), power_below(256 // lanes)
    # So few blocks have registers to spare, and need them to keep enough in flight.
    rows = clamp(power_below(MOST_HELD / vector_bytes(facts, vector * tiles)), 1, 4 if tiles == 1 else 2)
    threads = 512 if facts.access_bytes(vector, peel=False) >= 8 else 1024  # on an SM
    blocks = facts.target.sm_count * max(threads // (lanes * down), 1)
    return {
        "lanes": lanes,
        "down": down,
        "tiles": tiles,
        "rows": rows,
        "blocks": blocks,
        "min_blocks": min(blocks // facts.target.sm_count, 16) * (rows > 1),
        "vector": vector,
        "hold": "input",
    }


STARTS: dict[str, Callable[[Facts], Knobs]] = {
    start.__name__: start
    for start in (
        pointwise,
        transpose,
        short_rows,
        held_row,
        cluster_row,
        streaming_row,
        split,
        column_tile,
        row_and_column,
    )
}


def preference(facts: Facts) -> list[str]:
    """The strategies that suit a stage, best first. The first whose start is legal is the default."""
    stage, sms = facts.stage, facts.target.sm_count
    if not stage.reductions:
        return ["transpose", "pointwise"] if stage.transposition else ["pointwise"]
    row_bytes = facts.cols * vector_bytes(facts, 1)
    if stage.finish:
        return ["row_and_column"] if facts.cols * 4 * len(stage.columns) + row_bytes <= 160 * KIB else []
    if facts.across:
        return ["column_tile", *(["streaming_row", "held_row"] if facts.bytes < MIB else [])]
    sweeps, most_held = len(facts.work(facts.online)), facts.target.shared_per_sm // 2 - 4 * KIB  # two blocks an SM
    once = sweeps == 1
    if ceil_div(facts.cols, facts.vector()) <= WARP:
        order = ["short_rows", "held_row", "streaming_row"]
    elif facts.rows < sms and row_bytes > 64 * KIB:
        fills = sweeps > 2 or (facts.rows * facts.target.max_cluster >= sms and not once)
        order = ["cluster_row", "split"] if fills and row_bytes <= MIB else ["split", "cluster_row"]
    elif row_bytes <= (16 * KIB if once else most_held):
        order = ["held_row", "streaming_row"]
    elif once or row_bytes > most_held * facts.target.max_cluster:
        order = ["split", "streaming_row"] if facts.rows < 8 * sms and row_bytes > 256 * KIB else ["streaming_row"]
    else:
        order = ["cluster_row", "held_row", "streaming_row"]
    others = ["held_row", "streaming_row"]
    others += ["short_rows"] * (facts.cols <= 2048) + ["cluster_row", "split"] * (facts.cols >= 2 * WARP)
    return list(dict.fromkeys(order + others + ["column_tile"] * (facts.bytes < MIB and facts.rows > 1)))
