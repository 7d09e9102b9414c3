"""What a tiling must be like to follow the column tree of `lowering/tree_sweeper.py`."""

from __future__ import annotations

from dataclasses import replace

from ..loops.ir import WARP
from ..tiling import Tiling
from .shapes import ceil_div, power_above

MOST_PARTIALS = 4096  # of one chunk, which each warp reads back in straight-line code


def fitted(t: Tiling) -> Tiling:
    """With tiles rounded up, where what a thread or a chunk covers has to be a subtree."""
    return replace(t, tiles=power_above(t.tiles)) if t.across or t.hold == "none" else t


def partials(t: Tiling) -> int:
    """How many a row's warps exchange for each chunk."""
    return t.cluster * t.tiles * ceil_div(t.lanes, WARP)


def objection(t: Tiling) -> str | None:
    if t.cluster > 1 and (t.across or t.hold == "none"):
        return "under batch_invariant, a cluster must hold a row, with its lanes along it"
    if t.hold == "none" and t.lanes != power_above(t.lanes):
        return "under batch_invariant, a row that is not held needs lanes that are a power of two"
    if not t.across and partials(t) > MOST_PARTIALS:
        return f"under batch_invariant, a chunk may have {MOST_PARTIALS:,} vectors for each lane of a warp"
    return None
