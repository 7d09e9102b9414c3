"""Fills the cache of compiled code with no GPU, so that a card does not wait for NVRTC.

A search's later candidates depend on its timings, and PyTorch compiles only on a GPU, so neither can be built ahead.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.targets import Target
from warptune_compiler.executable import Program
from warptune_runtime.nvrtc import compile_program
from warptune_tuner.gate.cuda_machine import CudaMachine
from warptune_tuner.gate.gate import Gate

from ..cases import Case


class _AbsentDevice:
    """Enough of a device for the gate to write its passes, which it then never runs."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.programs: list[Program] = []

    def allocate(self, nbytes: int) -> range:
        return range(nbytes)

    def compile(self, program: Program) -> None:
        self.programs.append(program)


def programs_of(case: Case, target: Target) -> list[Program]:
    """The gate's passes, the defaults under both kinds of math, and the schedules that a search starts from."""
    task, precise = case.load("fast"), case.load("precise")
    device: Any = _AbsentDevice(target)
    with ThreadPoolExecutor(1) as collector:
        Gate(CudaMachine(device, collector), task.op, task.sizes)
    space = Space(task.op, task.sizes, target)
    default = space.default
    starts = [default.with_kernel(n, start) for n in range(len(default.kernels)) for start in space.starts(default, n)]
    ours = [tuned_program(task.op, task.sizes, schedule, target) for schedule in {default, *space.plans, *starts}]
    exact = tuned_program(precise.op, precise.sizes, Space(precise.op, precise.sizes, target).default, target)
    return [*device.programs, *ours, exact]


def compile_ahead(cases: Sequence[Case], target: Target, threads: int) -> int:
    """Returns the number of programs."""
    started: dict[str, Future[object]] = {}
    with ThreadPoolExecutor(threads) as compilers:
        for program in (program for case in cases for program in programs_of(case, target)):
            if program.source not in started:
                started[program.source] = compilers.submit(compile_program, program)
    for future in started.values():
        future.result()
    return len(started)
