"""Arithmetic and rules of thumb from which strategies build their starts and options."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ..core.targets import MIB
from ..knobs import Knobs, KnobValue, powers_of_two
from ..loops.ir import WARP
from .facts import StageFacts

# Bytes of one thread's chunk.
STREAMING_BYTES = 64  # to load before waiting, in a loop over chunks; not measured
ONE_CHUNK_BYTES = 32  # where a block takes a single chunk; for rows, the H200 trials favoured it over 64
MOST_HELD = 128  # beyond this, registers crowd out other blocks; fitted to the H200 trials
MOST_IN_REGISTERS = 256  # the most that any option has; not measured

LONG_PROGRAM = 1000  # values at a point, beyond which a thread takes the least work that it can; not measured
SMALL = MIB  # bytes under which latency, not bandwidth, is taken to bound a kernel; not measured


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def power_above(n: float) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(int(n) - (n == int(n)), 0).bit_length()


def power_below(n: float) -> int:
    """The greatest power of two that is at most `n`, or 1."""
    return 1 << (max(int(n), 1).bit_length() - 1)


def clamp(n: int, least: int, most: int) -> int:
    return max(least, min(n, most))


def combinations(**choices: Sequence[KnobValue]) -> Iterator[Knobs]:
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


def vectors_a_thread(facts: StageFacts, vector: int, budget: int) -> int:
    """Enough to fill `budget` bytes, unless that would leave an SM with under 1,024 threads."""
    if facts.values > LONG_PROGRAM:
        return 1
    spare = facts.rows * ceil_div(facts.cols, vector) / (facts.target.sm_count * 1024)
    return clamp(power_below(min(budget / facts.loaded_bytes(vector), spare)), 1, 8)


def vector_choices(facts: StageFacts, across: bool = False) -> list[int]:
    """Small problems are bound by latency, so there narrow vectors, which give more threads, may win."""
    natural, best = facts.natural_vector(across), facts.vector(across)
    narrowest = min((access.buffer.dtype.itemsize for access in facts.streams), default=4)
    vectors = {best, min(natural * 2, 16 // narrowest), max(natural // 2, 1)} if best == natural else {best, natural}
    if facts.bytes < SMALL or facts.access_bytes(best, across) < natural * narrowest:
        vectors.add(1)
    return sorted(vectors | {natural})


def peel_choices(facts: StageFacts, vector: int) -> list[KnobValue]:
    return [True, False] if facts.peels(vector) else [True]


def evict_choices(facts: StageFacts) -> list[KnobValue]:
    if facts.bytes < SMALL:
        return ["none"]
    return ["none", "loads", "both"] if facts.stage.writes else ["none", "loads"]


def unroll_choices(trips: int, fixed: bool) -> Sequence[KnobValue]:
    """Budgets for a serial loop. They only matter if it is short and its length is compiled in."""
    return (0, 32, 512) if fixed and 1 < trips <= 16 else (0,)


def down_choices(facts: StageFacts, lanes: int, rows: int, most_threads: int = 512) -> list[int]:
    """Heights for a block of that many lanes: the least that fills a warp, and others that the rows can fill."""
    least = ceil_div(WARP, lanes)
    downs = [down for down in powers_of_two(512) if 64 <= lanes * down <= max(most_threads, lanes) or down == least]
    return [down for down in downs if down == least or down * rows < 2 * facts.rows]
