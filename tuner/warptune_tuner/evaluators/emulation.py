"""The gate without a GPU: the child's side of the estimating evaluator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from warptune_compiler.backend import check_schedule, tuned_program
from warptune_compiler.errors import DeviceError, ScheduleError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph import Reduce, topological
from warptune_compiler.op import Sizes
from warptune_compiler.program import Call, Program
from warptune_compiler.targets import Target
from warptune_runtime.emulator import emulate, probe
from warptune_runtime.errors import CompileError, EmulationError

from ..evaluation import Build, Outcome, Task, Verdict
from ..gate.gate import Gate
from ..gate.host import as_array
from ..gate.numpy_machine import NumpyMachine
from .shrinking import Shrinker, work

SMALL, MEDIUM, LARGE, MOST = 2**15, 2**17, 2**20, 2**26  # elements


def reduced_tasks(task: Task) -> list[Task]:
    """One with whole reductions as far as can be afforded, and one with many results. A small task is itself."""
    if work(task) <= MEDIUM:
        return [task]
    shrinker = Shrinker(task)
    long = shrinker.shrink(MEDIUM, kept_first=True, reduced_budget=LARGE)
    if work(long) > MOST:
        raise DeviceError(
            f"this op is too big to check without a GPU: it shrinks no further than {work(long):,} elements, and the "
            f"limit is {MOST:,}. Write its dimensions as named sizes, or tune it on a GPU."
        )
    if not any(isinstance(node, Reduce) for node in topological(task.op.results)):
        return [long]
    even = shrinker.shrink(SMALL, kept_first=False)
    return [long] if even is long or work(even) > MOST else [long, even]


def run_gate(task: Task, program: Program) -> tuple[str | None, str]:
    """What is wrong, if anything, and the sizes in words. Findings of the emulator are raised."""
    gate, call = Gate(NumpyMachine(), task.op, task.sizes), Call.tuned(task.op, task.sizes)
    inputs, outputs = ([as_array(placed) for placed in group] for group in (gate.inputs, gate.outputs))

    def check() -> str | None:
        return gate.check(lambda: emulate(program, task.op, task.sizes, inputs, outputs, gate.scalars, call=call))

    first = gate.load_most_telling()
    others = gate.data_sets if work(task) <= 2 * MEDIUM else ["small integers"]
    for data_set in dict.fromkeys([first, *others]):
        gate.load(data_set)
        if fault := check():
            return fault, gate.describe()
    return None, gate.describe()


class Emulation:
    def __init__(self) -> None:
        self._tasks: tuple[str, Task, list[Task]] | None = None

    def confirm(self, document: Mapping[str, Any], sizes: Sizes, build: Build, target: Target) -> Verdict:
        key = repr((document, sizes))
        if self._tasks is None or self._tasks[0] != key:
            task = Task(document, parse_spec(document).op, sizes)
            self._tasks = key, task, reduced_tasks(task)
        try:
            return self._confirm(*self._tasks[1:], build, target)
        except CompileError as error:
            return Verdict("compile_error", str(error))
        except EmulationError as error:
            outcomes: dict[str, Outcome] = {"timeout": "timeout", "unwritten output": "wrong"}
            return Verdict(outcomes.get(error.kind, "fault"), str(error))

    def _confirm(self, real: Task, reduced: list[Task], build: Build, target: Target) -> Verdict:
        assert build.program is not None
        checked = []
        for task in reduced:
            try:
                check_schedule(task.op, build.schedule, target)
            except ScheduleError:
                continue
            program = build.program if task is real else tuned_program(task.op, task.sizes, build.schedule, target)
            fault, sizes = run_gate(task, program)
            if fault:
                return Verdict("wrong", f"at {sizes}, {fault}")
            checked.append(sizes)
        if not checked:
            return Verdict("compile_error", "the schedule is not legal at any size that can be emulated")
        if reduced[0] is not real:
            probe(build.program, real.op, Call.tuned(real.op, real.sizes))
            checked.append("the first and last blocks at full size, for memory errors only")
        return Verdict("ok", checked=tuple(checked))
