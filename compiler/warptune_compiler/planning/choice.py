"""The part of a schedule that the planner reads."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class PlanChoice:
    """How the graph is cut into kernels."""

    inline: bool = True  # a tiny reduction becomes straight-line code in its consumer
    fuse: bool = True  # full-size results are written by the kernel that reduces for them
    columns: bool = True  # a row kernel also keeps the partials of reductions down its columns
