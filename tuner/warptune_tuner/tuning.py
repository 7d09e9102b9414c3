"""The tuning loop: propose, compile ahead, evaluate, record, and hold a final round."""

from __future__ import annotations

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import TypeVar

from warptune_compiler.backend import GENERATOR, Space, check_schedule, needs_measuring
from warptune_compiler.core.errors import JobError, ScheduleError
from warptune_compiler.scheduling.schedule import Schedule

from . import deadline
from .code_size import check_code_size
from .cost import copy_estimate_us, estimate_us, kernel_uses
from .deadline import POLL_SECONDS, Check, TooSlow, limited
from .evaluation import Build, Evaluator, Session, Task, Verdict
from .records import Budget, KernelUse, Stop, Trial, Winner
from .search.proposals import Proposal, Proposer
from .search.stopping import Stopper, limit_us
from .search.warm import extents, nearest_first, structure
from .store import Cancelled, JobStore, noise_us

# These counts were chosen, not measured.
MOST_AHEAD = 8  # candidates in flight; each is chosen without knowing how the others did
FINALISTS = 4
FINAL_ROUNDS = 6  # further ones are held only while every finalist fails the gate
MOST_TIMEOUTS = 3  # with no success; so many show that the op is at fault and not the schedules
PROPOSAL_LIMITS = 3  # times the compiler's limit, since one proposal may make every plan

Value = TypeVar("Value")


class _OutOfTime(Exception):
    """The budget in seconds ran out during a wait."""


def tune(task: Task, evaluator: Evaluator, store: JobStore, settings: Budget | None = None) -> Winner:
    """Find, check and save the best schedule for one size combination, going on from the job's stored trials.

    Raises `Cancelled` if the store says so, `TooSlow` if the op cannot be compiled in time, and `JobError` if no
    candidate passes the gate. After a `MachineError`, another call resumes with nothing lost.
    """

    def check_cancelled() -> None:
        if store.cancelled():
            raise Cancelled("the job was cancelled")

    with contextlib.closing(evaluator.open(task, check_cancelled)) as session:
        search = _TuningLoop(task, evaluator, session, store, settings or Budget(), check_cancelled)
        result = search.conclude(search.explore())
    store.save(result)
    return result


class _TuningLoop:
    def __init__(
        self, task: Task, evaluator: Evaluator, session: Session, store: JobStore, settings: Budget, check: Check
    ) -> None:
        self._op, self._sizes, self._check_cancelled = task.op, task.sizes, check
        self._evaluator, self._session, self._store, self._settings = evaluator, session, store, settings
        self._target, self._measuring = evaluator.target, evaluator.evidence == "measured"
        resumed = store.job_trials(task.sizes)
        self._began = time.monotonic() - max((trial.seconds for trial in resumed), default=0.0)
        self._space = Space(task.op, task.sizes, self._target)
        least_bytes = self._planning(lambda: self._space.least_bytes)  # makes the default plan
        self._planning(lambda: check_code_size(self._space, task, self._target))
        self._proposer = Proposer(self._space, self._target, settings, self._measuring)

        earlier = store.earlier_trials(task.sizes, evaluator.evidence)
        current = [trial for trial in earlier if trial.generator == GENERATOR]
        self._replay = [Proposal(t.schedule, t.origin, t.kernel) for t in current if t.stream == settings.stream]
        self._by_schedule = {trial.schedule: trial for trial in current}
        self._by_hash = {trial.source_hash: trial for trial in earlier}
        self._skip_tried([trial for trial in current if trial.outcome == "ok"])

        self._copy_us = session.copy_us(least_bytes)
        self._stopper = Stopper(settings, self._limit_us())
        self._trials: list[Trial] = []
        self._check_timed_out = False
        self._hashes: dict[str, Trial] = {}
        for trial in resumed:
            self._note(trial)

    def explore(self) -> Stop:
        related = self._store.related(self._sizes, structure(self._op))
        proposals = self._proposer.proposals(
            self._replay, nearest_first(related, self._op, self._sizes, self._target.name)
        )
        try:
            with contextlib.suppress(_OutOfTime):
                self._try_in_turn(proposals)
        finally:
            self._session.drop_builds()
        return self._stopper.reason(self._seconds()) or "exhausted"

    def _try_in_turn(self, proposals: Iterator[Proposal | None]) -> None:
        ahead = min(self._evaluator.parallelism + 1, MOST_AHEAD)
        flying: deque[tuple[Proposal, Future[Build] | Trial]] = deque()
        prepared = False
        while not self._stopper.reason(self._seconds()) and not self._only_timeouts():
            # A reusable trial is ready at once, and may end the search before anything has to be compiled.
            while len(flying) < min(ahead, self._settings.trial_limit - len(self._trials)):
                if flying and isinstance(flying[0][1], Trial):
                    break
                if not (proposal := self._propose(proposals, first=not flying and not self._trials)):
                    break
                known = _if_ok(self._by_schedule.get(proposal.schedule))
                flying.append((proposal, known or self._session.build(proposal.schedule)))
                if not known and not prepared:
                    self._session.prepare()  # while the first candidate compiles
                    prepared = True
            if not flying:
                return
            self._check_cancelled()
            proposal, work = flying.popleft()
            check = self._check_budget if self._trials else self._check_cancelled
            self._evaluate(proposal, work if isinstance(work, Trial) else _await(work, check))

    def _propose(self, proposals: Iterator[Proposal | None], first: bool) -> Proposal | None:
        """An interrupted generator gives no more proposals, so the search ends with the trials that it has."""
        if first:
            return next(proposals, None)  # the default, which is planned already
        seconds = PROPOSAL_LIMITS * deadline.COMPILER_SECONDS
        try:
            return limited("listing its schedules", lambda: next(proposals, None), self._check_budget, seconds)
        except (TooSlow, _OutOfTime):
            return None

    def _only_timeouts(self) -> bool:
        outcomes = [trial.outcome for trial in self._trials]
        return "ok" not in outcomes and outcomes.count("timeout") >= MOST_TIMEOUTS

    def conclude(self, stop: Stop) -> Winner:
        stored = self._store.best(self._sizes)
        ranked = sorted((t for t in self._trials if t.outcome == "ok"), key=lambda trial: trial.cost_us)
        contenders = [trial.schedule for trial in ranked if self._is_legal(trial)]
        result = (self._measured if self._measuring else self._estimated)(contenders, stored)
        if result is None:
            failed = next((trial for trial in self._trials if trial.error), None)
            cause = f" The first, {failed.schedule}, gave {failed.outcome}: {failed.error}" if failed else ""
            raise JobError(f"none of the {len(self._trials)} candidates passed the correctness gate.{cause}")
        return replace(
            result,
            rival_hash=stored.source_hash if stored else None,
            trials=len(self._trials),
            seconds=round(self._seconds(), 3),
            stop=stop,
        )

    def _skip_tried(self, tried: list[Trial]) -> None:
        """Learn from what other seeds tried, without spending the budget on it: the first few dozen proposals hardly
        depend on the seed. Their best is proposed again, since a cancelled job never stored it."""
        if not tried:
            return
        best = min(tried, key=lambda trial: trial.cost_us)
        self._replay.append(Proposal(best.schedule, "warm", best.kernel))
        kept = {self._space.default, *(proposal.schedule for proposal in self._replay)}
        for trial in tried:
            if trial.schedule not in kept:
                self._proposer.tell(trial.schedule, trial.cost_us, counts=False)

    def _evaluate(self, proposal: Proposal, work: Build | Trial) -> None:
        schedule = proposal.schedule
        if isinstance(work, Build) and work.too_slow and schedule == self._space.default:
            raise TooSlow(work.detail)  # a client needs the default wherever the tuned schedule does not apply
        if twin := self._hashes.get(work.source_hash):
            self._proposer.tell(schedule, twin.cost_us, counts=False)
            self._stopper.note_repeat()
            return
        known = work if isinstance(work, Trial) else _if_ok(self._by_hash.get(work.source_hash))
        if known:
            verdict, uses = Verdict("ok", time_us=known.time_us), known.kernels
        else:
            assert isinstance(work, Build)
            verdict, uses = self._session.screen(work), self._uses(work)
        ok = verdict.outcome == "ok"
        trial = Trial(
            self._sizes,
            schedule,
            verdict.outcome,
            work.source_hash,
            GENERATOR,
            time_us=verdict.time_us if ok else None,
            estimate_us=self._estimate(schedule, uses) if ok and not self._measuring else None,
            error=None if ok else verdict.detail or verdict.outcome,
            origin=proposal.origin,
            kernel=proposal.kernel,
            stream=self._settings.stream,
            reused=known is not None,
            seconds=round(self._seconds(), 3),
            kernels=uses,
        )
        self._store.record(trial)
        self._note(trial)

    def _note(self, trial: Trial) -> None:
        self._trials.append(trial)
        self._stopper.note(trial)
        if trial.source_hash:
            self._hashes[trial.source_hash] = trial
        if self._is_legal(trial):
            self._proposer.tell(trial.schedule, trial.cost_us)

    def _measured(self, contenders: list[Schedule], stored: Winner | None) -> Winner | None:
        """Screening favours the lucky, so the best few are timed afresh beside the default and the stored best."""
        default = self._space.default
        fixed = [default] if all(t.outcome == "ok" for t in self._trials if t.schedule == default) else []
        fixed += [stored.schedule] if stored and self._is_legal(stored) else []
        for start in range(0, FINAL_ROUNDS * FINALISTS, FINALISTS):
            finalists = contenders[start : start + FINALISTS]
            passed = self._confirm(fixed + finalists)
            if start + FINALISTS >= len(contenders) or any(schedule in passed for schedule in finalists):
                break
            fixed = [schedule for schedule in fixed if schedule in passed]
        if not passed:
            return None
        winner = min(passed.values(), key=lambda result: result.cost_us)
        rival = passed.get(stored.schedule) if stored and stored.evidence == "measured" else None
        if stored and rival and rival.source_hash == stored.source_hash:
            noise = noise_us((winner.cost_us, winner.spread_us), (rival.cost_us, rival.spread_us))
            winner = winner if winner.cost_us < rival.cost_us - noise else rival
        return replace(winner, default_us=passed[default].time_us if default in passed else None)

    def _estimated(self, contenders: list[Schedule], stored: Winner | None) -> Winner | None:
        """The best estimate that passes the gate. Emulation is slow, so only the leading candidate gets it."""
        default = self._space.default
        costs = {trial.schedule: trial.cost_us for trial in self._trials}
        queue = contenders[:FINAL_ROUNDS]
        queue += [default] if default in contenders[FINAL_ROUNDS:] else []
        if default not in costs:  # a resumed job whose budget an earlier release had spent
            costs[default] = self._estimate(default, ())
            queue.append(default)
        if stored and stored.evidence == "estimated" and self._is_legal(stored):
            costs[stored.schedule] = self._estimate(stored.schedule, stored.kernels)
            queue = sorted(dict.fromkeys([stored.schedule, *queue]), key=costs.__getitem__)
        for schedule in queue:
            if self._check_timed_out and schedule != default:
                continue  # its check would take as long
            winner: Winner | None
            if stored and (stored.schedule, stored.generator, stored.evidence) == (schedule, GENERATOR, "estimated"):
                winner = replace(stored, estimate_us=costs[schedule])  # the same code has passed the gate before
            else:
                winner = self._confirm([schedule]).get(schedule)
            if winner:
                return replace(winner, default_us=costs[default] if default in contenders else None)
        return None

    def _confirm(self, schedules: list[Schedule]) -> dict[Schedule, Winner]:
        """The results of those that pass the whole gate. The trials of the others are corrected."""
        self._check_cancelled()
        futures = [self._session.build(schedule) for schedule in dict.fromkeys(schedules)]
        builds = [_await(future, self._check_cancelled) for future in futures]
        passed = {}
        for build, verdict in zip(builds, self._session.confirm(builds) if builds else [], strict=True):
            if verdict.outcome == "ok":
                passed[build.schedule] = self._result(build, verdict)
                continue
            self._check_timed_out |= verdict.outcome == "timeout"
            for position, trial in enumerate(self._trials):
                if trial.schedule == build.schedule and trial.outcome == "ok":
                    error = verdict.detail or verdict.outcome
                    trial = replace(trial, outcome=verdict.outcome, error=error, time_us=None, estimate_us=None)
                    self._trials[position] = trial
                    self._store.reject(trial)
        return passed

    def _result(self, build: Build, verdict: Verdict) -> Winner:
        environment, uses, least_bytes = self._evaluator.environment, self._uses(build), self._space.least_bytes
        return Winner(
            self._op.key,
            self._target.name,
            self._sizes,
            build.schedule,
            self._evaluator.evidence,
            GENERATOR,
            build.source_hash,
            time_us=verdict.time_us,
            estimate_us=None if self._measuring else self._estimate(build.schedule, uses),
            spread_us=verdict.spread_us,
            copy_us=self._copy_us if self._measuring else _rounded(copy_estimate_us(least_bytes, self._target)),
            least_bytes=least_bytes,
            device=environment.gpu,
            driver=environment.driver,
            compiler=environment.compiler,
            checked=verdict.checked,
            kernels=uses,
            structure=structure(self._op),
            extents=extents(self._op, self._sizes),
        )

    def _limit_us(self) -> float | None:
        if self._copy_us is None:
            return None
        symbols = self._op.symbols(self._sizes)
        written = self._op.written_bytes(symbols)
        return limit_us(self._copy_us, max(0, self._space.least_bytes - written), written)

    def _is_legal(self, record: Trial | Winner) -> bool:
        """What an earlier release stored may not be: its estimates had settings that now take a measurement."""
        if record.generator != GENERATOR:
            try:
                self._planning(lambda: check_schedule(self._op, record.schedule, self._target))
            except (ScheduleError, TooSlow):
                return False
        return self._measuring or not needs_measuring(record.schedule)

    def _uses(self, build: Build) -> tuple[KernelUse, ...]:
        return self._planning(lambda: kernel_uses(self._space.outline(build.schedule), build.resources, self._target))

    def _estimate(self, schedule: Schedule, uses: tuple[KernelUse, ...]) -> float:
        return _rounded(self._planning(lambda: estimate_us(self._space.outline(schedule), self._target, uses)))

    def _planning(self, work: Callable[[], Value]) -> Value:
        return limited("planning the op", work, self._check_cancelled)

    def _check_budget(self) -> None:
        self._check_cancelled()
        if self._seconds() >= (self._settings.seconds or math.inf):
            raise _OutOfTime

    def _seconds(self) -> float:
        return time.monotonic() - self._began


def _await(future: Future[Build], check: Check) -> Build:
    while not wait([future], POLL_SECONDS).done:
        check()
    return future.result()


def _rounded(estimate: float) -> float:
    """The model cannot tell finer differences, and a tie goes to the earlier, plainer schedule."""
    return float(f"{estimate:.3g}")


def _if_ok(trial: Trial | None) -> Trial | None:
    """Failures are never reused: a hang or a fault may have been the machine's doing."""
    return trial if trial and trial.outcome == "ok" else None
