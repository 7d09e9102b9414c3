"""The knob settings worth searching for each strategy: shapes that waste few threads, times the lesser knobs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from ..ir import WARP
from ..scheduling.knobs import Knobs, KnobValue
from ..targets import MIB
from .defaults import ceil_div, power_above, room_for_loads, vector_bytes
from .facts import Facts

_WHOLE_WARPS = (32, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
_MOST_IN_REGISTERS = 256  # bytes of a thread's chunk


def _grid(**choices: Sequence[KnobValue]) -> Iterator[Knobs]:
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


def _vectors(facts: Facts, across: bool = False) -> list[int]:
    """Small problems are bound by latency, so there narrow vectors, which give more threads, may win."""
    natural, best = facts.natural_vector(across), facts.vector(across)
    narrowest = min((access.buffer.dtype.itemsize for access in facts.streams), default=4)
    vectors = {best, min(natural * 2, 16 // narrowest), max(natural // 2, 1)} if best == natural else {best, natural}
    if facts.bytes < MIB or facts.access_bytes(best, across) < natural * narrowest:
        vectors.add(1)
    return sorted(vectors | {natural})


def _peels(facts: Facts, vector: int) -> list[KnobValue]:
    return [True, False] if facts.peels(vector) else [True]


def _unrolls(trips: int, fixed: bool) -> Sequence[KnobValue]:
    """Budgets for a serial loop. They only matter if it is short and its length is compiled in."""
    return (0, 32, 512) if fixed and 1 < trips <= 16 else (0,)


def _lesser(facts: Facts, threads: int, capped: bool = False) -> dict[str, Sequence[KnobValue]]:
    evict = ["none", "loads", "both"] if facts.stage.writes else ["none", "loads"]
    caps = [0] + [facts.target.threads_per_sm // (threads * share) for share in (2, 1) if capped]
    return {"evict": evict if facts.bytes >= MIB else ["none"], "min_blocks": sorted({c for c in caps if c <= 16})}


def _onlines(facts: Facts) -> list[KnobValue]:
    return [False, True] if facts.online else [False]


def _prefetches(facts: Facts) -> list[KnobValue]:
    return [False, True] if facts.broadcasts and len(facts.work()) > 1 else [False]


def _binds(facts: Facts, band: int) -> Iterator[Knobs]:
    """Binding fewer loops to blocks only has a chance on a tiny problem."""
    yield {}
    inner = facts.size(facts.stage.inner_rows)
    if facts.bytes < MIB and facts.rows > band:
        for bind, span in [("outer", inner)] * (1 < inner < facts.rows) + [("none", facts.rows)] * (
            facts.rows <= 16 * band
        ):
            fixed = facts.stage.row.extent.is_constant
            yield from _grid(bind=[bind], unroll=_unrolls(ceil_div(span, band), fixed))


def _downs(facts: Facts, lanes: int, rows: int, most: int = 512) -> list[int]:
    least = ceil_div(WARP, lanes)
    downs = [1 << bit for bit in range(10) if 64 <= lanes << bit <= max(most, lanes) or 1 << bit == least]
    return [down for down in downs if down == least or down * rows < 2 * facts.rows]


def pointwise(facts: Facts) -> Iterator[Knobs]:
    for vector in _vectors(facts):
        for lanes, tiles, steps in itertools.product((64, 128, 256, 512, 1024), (1, 2, 4, 8), (1, 2, 4)):
            span = lanes * vector * tiles * steps
            fits = tiles * vector_bytes(facts, vector) <= _MOST_IN_REGISTERS or tiles == 1
            if fits and (span < 2 * facts.cols or span <= 128 * vector):
                shape = {"lanes": [lanes], "tiles": [tiles], "steps": [steps], "vector": [vector]}
                unroll = [0, 128] if steps > 1 else [0]
                yield from _grid(**shape, unroll=unroll, peel=_peels(facts, vector), **_lesser(facts, lanes))
    view = facts.by_rows
    for vector in _vectors(view) if view and view.cols >= 4 else ():
        assert view
        vectors = ceil_div(view.cols, vector)
        for lanes, tiles, rows in itertools.product((4, 8, 16, 32, 64, 128, 256, 512), (1, 2, 4), (1, 2, 4, 8)):
            used = vectors / (ceil_div(vectors, lanes * tiles) * lanes * tiles)
            fits = tiles * rows * vector_bytes(view, vector) <= _MOST_IN_REGISTERS // 2
            if used > 0.6 and fits and (lanes >= WARP or lanes >= vectors) and rows <= view.rows:
                for down in _downs(view, lanes, rows, 256)[-2:]:
                    shape = {"lanes": [lanes], "down": [down], "tiles": [tiles], "rows": [rows], "vector": [vector]}
                    yield from _grid(layout=["rows"], **shape, peel=_peels(view, vector), **_lesser(view, lanes))


def transpose(facts: Facts) -> Iterator[Knobs]:
    assert facts.turned
    sides = (16, 32, 64, 128) if facts.bytes < MIB else (32, 64, 128, 256)
    for knobs in _grid(threads=(64, 128, 256, 512), height=sides, width=sides, vector=_vectors(facts.turned)):
        each = int(knobs["height"]) * int(knobs["width"]) // int(knobs["threads"])
        if each * vector_bytes(facts, 1) <= _MOST_IN_REGISTERS:
            yield from ({**knobs, **more} for more in _grid(**_lesser(facts, 0)))


def _row_shapes(facts: Facts, lanes_choices: Sequence[int], cluster: int = 1) -> Iterator[tuple[int, int, int]]:
    """Vector, lanes and tiles that cover a row with few idle slots."""
    for vector in _vectors(facts):
        vectors = max(ceil_div(facts.cols, vector * cluster), 1)
        for lanes in lanes_choices:
            tiles = ceil_div(vectors, lanes)
            snug = vectors > 0.6 * lanes * tiles or lanes in (power_above(vectors), lanes_choices[0])
            if tiles <= 32 and snug:
                yield vector, lanes, tiles


def _holds(facts: Facts, vector: int, vectors: int, threads: int) -> Iterator[Knobs]:
    held = vectors * vector_bytes(facts, vector)
    budget = min(_MOST_IN_REGISTERS, 4 * (facts.target.registers_per_sm // threads - 32))
    again = len(facts.work()) > 1
    if held <= budget or vectors == 1:
        kinds = ["input"] + ["computed"] * (again and vectors * vector * 4 <= budget)
        capped = 32 <= held <= 128 and threads >= 128
        yield from _grid(hold=kinds, prefetch=_prefetches(facts), **_lesser(facts, threads, capped))
    if again and vectors > 1 and (held >= 64 or facts.bytes < MIB):
        yield from _grid(hold=["shared"], unroll=[0, 128], **_lesser(facts, threads))


def short_rows(facts: Facts) -> Iterator[Knobs]:
    for vector, lanes, tiles in _row_shapes(facts, (1, 2, 4, 8, 16, 32)):
        for rows in (1, 2, 4, 8):
            fits = tiles * rows * vector_bytes(facts, vector) <= _MOST_IN_REGISTERS or tiles * rows == 1
            if fits and rows <= max(facts.rows, 1) and (lanes * vector_bytes(facts, vector) >= 32 or tiles <= 4):
                for down in _downs(facts, lanes, rows):
                    shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector}
                    more = _grid(peel=_peels(facts, vector), prefetch=_prefetches(facts), **_lesser(facts, 0))
                    for a, b in itertools.product(_binds(facts, down * rows), more):
                        yield {**shape, **a, **b}


def held_row(facts: Facts) -> Iterator[Knobs]:
    for vector, lanes, tiles in _row_shapes(facts, _WHOLE_WARPS):
        for rows in (1, 2)[: 1 + (tiles <= 2 and facts.rows > 1)]:
            for down in _downs(facts, lanes, rows, 256):
                shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector}
                holds = _holds(facts, vector, tiles * rows, lanes * down)
                more = _grid(peel=_peels(facts, vector), online=_onlines(facts))
                for a, b, c in itertools.product(_binds(facts, down * rows), holds, more):
                    yield {**shape, **a, **b, **c}


def cluster_row(facts: Facts) -> Iterator[Knobs]:
    for cluster in (2, 4, 8, 16):
        lanes_choices = _WHOLE_WARPS if facts.bytes < 4 * MIB else _WHOLE_WARPS[3:]
        for vector, lanes, tiles in _row_shapes(facts, lanes_choices, cluster):
            if 2 * facts.cols > cluster * lanes * vector:
                more = _grid(peel=_peels(facts, vector), online=_onlines(facts))
                for a, b in itertools.product(_holds(facts, vector, tiles, lanes), more):
                    yield {"cluster": cluster, "lanes": lanes, "tiles": tiles, "vector": vector, **a, **b}


def _streams(facts: Facts, lanes_choices: Sequence[int]) -> Iterator[tuple[Knobs, int]]:
    """Shapes for streaming along a row, each with its number of chunks."""
    for vector, lanes, tiles in itertools.product(_vectors(facts), lanes_choices, (1, 2, 4, 8)):
        chunk = lanes * vector * tiles
        fits = tiles * vector_bytes(facts, vector) <= _MOST_IN_REGISTERS // 2 or tiles == 1
        if fits and (chunk < 2 * facts.cols or (lanes, tiles) == (lanes_choices[0], 1)):
            for more in _grid(peel=_peels(facts, vector), online=_onlines(facts), **_lesser(facts, lanes)):
                yield {"lanes": lanes, "tiles": tiles, "vector": vector, **more}, ceil_div(facts.cols, chunk)


def streaming_row(facts: Facts) -> Iterator[Knobs]:
    few = facts.rows < 4 * facts.target.sm_count or facts.cols * vector_bytes(facts, 1) > MIB // 8
    for knobs, chunks in _streams(facts, (32, 64, 128, 256, 512, 1024)):
        lanes = int(knobs["lanes"])
        for down in _downs(facts, lanes, 1, 128):
            for cluster in (1, 2, 4, 8, 16):
                if cluster == 1 or (few and down == 1 and cluster <= chunks and (lanes >= 256 or facts.bytes < MIB)):
                    unrolls = _unrolls(ceil_div(chunks, cluster), facts.stage.col.extent.is_constant)
                    yield from ({**knobs, "down": down, "cluster": cluster, "unroll": unroll} for unroll in unrolls)


def _split_counts(facts: Facts, bands: int, chunks: int) -> list[int]:
    """Counts that give 1 to 64 blocks an SM, each evened out so that no block takes a chunk more than it must."""
    wanted = [facts.target.sm_count * waves // max(bands, 1) for waves in (1, 2, 3, 4, 6, 8, 16, 32, 64)]
    counts = {ceil_div(chunks, ceil_div(chunks, count)) for count in [2, *wanted] if count and chunks}
    return sorted(count for count in counts if count > 2 or (count == 2 and (wanted[0] < 4 or facts.bytes < MIB)))


def split(facts: Facts) -> Iterator[Knobs]:
    for knobs, chunks in _streams(facts, (32, 64, 128, 256) if facts.bytes < MIB else (128, 256, 512, 1024)):
        yield from ({**knobs, "splits": splits} for splits in _split_counts(facts, facts.rows, chunks))


def column_tile(facts: Facts) -> Iterator[Knobs]:
    small, sides = facts.bytes < MIB, [1 << bit for bit in range(10)]
    for vector, lanes, down in itertools.product(_vectors(facts, across=True), sides[:9], sides):
        run = lanes * vector * max((access.buffer.dtype.itemsize for access in facts.streams), default=4)
        covers = lanes * vector >= facts.rows
        if lanes * down not in ((32, 128) if small else (128, 256, 512, 1024)) or (
            run < 64 and not covers and not small
        ):
            continue
        for tiles, rows in itertools.product((1, 2, 4, 8, 16), (1, 2, 4) if run < 512 and vector <= 2 else (1,)):
            flight, band = tiles * vector_bytes(facts, vector * rows), lanes * vector * rows
            idle = (band >= 2 * facts.rows or down * tiles >= 2 * facts.cols) and (lanes * down, tiles, rows) != (
                32,
                1,
                1,
            )
            if idle or (not small and not 32 <= flight <= _MOST_IN_REGISTERS // 2 and tiles * rows > 1):
                continue
            chunks = ceil_div(facts.cols, down * tiles)
            bands = ceil_div(facts.rows, band)
            shares: list[Knobs] = [{}]
            shares += [{"splits": n} for n in _split_counts(facts, bands, chunks)]
            shares += [{"cluster": n} for n in (2, 4, 8, 16) if n <= chunks and bands < 4 * facts.target.sm_count]
            if len(facts.work()) > 1:
                shares += [{"cluster": n, "hold": "input"} for n in (1, 2, 4, 8) if n == power_above(chunks)]
            shape: Knobs = {"lanes": lanes, "down": down, "tiles": tiles, "rows": rows, "vector": vector}
            lesser = {**_lesser(facts, 0), "min_blocks": [room_for_loads(facts, vector, lanes * down)]}
            for a, b in itertools.product(shares, _grid(online=_onlines(facts), **lesser)):
                unrolls = [0] if a else _unrolls(chunks, facts.stage.col.extent.is_constant)
                yield from ({**shape, **a, **b, "unroll": unroll} for unroll in unrolls)


def row_and_column(facts: Facts) -> Iterator[Knobs]:
    sms, accumulators = facts.target.sm_count, 4 * len(facts.stage.columns)
    for vector, lanes, tiles in _row_shapes(facts, (4, 8, 16, *_WHOLE_WARPS)):
        for rows in (1, 2, 4):
            for down in _downs(facts, lanes, rows, 256):
                threads, held = lanes * down, tiles * (rows * vector_bytes(facts, vector) + vector * accumulators)
                if held > 4 * min(facts.target.registers_per_sm // threads - 32, 128) and tiles * rows > 1:
                    continue
                bands = max(ceil_div(facts.rows, down * rows), 1)
                for resident in [n for n in (1, 2, 3, 4, 6, 8) if 256 <= n * threads <= 1536 or n == 1]:
                    shape = {"lanes": [lanes], "down": [down], "tiles": [tiles], "rows": [rows], "vector": [vector]}
                    blocks = [sms * resident] if bands > sms else [bands, ceil_div(bands, 3)]
                    more = {**_lesser(facts, 0), "min_blocks": [resident], "prefetch": _prefetches(facts)}
                    yield from _grid(**shape, **more, blocks=blocks, hold=["input", "computed"], online=_onlines(facts))


OPTIONS: dict[str, Callable[[Facts], Iterator[Knobs]]] = {
    options.__name__: options
    for options in (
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
