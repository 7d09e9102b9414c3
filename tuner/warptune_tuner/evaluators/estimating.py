"""The evaluator for a machine with no GPU: it compiles for the target, and checks by emulation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Self

from warptune_compiler.core.errors import DeviceError
from warptune_compiler.core.targets import Target
from warptune_compiler.scheduling.schedule import Schedule
from warptune_runtime.nvrtc import compiler_version

from ..deadline import COMPILER_SECONDS, Check, carry_on, too_slow
from ..evaluation import Build, Environment, Evidence, Task, Verdict
from .building import COMPILE_SECONDS, BuildPool, CandidateBuilder, usable_cores
from .capacity import check_fits
from .child import Child, ChildFailure, retrying

CHECK_SECONDS = 120.0


def _emulation() -> object:
    from .emulation import Emulation

    return Emulation()


class EstimatingEvaluator:
    """`target` may be changed between sessions."""

    evidence: Evidence = "estimated"

    def __init__(
        self,
        target: Target,
        *,
        parallelism: int | None = None,
        compile_seconds: float = COMPILE_SECONDS,
        check_seconds: float = CHECK_SECONDS,
        builder: Callable[[], CandidateBuilder] = CandidateBuilder,
    ) -> None:
        self.target = target
        self.parallelism = parallelism or min(usable_cores(), 8)
        self._pool = BuildPool(self.parallelism, compile_seconds, builder)
        self._checker, self._check_seconds = Child(_emulation), check_seconds

    @property
    def environment(self) -> Environment:
        return Environment(None, None, compiler_version())

    def check_fits(self, task: Task) -> None:
        check_fits(task, self.target, with_reference=False)

    def open(self, task: Task, check: Check = carry_on) -> EstimatingSession:
        self.check_fits(task)
        return EstimatingSession(task, self.target, self._pool, self._checker, self._check_seconds, check)

    def close(self) -> None:
        self._pool.close()
        self._checker.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class EstimatingSession:
    def __init__(
        self, task: Task, target: Target, pool: BuildPool, checker: Child, timeout: float, check: Check
    ) -> None:
        self._task, self._target, self._pool = task, target, pool
        self._checker, self._timeout, self._check = checker, timeout, check

    def prepare(self) -> None:
        try:
            self._ask("prepare", self._target, timeout=COMPILER_SECONDS)
        except ChildFailure as failure:
            if failure.outcome == "timeout":
                raise too_slow("shrinking the op for its check", COMPILER_SECONDS) from None
            raise DeviceError(f"this op cannot be checked without a GPU: {failure}") from None

    def build(self, schedule: Schedule) -> Future[Build]:
        return self._pool.submit(self._task, schedule, self._target)

    def drop_builds(self) -> None:
        self._pool.drop()

    def screen(self, build: Build) -> Verdict:
        return Verdict(build.outcome, build.detail)

    def confirm(self, builds: Sequence[Build]) -> list[Verdict]:
        return [self._emulate(build) if build.outcome == "ok" else self.screen(build) for build in builds]

    def _emulate(self, build: Build) -> Verdict:
        try:
            return self._ask("confirm", build, self._target, timeout=self._timeout)
        except ChildFailure as failure:
            return Verdict(failure.outcome, f"while emulating: {failure}")

    def _ask(self, method: str, *more: object, timeout: float) -> Any:
        arguments = (dict(self._task.document), self._task.sizes, *more)
        return retrying(lambda: self._checker.call(method, *arguments, timeout=timeout, check=self._check))

    def copy_us(self, least_bytes: int) -> None:
        return None

    def close(self) -> None:
        self.drop_builds()
