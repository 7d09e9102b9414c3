"""The figures by which people judge a result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

TRUST = ("measured", "estimated", "stale")
"""How far a result can be trusted, most first."""


@dataclass(frozen=True)
class Figures:
    trust: str
    estimated: bool
    time_us: float | None
    gbps: float | None
    share: float | None  # of the copy limit
    gain: float | None  # over the default schedule


def figures(result: Any, sizes: Sequence[int]) -> Figures:
    """Of a wire result, or a row with the same fields."""
    cost = result.time_us if result.evidence == "measured" else result.estimate_us

    def over_cost(value: float | None) -> float | None:
        return value / cost if value and cost else None

    # With a size of 0 a kernel skips even the inputs that are not empty, so it cannot be compared with a copy.
    moves = result.least_bytes > 0 and 0 not in sizes
    return Figures(
        trust="stale" if result.stale else result.evidence,
        estimated=result.evidence != "measured",
        time_us=cost,
        gbps=over_cost(result.least_bytes / 1e3) if moves else None,
        share=over_cost(result.copy_us) if moves else None,
        gain=over_cost(result.default_us),
    )
