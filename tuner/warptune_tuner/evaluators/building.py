"""Generating and compiling ahead, in a pool of child processes: code generation is Python, so threads would not do."""

from __future__ import annotations

import os
import queue
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from warptune_compiler.backend import tuned_program
from warptune_compiler.errors import ArgumentError, CompilerBug, ScheduleError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.op import Op, Sizes
from warptune_compiler.program import Call, Program
from warptune_compiler.schedule import Schedule
from warptune_compiler.targets import Target
from warptune_runtime.errors import CompileError
from warptune_runtime.nvrtc import compile_program

from ..evaluation import Build, Resources, Task
from .child import Child, ChildFailure

COMPILE_SECONDS = 60.0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


class Builder:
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
            program = self.generate(op, sizes, schedule, target)
            program.bind(Call.tuned(op, sizes))
        except (ScheduleError, ArgumentError, CompilerBug) as error:
            return Build(schedule, "compile_error", f"{type(error).__name__}: {error}")
        try:
            cubin = compile_program(program)
        except CompileError as error:
            return Build(schedule, "compile_error", str(error), program.source_hash)
        used = [cubin.resources[launch.name] for launch in program.launches]
        resources = tuple(Resources(each.registers, each.stack_bytes, each.spill_bytes) for each in used)
        return Build(schedule, "ok", "", program.source_hash, resources, program, cubin.image)


class BuildPool:
    def __init__(self, size: int, timeout: float = COMPILE_SECONDS, builder: Callable[[], Builder] = Builder) -> None:
        self.size, self._timeout = size, timeout
        self._children = [Child(builder) for _ in range(size)]
        self._idle: queue.LifoQueue[Child] = queue.LifoQueue()
        for child in self._children:
            self._idle.put(child)
        self._threads: ThreadPoolExecutor | None = None
        self._pending: set[Future[Build]] = set()

    def start(self) -> None:
        for child in self._children:
            child.start()

    def submit(self, task: Task, schedule: Schedule, target: Target) -> Future[Build]:
        if self._threads is None:
            self._threads = ThreadPoolExecutor(self.size, "warptune-build")
        future = self._threads.submit(self._build, task, schedule, target)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future

    def _build(self, task: Task, schedule: Schedule, target: Target) -> Build:
        child = self._idle.get()
        try:
            return child.call("build", dict(task.document), task.sizes, schedule, target, timeout=self._timeout)
        except ChildFailure as failure:
            outcome = "timeout" if failure.outcome == "timeout" else "compile_error"
            return Build(schedule, outcome, f"while compiling: {failure}")  # type: ignore[arg-type]
        finally:
            self._idle.put(child)

    def cancel_pending(self) -> None:
        for future in self._pending.copy():
            future.cancel()

    def close(self) -> None:
        threads, self._threads = self._threads, None
        self.cancel_pending()
        for child in self._children:
            child.interrupt()
        if threads is not None:
            threads.shutdown()
        for child in self._children:
            child.stop()
