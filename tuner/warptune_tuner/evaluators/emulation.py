"""The gate without a GPU: the child's side of the estimating evaluator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from warptune_compiler.backend import Space, check_schedule, tuned_program
from warptune_compiler.core.errors import DeviceError, ScheduleError
from warptune_compiler.core.targets import Target
from warptune_compiler.executable import Call, Program
from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph.op import Op, Sizes
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.scheduling.schedule import Schedule
from warptune_runtime.emulator import emulate, probe
from warptune_runtime.errors import CompileError, EmulationError

from ..evaluation import Build, Outcome, Task, Verdict
from ..gate.gate import Gate, as_array
from ..gate.numpy_machine import NumpyMachine
from .shrinking import Shrinker, Shrunk

# Elements of an op's largest value. Measured: a check takes 3 to 11 CPU-seconds for each 2^20, on two data sets.
SMALL, MEDIUM, LARGE, MOST = 2**15, 2**17, 2**20, 2**23
OPERATIONS = 128  # a program with k times as many gets 1/k of those elements
PASSES = 3  # of the reference, one for each reduction and output. With k times as many, whole rows get 1/k of LARGE
MOST_PROBED = 2**27  # estimated instructions, in the blocks that run at full size


class SmallerOps:
    """The versions of one task that a schedule is checked on. A small task is checked as it is."""

    def __init__(self, task: Task) -> None:
        self.task, self._shrinker = task, Shrinker(task)
        self.weight = -(-self._shrinker.operations // OPERATIONS)
        self._found: dict[tuple[PlanChoice, int, int], Shrunk] = {}

    def _shrink(self, plan: PlanChoice, elements: int, rows: int = 0) -> Shrunk:
        if (key := (plan, elements, rows)) not in self._found:
            self._found[key] = self._shrinker.shrink(
                elements // self.weight, plan, whole_rows_up_to=rows // self.weight
            )
        return self._found[key]

    def for_schedule(self, schedule: Schedule, target: Target) -> list[Shrunk]:
        """One with whole reductions as far as can be afforded, and one with many results, over several blocks."""
        plan, whole, most = schedule.plan, self._shrinker.whole, MOST // self.weight
        if whole.elements <= MEDIUM // self.weight:
            return [whole]
        reductions = self._shrinker.reductions
        rows = max(LARGE // -(-(reductions + len(whole.op.results)) // PASSES), MEDIUM)
        versions = [self._shrink(plan, MEDIUM, rows)] if reductions else []
        wanted = _several_blocks(whole, schedule, target)
        for elements in (SMALL, MEDIUM, LARGE) if versions else (MEDIUM, LARGE):
            even = self._shrink(plan, elements)
            if _several_blocks(even, schedule, target) >= wanted:
                break
        versions += (
            [even] if all(each.op.inputs != even.op.inputs or each.sizes != even.sizes for each in versions) else []
        )
        if (least := min(each.elements for each in versions)) > most:
            size = f" for a program of {self._shrinker.operations:,} operations" if self.weight > 1 else ""
            raise DeviceError(
                f"this op is too big to check without a GPU: it shrinks no further than {least:,} elements, and the "
                f"limit{size} is {most:,}. Tune it at smaller sizes, or on a GPU."
            )
        return [each for each in versions if each.elements <= most]


def _several_blocks(version: Shrunk, schedule: Schedule, target: Target) -> bool:
    """Whether some launch has more than one block, or more than one cluster."""
    try:
        check_schedule(version.op, schedule, target)
    except ScheduleError:
        return False
    launches = Space(version.op, version.sizes, target).outline(schedule)
    return any(launch.blocks > launch.cluster for launch in launches)


def run_gate(op: Op, sizes: Sizes, program: Program, every_data_set: bool = True) -> tuple[str | None, str]:
    """What is wrong, if anything, and the sizes in words. Findings of the emulator are raised."""
    gate, call = Gate(NumpyMachine(), op, sizes), Call.tuned(op, sizes)
    inputs, outputs = ([as_array(placed) for placed in group] for group in (gate.inputs, gate.outputs))

    def check() -> str | None:
        repeats = gate.reference.may_repeat
        return gate.check(
            lambda: emulate(program, op, sizes, inputs, outputs, gate.scalars, call=call, repeats=repeats)
        )

    first = gate.load_most_informative()
    for data_set in dict.fromkeys([first, *(gate.data_sets if every_data_set else ["small integers"])]):
        gate.load(data_set)
        if fault := check():
            return fault, gate.describe()
    return None, gate.describe()


def _probe(task: Task, build: Build, target: Target) -> str:
    """Run the first and last blocks of the real kernel, if that is affordable, and say what was done."""
    assert build.program is not None
    launches = Space(task.op, task.sizes, target).outline(build.schedule)
    if sum(2 * launch.cluster * launch.threads * launch.instructions for launch in launches) > MOST_PROBED:
        return "no block at full size, since one would take too long to emulate"
    probe(build.program, task.op, Call.tuned(task.op, task.sizes))
    return "the first and last blocks at full size, for memory errors only"


class Emulation:
    def __init__(self) -> None:
        self._last: tuple[str, SmallerOps] | None = None

    def _smaller_ops(self, document: Mapping[str, Any], sizes: Sizes) -> SmallerOps:
        key = repr((document, sizes))
        if self._last is None or self._last[0] != key:
            parsed = parse_spec(document)
            self._last = key, SmallerOps(Task(parsed.document, parsed.op, sizes))
        return self._last[1]

    def prepare(self, document: Mapping[str, Any], sizes: Sizes, target: Target) -> None:
        """Raise `DeviceError` if the op cannot be checked, so that no trial is spent on it."""
        smaller = self._smaller_ops(document, sizes)
        smaller.for_schedule(Space(smaller.task.op, sizes, target).default, target)

    def confirm(self, document: Mapping[str, Any], sizes: Sizes, build: Build, target: Target) -> Verdict:
        try:
            return self._confirm(self._smaller_ops(document, sizes), build, target)
        except CompileError as error:
            return Verdict("compile_error", str(error))
        except EmulationError as error:
            outcomes: dict[str, Outcome] = {"timeout": "timeout", "unwritten output": "wrong"}
            return Verdict(outcomes.get(error.kind, "fault"), str(error))

    def _confirm(self, smaller: SmallerOps, build: Build, target: Target) -> Verdict:
        assert build.program is not None
        real, schedule, checked = smaller.task, build.schedule, []
        try:
            versions = smaller.for_schedule(schedule, target)
        except DeviceError as error:  # under this schedule's plan only, or `prepare` would have said so
            return Verdict("compile_error", str(error))
        for version in versions:
            op, sizes = version.op, version.sizes
            try:
                check_schedule(op, schedule, target)
            except ScheduleError:
                continue
            program = build.program if op is real.op else tuned_program(op, sizes, schedule, target)
            affordable = version.elements * smaller.weight <= (2 * MEDIUM if version is versions[-1] else MEDIUM)
            fault, shapes = run_gate(op, sizes, program, affordable)
            if fault:
                return Verdict("wrong", f"at {shapes}, {fault}")
            checked.append(shapes)
        if not checked:
            return Verdict("compile_error", "the schedule is not legal at any size that can be emulated")
        if all(version.op is not real.op for version in versions):
            checked.append(_probe(real, build, target))
        return Verdict("ok", checked=tuple(checked))
