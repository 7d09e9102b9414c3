"""What a search needs from a database, and the rule for which result is the best."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from warptune_compiler.errors import JobError
from warptune_compiler.op import Sizes

from .evaluation import Evidence
from .records import Result, Trial

LEAST_GAIN = 0.005
"""Times closer than this share are equal, however steady the samples: clocks drift by more."""


class Cancelled(JobError):
    """The store asked the search to stop."""


class Store(Protocol):
    """One job's view of the database. A job has one op key and one target. Exceptions pass through `tune`."""

    def job_trials(self, sizes: Sizes) -> Sequence[Trial]:
        """What this job has recorded at these sizes, oldest first. The search resumes from them."""

    def earlier_trials(self, sizes: Sizes, evidence: Evidence) -> Sequence[Trial]:
        """Other jobs' trials of this op, target, sizes and evidence, oldest first. Reused ones may be left out."""

    def related(self, sizes: Sizes, structure: str) -> Sequence[Result]:
        """Current bests of this op, and of others with this structure, at any sizes and target.

        The search picks the nearest, so the order is free. A few hundred of each kind are plenty.
        """

    def best(self, sizes: Sizes) -> Result | None:
        """The current best of this op and target."""

    def record(self, trial: Trial) -> None:
        """Keep a trial for good."""

    def reject(self, trial: Trial) -> None:
        """Replace this job's trial of the same sizes and schedule: it looked right, but failed the whole gate."""

    def save(self, result: Result) -> None:
        """Keep the job's result, and in the same transaction make it the best if it `supersedes` the current one."""

    def cancelled(self) -> bool:
        """Asked a few times a second, from any thread; if true, `tune` raises `Cancelled`."""


def noise_us(*timings: tuple[float, float | None]) -> float:
    """How far apart (median, spread) timings must be to differ."""
    spread = math.hypot(*(spread or 0.0 for _, spread in timings))
    return max(spread, LEAST_GAIN * min(median for median, _ in timings))


def supersedes(result: Result, stored: Result | None) -> bool:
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


@dataclass
class MemoryStore:
    """A `Store` in lists, for benchmarks and tests."""

    op: str
    target: str
    trials: list[Trial] = field(default_factory=list)
    earlier: list[Trial] = field(default_factory=list)
    bests: dict[tuple[str, str, Sizes], Result] = field(default_factory=dict)  # may be shared between stores

    def next_job(self) -> MemoryStore:
        return MemoryStore(self.op, self.target, earlier=self.earlier + self.trials, bests=self.bests)

    def job_trials(self, sizes: Sizes) -> Sequence[Trial]:
        return [trial for trial in self.trials if trial.sizes == sizes]

    def earlier_trials(self, sizes: Sizes, evidence: Evidence) -> Sequence[Trial]:
        other = [t.estimate_us if evidence == "measured" else t.time_us for t in self.earlier]
        return [t for t, figure in zip(self.earlier, other, strict=True) if t.sizes == sizes and figure is None]

    def related(self, sizes: Sizes, structure: str) -> Sequence[Result]:
        return [result for result in self.bests.values() if result.op == self.op or result.structure == structure]

    def best(self, sizes: Sizes) -> Result | None:
        return self.bests.get((self.op, self.target, sizes))

    def record(self, trial: Trial) -> None:
        self.trials.append(trial)

    def reject(self, trial: Trial) -> None:
        self.trials[:] = [trial if (t.sizes, t.schedule) == (trial.sizes, trial.schedule) else t for t in self.trials]

    def save(self, result: Result) -> None:
        if supersedes(result, self.best(result.sizes)):
            self.bests[self.op, self.target, result.sizes] = result

    def cancelled(self) -> bool:
        return False
