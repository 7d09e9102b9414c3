"""One run: warm the peers, then tune, time and save each case in turn."""

from __future__ import annotations

import contextlib
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from warptune_compiler.backend import Space, check_schedule
from warptune_compiler.errors import JobError, ScheduleError
from warptune_compiler.schedule import Schedule
from warptune_tuner.cost import estimate_us
from warptune_tuner.evaluation import Build, Task
from warptune_tuner.evaluators.measuring import MeasuringEvaluator
from warptune_tuner.gate.device import Device
from warptune_tuner.records import Result, Settings, Trial
from warptune_tuner.store import MemoryStore
from warptune_tuner.tuning import tune

from ..cases import Case
from . import akg, chart, report
from .crew import Crew
from .results import Record, Results

CASE_OVERHEAD_SECONDS = 6  # the final round and the contest


@dataclass(frozen=True)
class Platform:
    """What a rehearsal replaces."""

    device: Callable[[], Device]
    load: Callable[[Case, str], Task]
    backend: str  # of torch.compile


@dataclass(frozen=True)
class Options:
    cases: Sequence[Case]
    folder: Path
    resume_from: Sequence[Path]
    commit: str
    peers: Sequence[str]
    settings: Settings
    seconds: float  # for the whole run
    warm_seconds: float
    processes: int
    again: bool = False


def _bench(device: Callable[[], Device]) -> object:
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

    @contextlib.contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._spent[name] += time.monotonic() - start  # type: ignore[assignment]

    def run(self) -> Results:
        options = self._options
        with self._evaluator as evaluator, tempfile.NamedTemporaryFile() as lock:
            with self._phase("starting"):
                header = {"device": evaluator.environment.gpu, "driver": evaluator.environment.driver}
                header |= {"compiler": evaluator.environment.compiler, "commit": options.commit}
                results = Results(options.folder, evaluator.target.name, header, options.resume_from)
                cases = [
                    case for case in options.cases if options.again or not results.is_done(case.name, options.peers)
                ]
                jobs = [(case, self._platform.load(case, "fast")) for case in cases]
            print(f"{len(cases)} cases to run on {header['device']}; {len(options.cases) - len(cases)} done before")
            contest = partial(_contest, self._platform.device, lock.name, self._platform.backend)
            size = min(options.processes if options.peers else 1, len(jobs))
            with contextlib.closing(Crew(contest, size, options.peers)) as crew:
                if options.peers and jobs:
                    with self._phase("warming the peers"):
                        crew.warm(
                            jobs, int(0.7 * evaluator.target.memory_bytes), time.monotonic() + options.warm_seconds
                        )
                self._run_cases(jobs, crew, results)
        if results.cases:
            with self._phase("reporting"):
                results.save()
                print(write_report(results.document(), results.path))
        print("time spent: " + ", ".join(f"{name} {seconds:.0f} s" for name, seconds in self._spent.items()))
        return results

    def _run_cases(self, jobs: Sequence[tuple[Case, Task]], crew: Crew, results: Results) -> None:
        for position, (case, task) in enumerate(jobs):
            left = self._options.seconds - (time.monotonic() - self._began)
            if left < (self._options.settings.seconds or 0) + CASE_OVERHEAD_SECONDS:
                print(f"out of time; still to run: {' '.join(case.name for case, _ in jobs[position:])}")
                return
            try:
                results.add(record := self._run_case(case, task, crew, results))
            except Exception:
                self.failed.append(case.name)
                print(f"{case.name} FAILED: {traceback.format_exc(limit=-3)}", flush=True)
                continue
            times = {"tuned": record["tuned_us"], "default": record["default_us"], "copy": record["copy_us"]}
            figures = ", ".join(f"{name} {us:.2f}" for name, us in (times | record["peers_us"]).items() if us)
            print(f"{case.name}: {figures} us; {record['trials']} trials in {record['tune_seconds']} s", flush=True)
            for name, why in record["failures"].items():
                print(f"  {name} failed: {why[:300]}")

    def _run_case(self, case: Case, task: Task, crew: Crew, results: Results) -> Record:
        """Every case starts from an empty store, so its tuning time is that of a cold job."""
        target = self._evaluator.target
        space, store = Space(task.op, task.sizes, target), MemoryStore(task.op.key, target.name)
        start = time.monotonic()
        with self._phase("tuning"):
            result = tune(task, self._evaluator, store, self._options.settings)
        tune_seconds = time.monotonic() - start
        results.add_trials(_calibration(case, result, store.trials))
        with self._phase("timing beside the peers"):
            builds = self._build(task, {"tuned": result.schedule, "default": space.default})
            builds |= self._build_precise(case, result.schedule)
            times, errors, failures = crew.contest(case, task, builds, space.least_bytes)
        if "tuned" in failures:
            raise JobError(f"the tuned schedule failed in the contest: {failures['tuned']}")
        medians = {name: round(median, 3) for name, (median, _) in times.items()}
        timed = [trial for trial in store.trials if trial.time_us]
        pick = min(timed, key=lambda trial: estimate_us(space.outline(trial.schedule), target, trial.kernels))
        record = {
            "case": case.name,
            "workload": case.workload,
            "sizes": {**task.document.get("sizes", {}), **task.op.named(task.sizes)},
            "bytes": space.least_bytes,
            "tuned_us": medians["tuned"],
            "default_us": medians.get("default"),
            "precise_us": medians.get("precise"),
            "estimate_us": round(estimate_us(space.outline(result.schedule), target, result.kernels), 3),
            "copy_us": medians["copy"],
            "peers_us": {peer: medians[peer] for peer in self._options.peers if peer in medians},
            "tune_seconds": round(tune_seconds, 1),
            "spread_us": round(times["tuned"][1], 3),
            "errors": {name: float(f"{error:.3g}") for name, error in errors.items()},
            "failures": failures,
            "trials": len(store.trials),
            "failed_trials": [f"{t.schedule}: {t.outcome}: {t.error}"[:400] for t in store.trials if t.error][:5],
            "model_pick_ratio": round(pick.cost_us / min(trial.cost_us for trial in timed), 3),
            "schedule": result.schedule.to_json(),
        }
        if case.workload == akg.WORKLOAD:
            record["akg_us"] = {name: medians[name] for name in akg.mappings(task, 0) if name in medians}
        return record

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


def _calibration(case: Case, result: Result, trials: Sequence[Trial]) -> Record:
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
