"""Generating and compiling ahead, in a pool of child processes: code generation is Python, so threads would not do."""

from __future__ import annotations

import math
import os
import queue
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from warptune_compiler.backend import tuned_program
from warptune_compiler.core.errors import ArgumentError, CompilerBug, ScheduleError
from warptune_compiler.core.targets import Target
from warptune_compiler.executable import Call, Program
from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph.op import Op, Sizes
from warptune_compiler.scheduling.schedule import Schedule
from warptune_runtime.errors import CompileError
from warptune_runtime.nvrtc import compile_program

from ..deadline import COMPILER_SECONDS, SPLIT_IT, TooSlow, limited
from ..evaluation import Build, Task
from .child import Child, ChildFailure, retrying

COMPILE_SECONDS = 60.0
FULL_LIMIT_SIZES = 4  # a job with more size combinations gets less time for each; not measured
GRACE_SECONDS = 1.0  # for a dropped build to end by itself, which spares starting a new child; not measured


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


class CandidateBuilder:
    """The child's side. Graphs can be too deep to pickle, so it parses the document itself."""

    def __init__(self) -> None:
        self._parsed: tuple[str, Op] | None = None

    def generate(self, op: Op, sizes: Sizes, schedule: Schedule, target: Target) -> Program:
        return tuned_program(op, sizes, schedule, target)

    def build(self, document: Mapping[str, Any], sizes: Sizes, schedule: Schedule, target: Target) -> Build:
        if self._parsed is None or self._parsed[0] != repr(document):
            self._parsed = repr(document), parse_spec(document).op
        op = self._parsed[1]
        try:
            program = limited("generating the code", lambda: self.generate(op, sizes, schedule, target))
            program.bind(Call.tuned(op, sizes))
        except TooSlow as error:
            return Build(schedule, "timeout", str(error), too_slow=True)
        except (ScheduleError, ArgumentError, CompilerBug) as error:
            return Build(schedule, "compile_error", f"{type(error).__name__}: {error}")
        try:
            cubin = compile_program(program)
        except CompileError as error:
            return Build(schedule, "compile_error", str(error), program.source_hash)
        resources = tuple(cubin.resources[launch.name] for launch in program.launches)
        return Build(schedule, "ok", "", program.source_hash, resources, program, cubin.image)


class _Batch:
    """The builds that were submitted since the last drop."""

    def __init__(self) -> None:
        self.futures: set[Future[Build]] = set()
        self._deadline = math.inf

    def drop(self, grace_seconds: float) -> None:
        self._deadline = time.monotonic() + grace_seconds
        for future in self.futures.copy():
            future.cancel()

    def check(self) -> None:
        if time.monotonic() >= self._deadline:
            raise CancelledError


class BuildPool:
    def __init__(
        self, size: int, timeout: float = COMPILE_SECONDS, builder: Callable[[], CandidateBuilder] = CandidateBuilder
    ) -> None:
        self.size, self._timeout = size, timeout
        self._children = [Child(builder) for _ in range(size)]
        self._idle: queue.LifoQueue[Child] = queue.LifoQueue()
        for child in self._children:
            self._idle.put(child)
        self._threads: ThreadPoolExecutor | None = None
        self._batch = _Batch()

    def start(self) -> None:
        for child in self._children:
            child.start()

    def submit(self, task: Task, schedule: Schedule, target: Target) -> Future[Build]:
        if self._threads is None:
            self._threads = ThreadPoolExecutor(self.size, "warptune-build")
        batch = self._batch
        future = self._threads.submit(self._build, task, schedule, target, batch)
        batch.futures.add(future)
        future.add_done_callback(batch.futures.discard)
        return future

    def _build(self, task: Task, schedule: Schedule, target: Target, batch: _Batch) -> Build:
        child, arguments = self._idle.get(), (dict(task.document), task.sizes, schedule, target)
        count = len(task.op.combinations)
        seconds = min(self._timeout, max(COMPILER_SECONDS, self._timeout * FULL_LIMIT_SIZES / count))

        def attempt() -> Build:
            return retrying(lambda: child.call("build", *arguments, timeout=seconds, check=batch.check))

        try:
            try:
                return attempt()
            except ChildFailure as failure:
                if failure.outcome == "timeout":
                    raise
            return attempt()  # NVRTC can crash when memory runs out, so a crash counts only if a new child repeats it
        except ChildFailure as failure:
            if failure.outcome != "timeout":
                return Build(schedule, "compile_error", f"while compiling: {failure}")
            shared = f" for a job of {count} size combinations" if seconds < self._timeout else ""
            detail = f"compiling the CUDA took more than the limit of {seconds:.3g} s{shared}; {SPLIT_IT}"
            return Build(schedule, "timeout", detail, too_slow=True)
        finally:
            self._idle.put(child)

    def drop(self, grace_seconds: float = GRACE_SECONDS) -> None:
        """Cancel the builds that wait, and stop those that are still running after the grace period."""
        batch, self._batch = self._batch, _Batch()
        batch.drop(grace_seconds)

    def close(self) -> None:
        threads, self._threads = self._threads, None
        self.drop(grace_seconds=0)
        if threads is not None:
            threads.shutdown()
        for child in self._children:
            child.stop()
