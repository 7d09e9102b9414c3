"""The part of a schedule that the planner reads."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class PlanChoice:
    """How the graph is cut into kernels. The defaults give the basic plan, which every op has."""

    inline: bool = True  # a tiny reduction becomes straight-line code in its consumer
    fuse: bool = True  # full-size results are written by the kernel that reduces for them
    columns: bool = True  # a row kernel also reduces down its columns or, under `merge`, over segments
    # A stored schedule may leave out the rest, so false must keep its plan.
    merge: bool = False  # work of another shape or layout joins the kernel that reads its data
    reuse: bool = False  # a kernel reads an earlier one's output, where computing it again would read more
    share: bool = False  # independent kernels run side by side in one launch


OPTIONAL_CHOICES = ("merge", "reuse", "share")
