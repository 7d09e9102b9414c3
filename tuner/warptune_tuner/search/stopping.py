"""When a search has done enough."""

from __future__ import annotations

import math

from ..records import Budget, Stop, Trial

# These numbers are judgements, except the last: on an H200 a sum read 7% faster than a copy of as many bytes.
PROGRESS = 0.005  # a smaller gain is no progress
LEAST_PATIENCE = 30
TIMED_PATIENCE = 200  # the most, when the budget is in seconds
LEAST_TRIALS_AT_LIMIT = 20  # the copy is only a kernel too, so give the search a chance to beat it
REPEATS_PER_TRIAL = 3
READ_ADVANTAGE = 0.07  # DRAM reads alone this much faster than it copies


def limit_us(copy_us: float, read_bytes: int, written_bytes: int) -> float:
    """The time that no schedule is expected to beat."""
    return copy_us * (1 - READ_ADVANTAGE * max(0, read_bytes - written_bytes) / max(1, read_bytes + written_bytes))


class Stopper:
    """It judges by the trials, so a resumed or repeated job ends where the first would have."""

    def __init__(self, settings: Budget, limit: float | None) -> None:
        self._settings, self._limit = settings, limit or 0.0
        half = max(LEAST_PATIENCE, settings.trial_limit // 2)
        self._patience = min(half, TIMED_PATIENCE) if settings.seconds else half
        self._trials = self._repeats = self._idle = 0
        self._best = self._mark = math.inf
        self._opened = False

    def note(self, trial: Trial) -> None:
        self._trials += 1
        self._opened |= trial.origin == "search"  # by then every plan and strategy has had its try
        self._idle += self._opened
        self._best = min(self._best, trial.cost_us)
        if trial.cost_us < self._mark * (1 - PROGRESS):
            self._mark, self._idle = trial.cost_us, 0

    def note_repeat(self) -> None:
        self._repeats += 1

    def reason(self, seconds: float) -> Stop | None:
        if self._trials >= self._settings.trial_limit:
            return "trials"
        if self._trials and seconds >= (self._settings.seconds or math.inf):
            return "seconds"
        if self._repeats > REPEATS_PER_TRIAL * (self._trials + LEAST_PATIENCE):
            return "exhausted"
        if not self._settings.early_stop or not self._opened:
            return None
        if self._best <= self._limit and self._trials >= LEAST_TRIALS_AT_LIMIT:
            return "limit"
        return "stalled" if self._idle >= self._patience else None
