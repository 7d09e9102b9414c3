"""What a search needs from a database, and the rule for which result is the best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

from warptune_compiler.core.errors import JobError
from warptune_compiler.graph.op import Sizes

from .evaluation import Evidence
from .records import Trial, Winner

LEAST_GAIN = 0.005
"""Times within this fraction count as equal however steady the samples, since GPU clocks drift. Not measured."""


class Cancelled(JobError):
    """The store asked the search to stop."""


class JobStore(Protocol):
    """One job's view of the database. A job has one op key and one target. Exceptions pass through `tune`."""

    def job_trials(self, sizes: Sizes) -> Sequence[Trial]:
        """What this job has recorded at these sizes, oldest first. The search resumes from them."""

    def earlier_trials(self, sizes: Sizes, evidence: Evidence) -> Sequence[Trial]:
        """Other jobs' trials of this op, target, sizes and evidence, oldest first. Reused ones may be left out."""

    def related(self, sizes: Sizes, structure: str) -> Sequence[Winner]:
        """Current bests of this op, and of others with this structure, at any sizes and target.

        The search picks the nearest, so the order is free. A few hundred of each kind are plenty.
        """

    def best(self, sizes: Sizes) -> Winner | None:
        """The current best of this op and target."""

    def record(self, trial: Trial) -> None:
        """Store a trial durably."""

    def reject(self, trial: Trial) -> None:
        """Replace this job's trial of the same sizes and schedule: it looked right, but failed the whole gate."""

    def save(self, result: Winner) -> None:
        """Keep the job's result, and in the same transaction make it the best if it `supersedes` the current one."""

    def cancelled(self) -> bool:
        """Asked a few times a second, from any thread; if true, `tune` raises `Cancelled`."""


def noise_us(*timings: tuple[float, float | None]) -> float:
    """How far apart (median, spread) timings must be to differ."""
    spread = math.hypot(*(spread or 0.0 for _, spread in timings))
    return max(spread, LEAST_GAIN * min(median for median, _ in timings))


def supersedes(result: Winner, stored: Winner | None) -> bool:
    """Whether `result` takes the place of the best of its op, target and sizes."""
    if stored is None:
        return True
    if result.evidence != stored.evidence:
        return result.evidence == "measured"
    if result.source_hash == stored.source_hash:
        return result.generator != stored.generator
    if result.rival_hash == stored.source_hash:
        return True  # it won the final round by more than the noise, or the rival is stale or no longer passes
    # Another job stored its best meanwhile, so the two were never timed side by side.
    margin = noise_us((result.cost_us, result.spread_us), (stored.cost_us, stored.spread_us))
    return result.cost_us < stored.cost_us - margin
