"""The evaluator for a GPU. One child owns the device, and is replaced when a kernel hangs or ruins its context."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

from warptune_compiler.core.errors import DeviceError, WarptuneError
from warptune_compiler.core.targets import Target
from warptune_compiler.scheduling.schedule import Schedule

from ..deadline import Check, carry_on
from ..evaluation import Build, Environment, Evidence, Task, Verdict
from ..gate.data import data_sets_for
from .building import COMPILE_SECONDS, BuildPool, CandidateBuilder, usable_cores
from .capacity import check_fits
from .child import Child, ChildFailure, retrying

KERNEL_SECONDS = 10.0
REFERENCE_SECONDS = 600.0


def _cuda_bench(ordinal: int) -> object:
    from .bench import Bench
    from .cuda_device import CudaDevice

    return Bench(CudaDevice(ordinal))


class MeasuringEvaluator:
    """`bench` makes the child's `Bench`; tests give it another device."""

    evidence: Evidence = "measured"

    def __init__(
        self,
        device: int = 0,
        *,
        parallelism: int | None = None,
        compile_seconds: float = COMPILE_SECONDS,
        kernel_seconds: float = KERNEL_SECONDS,
        builder: Callable[[], CandidateBuilder] = CandidateBuilder,
        bench: Callable[[], object] | None = None,
    ) -> None:
        # Two cores stay free: the search and the timer's host side need them.
        self.parallelism = parallelism or max(2, min(usable_cores() - 2, 14))
        self._pool = BuildPool(self.parallelism, compile_seconds, builder)
        self._bench, self._kernel_seconds = Child(bench or partial(_cuda_bench, device)), kernel_seconds

    @cached_property
    def _identity(self) -> tuple[Target, Environment]:
        try:
            return retrying(lambda: self._bench.call("identity", timeout=REFERENCE_SECONDS))
        except ChildFailure as failure:
            raise DeviceError(f"the GPU is unusable: {failure}") from None

    @property
    def target(self) -> Target:
        return self._identity[0]

    @property
    def environment(self) -> Environment:
        return self._identity[1]

    def check_fits(self, task: Task) -> None:
        check_fits(task, self.target, with_reference=True)

    def open(self, task: Task, check: Check = carry_on) -> MeasuringSession:
        self._pool.start()
        self.check_fits(task)
        return MeasuringSession(task, self.target, self._pool, self._bench, self._kernel_seconds, check)

    def close(self) -> None:
        self._pool.close()
        self._bench.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class MeasuringSession:
    def __init__(self, task: Task, target: Target, pool: BuildPool, bench: Child, timeout: float, check: Check) -> None:
        self._task, self._target, self._pool = task, target, pool
        self._bench, self._timeout, self._check = bench, timeout, check

    def prepare(self) -> None:
        """A GPU checks any op that fits in its memory."""

    def build(self, schedule: Schedule) -> Future[Build]:
        return self._pool.submit(self._task, schedule, self._target)

    def drop_builds(self) -> None:
        self._pool.drop()

    def _trusted(self, method: str, *args: object) -> Any:
        """A call that runs no candidate, so a failure is the device's."""
        try:
            return self._bench.call(method, *args, timeout=REFERENCE_SECONDS, check=self._check)
        except ChildFailure as failure:
            raise DeviceError(f"the GPU failed outside any candidate: {failure}") from None

    def _run(self, method: str, argument: object, data_set: str | None, timeout: float) -> Any:
        """Run candidates on a data set. None is the one for screening and timing."""

        def attempt() -> Any:
            self._trusted("load", dict(self._task.document), self._task.sizes, data_set)  # quick if it is there already
            return self._bench.call(method, argument, timeout=timeout, check=self._check)

        return retrying(attempt)

    def _attempt(self, method: str, build: Build, data_set: str | None = None) -> Verdict:
        try:
            return self._run(method, build, data_set, self._timeout)
        except ChildFailure as failure:
            return Verdict(failure.outcome, f"while running: {failure}")

    def screen(self, build: Build) -> Verdict:
        return self._attempt("screen", build) if build.outcome == "ok" else Verdict(build.outcome, build.detail)

    def confirm(self, builds: Sequence[Build]) -> list[Verdict]:
        verdicts = [Verdict(build.outcome, build.detail) for build in builds]

        def standing() -> list[int]:
            return [position for position, verdict in enumerate(verdicts) if verdict.outcome == "ok"]

        # The first data set is usually the one for timing, so it goes last and need not be loaded again.
        for data_set in reversed(data_sets_for(self._task.op)):
            for position in standing():
                verdicts[position] = self._attempt("check", builds[position], data_set)
        finalists = standing()
        for position, timed in zip(finalists, self._race([builds[n] for n in finalists]), strict=True):
            verdicts[position] = replace(timed, checked=verdicts[position].checked)
        return verdicts

    def _race(self, builds: list[Build]) -> list[Verdict]:
        if not builds:
            return []
        try:
            return self._run("race", builds, None, self._timeout * 6 * len(builds))
        except ChildFailure as failure:
            if len(builds) == 1:
                return [Verdict(failure.outcome, f"while timing: {failure}")]
        # One of them fails only now and then. Alone, each shows whether it is the one.
        alone = [self._race([build])[0] for build in builds]
        sound = [build for build, verdict in zip(builds, alone, strict=True) if verdict.outcome == "ok"]
        if len(sound) == len(builds):
            return alone
        again = iter(self._race(sound))
        return [next(again) if verdict.outcome == "ok" else verdict for verdict in alone]

    def copy_us(self, least_bytes: int) -> float:
        return retrying(lambda: self._trusted("copy_us", least_bytes))

    def close(self) -> None:
        self.drop_builds()
        if self._bench.running:
            with contextlib.suppress(WarptuneError):
                self._trusted("unload")
