"""How well a tiling's accesses suit memory: their width, and the sectors that they touch but do not use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ..loops.ir import WARP
from ..lowering.memory import Access
from ..lowering.routes import TileRoute, find_routes
from ..tiling import Tiling
from .facts import StageFacts
from .sectors import SECTOR, AccessPattern, Coverage
from .shapes import clamp

_SHAPE = ("across", "relayed", "lanes", "down", "vector", "tiles", "rows", "cluster", "peel")


@dataclass(frozen=True)
class Excess:
    """The bytes of the sectors that the large accesses touch, over the bytes that they move. 1 is no waste."""

    read: float = 1.0  # by a block, whose L1 merges the loads of its warps
    written: float = 1.0
    load: float = 1.0  # by one request of a warp
    store: float = 1.0


class Traffic(NamedTuple):
    excess: Excess
    worst: float  # the excess of the worst stream's requests
    run_bytes: int  # that lie together in a block's chunk
    access_bytes: float  # of one thread's typical access
    divisions: float  # at a point, in the streams' addresses


class _Stream(NamedTuple):
    walk: AccessPattern
    block: Coverage
    request: float
    width: int


def routes(facts: StageFacts, t: Tiling) -> Sequence[TileRoute]:
    return _routes(facts, _shape(t)) if t.relayed else ()


def traffic(facts: StageFacts, t: Tiling, turning: bool = False) -> Traffic:
    """If `turning`, the lanes of each access run along whichever axis is contiguous for it."""
    return _traffic(facts, _shape(t), turning)


def _shape(t: Tiling) -> Tiling:
    """Only what decides a chunk's accesses, so that many options share one analysis."""
    shape: dict[str, Any] = {name: getattr(t, name) for name in _SHAPE}
    return Tiling("", hold=t.hold if t.relayed else "none", **shape)


@lru_cache(maxsize=1024)
def _routes(facts: StageFacts, t: Tiling) -> Sequence[TileRoute]:
    return find_routes(facts.memory, facts.stage, t)


@lru_cache(maxsize=1024)
def _traffic(facts: StageFacts, t: Tiling, turning: bool) -> Traffic:
    relayed = {facts.memory.access(item): route for route in routes(facts, t) for item in route.members}
    streams = [
        _relayed(facts, t, walk, relayed[access]) if access in relayed else _direct(facts, t, walk, access, turning)
        for access, walk in zip(facts.streams, facts.walks, strict=True)
    ]
    if not streams:
        return Traffic(Excess(), 1, SECTOR, 1, 0)

    def mean(stores: bool, of_block: bool) -> float:
        own = [each for each in streams if each.walk.is_store == stores]
        total = sum(each.walk.bytes * (each.block.excess if of_block else each.request) for each in own)
        return total / sum(each.walk.bytes for each in own) if total else 1.0

    return Traffic(
        Excess(mean(False, True), mean(True, True), mean(False, False), mean(True, False)),
        max(each.request for each in streams),
        min(each.block.run for each in streams),
        sum(each.walk.itemsize for each in streams) / sum(1 / each.width for each in streams),
        sum((len(each.walk.rows if t.across or t.lanes == 1 else each.walk.cols) - 1) / each.width for each in streams),
    )


def _direct(facts: StageFacts, t: Tiling, walk: AccessPattern, access: Access, turning: bool) -> _Stream:
    across = t.across or (turning and walk.runs_along(True) and not walk.runs_along(False))
    lanes = clamp(t.band // t.vector if across != t.across else t.lanes, 1, WARP)
    peels = t.peel and not turning
    whole = (facts.rows if across else facts.cols) >= t.vector  # or else every vector is an edge, and scalar
    width = facts.width(access, t.vector, across, peels) if whole else 1
    request = walk.request(across, lanes, WARP // lanes, t.vector, width).excess
    if peels and width > facts.width(access, t.vector, across, False):  # each row has a vector of single elements
        request += t.vector * SECTOR / max(facts.cols * walk.itemsize, SECTOR)
    return _Stream(walk, walk.block(max(t.band, 1), t.chunk), request, width)


def _relayed(facts: StageFacts, t: Tiling, walk: AccessPattern, route: TileRoute) -> _Stream:
    record = facts.size(facts.frame.on_host(route.record))
    along = min(route.count, -(-WARP * route.width // max(record, 1)))
    other = route.longest if route.longest > 1 else max(WARP * route.width // route.count, 1)
    request = walk.block(*((along, other) if route.along_rows else (other, along)))
    whole = walk.block(t.band, t.chunk)
    return _Stream(walk, whole, whole.excess if route.longest > 1 else request.excess, route.width)
