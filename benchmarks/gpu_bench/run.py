"""One run: warm the peers, then tune, time and save each case in turn."""

from __future__ import annotations

import contextlib
import fcntl
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness.memory_store import MemoryStore
from warptune_compiler.backend import Space, check_schedule
from warptune_compiler.core.errors import JobError, ScheduleError
from warptune_compiler.scheduling.schedule import Schedule
from warptune_tuner.cost import estimate_us
from warptune_tuner.evaluation import Build, Task
from warptune_tuner.evaluators.measuring import MeasuringEvaluator
from warptune_tuner.gate.device import GateDevice
from warptune_tuner.records import Budget, Trial, Winner
from warptune_tuner.tuning import tune

from ..cases import Case
from ..trials import Record
from . import akg, chart, report, switches
from .crew import Crew
from .peers import peers_of
from .results import Results

WARM_SHARE = 0.4  # of the time left, at most, for compiling the peers
# Guesses at what a case takes besides its search.
CONTEST_SECONDS = 3
CASE_OVERHEAD_SECONDS = CONTEST_SECONDS + 3  # with the final round


@dataclass(frozen=True)
class Platform:
    """What a rehearsal replaces."""

    device: Callable[[], GateDevice]
    load: Callable[[Case, str], Task]
    backend: str  # of torch.compile


@dataclass(frozen=True)
class Options:
    cases: Sequence[Case]
    folder: Path
    resume_from: Sequence[Path]
    commit: str
    peers: Sequence[str]
    settings: Budget | None  # of the search; without them only the default schedules are timed
    seconds: float  # for the whole run
    warm_seconds: float | None
    processes: int
    again: bool = False
    lock: Path | None = None  # a file that someone else locks while they use the GPU


def _bench(device: Callable[[], GateDevice]) -> object:
    from warptune_tuner.evaluators.bench import Bench

    return Bench(device())


def _contest(*arguments: Any) -> object:
    from .contest import Contest

    return Contest(*arguments)


def write_report(document: Record, path: Path) -> str:
    """The Markdown and the chart, beside the results file."""
    text = report.markdown(document)
    path.with_suffix(".md").write_text(text)
    try:
        chart.draw(document, path.with_suffix(".svg"))
    except ImportError:
        print("no chart: pip install matplotlib, then run again with --report")
    return text


class Run:
    def __init__(self, options: Options, platform: Platform) -> None:
        self._options, self._platform, self._began = options, platform, time.monotonic()
        self._evaluator = MeasuringEvaluator(bench=partial(_bench, platform.device))
        self._spent: Counter[str] = Counter()
        self.failed: list[str] = []
        self.waiting: list[tuple[Case, Task]] = []

    @contextlib.contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._spent[name] += time.monotonic() - start  # type: ignore[assignment]

    def run(self) -> Results:
        options = self._options
        with self._evaluator as evaluator, tempfile.NamedTemporaryFile() as private:
            lock = str(options.lock or private.name)
            with self._phase("starting"):
                header = {"device": evaluator.environment.gpu, "driver": evaluator.environment.driver}
                header |= {"compiler": evaluator.environment.compiler, "commit": options.commit}
                results = Results(options.folder, evaluator.target.name, header, options.resume_from)
                cases = [case for case in options.cases if options.again or not self._is_done(case, results)]
                self.waiting = [(case, self._platform.load(case, "fast")) for case in cases]
            print(f"{len(cases)} cases to run on {header['device']}; {len(options.cases) - len(cases)} done before")
            contest = partial(_contest, self._platform.device, lock, self._platform.backend)
            size = min(options.processes if options.peers else 1, len(cases))
            with contextlib.closing(Crew(contest, size, options.peers)) as crew:
                while self.waiting and self._left >= self._case_seconds:
                    batch = self._warm_batch(crew)
                    with self._phase("waiting for the GPU"), open(lock, "a") as file:
                        fcntl.flock(file, fcntl.LOCK_EX)
                    self._run_cases(batch, crew, results)
        if self.waiting:
            print(f"out of time; still to run: {' '.join(case.name for case, _ in self.waiting)}")
        if results.cases:
            with self._phase("reporting"):
                results.save()
                print(write_report(results.document(), results.path))
        print("time spent: " + ", ".join(f"{name} {seconds:.0f} s" for name, seconds in self._spent.items()))
        return results

    def _is_done(self, case: Case, results: Results) -> bool:
        return results.is_done(case.name, peers_of(case, self._options.peers), self._options.settings is not None)

    @property
    def _left(self) -> float:
        return self._options.seconds - (time.monotonic() - self._began)

    @property
    def _case_seconds(self) -> float:
        settings = self._options.settings
        return (settings.seconds or 0) + CASE_OVERHEAD_SECONDS if settings else CONTEST_SECONDS

    def _warm_batch(self, crew: Crew) -> list[tuple[Case, Task]]:
        """The next cases, with their peers compiled: no more of them than there will be time for."""
        seconds = (self._options.warm_seconds or WARM_SHARE * self._left) if self._options.peers else 0
        batch = self.waiting[: max(1, int((self._left - seconds) / self._case_seconds))]
        if self._options.peers:
            with self._phase("warming the peers"):
                crew.warm(batch, int(0.7 * self._evaluator.target.memory_bytes), time.monotonic() + seconds)
        return batch

    def _run_cases(self, batch: Sequence[tuple[Case, Task]], crew: Crew, results: Results) -> None:
        for case, task in batch:
            if self._left < self._case_seconds:
                return
            self.waiting.pop(0)
            try:
                results.add(record := self._run_case(case, task, crew, results))
            except Exception:
                self.failed.append(case.name)
                print(f"{case.name} FAILED: {traceback.format_exc(limit=-3)}", flush=True)
                continue
            times = {"tuned": record["tuned_us"], "default": record["default_us"], "copy": record["copy_us"]}
            figures = ", ".join(f"{name} {us:.2f}" for name, us in (times | record["peers_us"]).items() if us)
            tuning = f"; {record['trials']} trials in {record['tune_seconds']} s" if record["tuned_us"] else ""
            print(f"{case.name}: {figures} us{tuning}", flush=True)
            for name, why in record["failures"].items():
                print(f"  {name} failed: {why[:300]}")

    def _run_case(self, case: Case, task: Task, crew: Crew, results: Results) -> Record:
        space = Space(task.op, task.sizes, self._evaluator.target)
        schedules, tuning = {"default": space.default}, {}
        if self._options.settings:
            with self._phase("tuning"):
                best, tuning = self._tune(case, task, space, self._options.settings, results)
            schedules = {"tuned": best, **schedules}
        leader, schedule = next(iter(schedules.items()))
        flipped = switches.flipped(space, schedule) if tuning else {}
        with self._phase("timing beside the peers"):
            builds = self._build(task, schedules | flipped) | self._build_precise(case, schedule)
            times, errors, failures = crew.contest(case, task, builds, space.least_bytes)
        if leader in failures:
            raise JobError(f"the {leader} schedule failed in the contest: {failures[leader]}")
        medians = {name: round(median, 3) for name, (median, _) in times.items()}
        flipped_us = {knob: medians[knob] for knob in flipped if knob in medians}
        record = {
            "case": case.name,
            "workload": case.workload,
            "sizes": {**task.document.get("sizes", {}), **task.op.named(task.sizes)},
            "bytes": space.least_bytes,
            **{f"{name}_us": medians.get(name) for name in ("tuned", "default", "precise", "copy")},
            "peers_us": {peer: medians[peer] for peer in self._options.peers if peer in medians},
            "switches_us": switches.on_and_off(schedule, medians[leader], flipped_us),
            "spread_us": round(times[leader][1], 3),
            "errors": {name: float(f"{error:.3g}") for name, error in errors.items()},
            "failures": failures,
            **tuning,
            "schedule": schedule.to_json(),
        }
        if case.workload == akg.WORKLOAD:
            record["akg_us"] = {name: medians[name] for name in akg.mappings(task, 0) if name in medians}
        return record

    def _tune(
        self, case: Case, task: Task, space: Space, settings: Budget, results: Results
    ) -> tuple[Schedule, Record]:
        """Every case starts from an empty store, so its tuning time is that of a cold job."""
        target = self._evaluator.target
        store, start = MemoryStore(task.op.key, target.name), time.monotonic()
        result = tune(task, self._evaluator, store, settings)
        seconds = time.monotonic() - start
        results.add_trials(_calibration(case, result, store.trials))
        timed = [trial for trial in store.trials if trial.time_us]
        pick = min(timed, key=lambda trial: estimate_us(space.outline(trial.schedule), target, trial.kernels))
        return result.schedule, {
            "estimate_us": round(estimate_us(space.outline(result.schedule), target, result.kernels), 3),
            "tune_seconds": round(seconds, 1),
            "trials": len(store.trials),
            "failed_trials": [f"{t.schedule}: {t.outcome}: {t.error}"[:400] for t in store.trials if t.error][:5],
            "model_pick_ratio": round(pick.cost_us / min(trial.cost_us for trial in timed), 3),
        }

    def _build(self, task: Task, schedules: dict[str, Schedule]) -> dict[str, Build]:
        with contextlib.closing(self._evaluator.open(task)) as session:
            futures = {name: session.build(schedule) for name, schedule in schedules.items()}
            return {name: future.result() for name, future in futures.items()}

    def _build_precise(self, case: Case, schedule: Schedule) -> dict[str, Build]:
        """The schedule that won under `fast`, not tuned again."""
        task, target = self._platform.load(case, "precise"), self._evaluator.target
        try:
            check_schedule(task.op, schedule, target)
        except ScheduleError:
            schedule = Space(task.op, task.sizes, target).default
        return self._build(task, {"precise": schedule})


def _calibration(case: Case, result: Winner, trials: Sequence[Trial]) -> Record:
    kept = [
        {
            "schedule": trial.schedule.to_json(),
            "resources": [[kernel.registers, kernel.local_bytes, 0] for kernel in trial.kernels],
            "time_us": round(trial.time_us, 3),
        }
        for trial in trials
        if trial.time_us
    ]
    fields = {"case": case.name, "workload": case.workload, "sizes": dict(case.sizes), "math": "fast"}
    return {**fields, "copy_us": result.copy_us, "trials": kept}
