"""The tuner's `JobStore` in lists, to run a search with no database."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from warptune_compiler.graph.op import Sizes
from warptune_tuner.evaluation import Evidence
from warptune_tuner.records import Trial, Winner
from warptune_tuner.store import supersedes


@dataclass
class MemoryStore:
    op: str
    target: str
    trials: list[Trial] = field(default_factory=list)
    earlier: list[Trial] = field(default_factory=list)
    bests: dict[tuple[str, str, Sizes], Winner] = field(default_factory=dict)  # may be shared between stores

    def next_job(self) -> "MemoryStore":
        return MemoryStore(self.op, self.target, earlier=self.earlier + self.trials, bests=self.bests)

    def job_trials(self, sizes: Sizes) -> Sequence[Trial]:
        return [trial for trial in self.trials if trial.sizes == sizes]

    def earlier_trials(self, sizes: Sizes, evidence: Evidence) -> Sequence[Trial]:
        other = [t.estimate_us if evidence == "measured" else t.time_us for t in self.earlier]
        return [t for t, figure in zip(self.earlier, other, strict=True) if t.sizes == sizes and figure is None]

    def related(self, sizes: Sizes, structure: str) -> Sequence[Winner]:
        return [result for result in self.bests.values() if result.op == self.op or result.structure == structure]

    def best(self, sizes: Sizes) -> Winner | None:
        return self.bests.get((self.op, self.target, sizes))

    def record(self, trial: Trial) -> None:
        self.trials.append(trial)

    def reject(self, trial: Trial) -> None:
        self.trials[:] = [trial if (t.sizes, t.schedule) == (trial.sizes, trial.schedule) else t for t in self.trials]

    def save(self, result: Winner) -> None:
        if supersedes(result, self.best(result.sizes)):
            self.bests[self.op, self.target, result.sizes] = result

    def cancelled(self) -> bool:
        return False
