"""The legal schedules of an op at given sizes."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, assert_never

from ..core.errors import CompilerBug
from ..core.targets import MIB, Target
from ..executable import Call
from ..graph.nodes import Input
from ..graph.op import Op, Sizes
from ..guards import Frame, guard_for
from ..knobs import Knob, Knobs, Workload
from ..planning.choice import PlanChoice
from ..planning.plan import Plan, make_plan
from ..planning.stages import PointwiseStage, ReduceStage, Stage
from ..planning.values import Read
from .editing import all_values, changed, measured_only
from .facts import StageFacts
from .legality import objection
from .outline import Outline
from .schedule import KernelSchedule, Schedule
from .shapes import LONG_PROGRAM
from .strategies import STRATEGIES, preference, strategies_for
from .strategy import Strategy

_SAMPLED_KERNELS = 16  # of a very long plan; listing every kernel's options would take minutes


class Space:
    """Lists schedules without lowering any."""

    def __init__(self, op: Op, sizes: Sizes, target: Target) -> None:
        self.op, self.sizes, self.target = op, sizes, target
        self._facts: dict[PlanChoice, list[StageFacts]] = {}
        self._options: dict[tuple[StageFacts, Strategy[Any]], list[KernelSchedule]] = {}

    def facts(self, choice: PlanChoice) -> list[StageFacts]:
        if choice not in self._facts:
            plan = make_plan(self.op, choice)
            frame = Frame(self.op, guard_for(plan, self.sizes, Call.tuned(self.op, self.sizes)))
            self._facts[choice] = [StageFacts(stage, frame, self.sizes, self.target) for stage in plan.stages]
        return self._facts[choice]

    def start(self, choice: PlanChoice) -> Schedule | None:
        """The default under that plan, if each of its kernels has one."""
        kernels = [next(self._starts(facts), None) for facts in self.facts(choice)]
        return None if None in kernels else Schedule(choice, tuple(kernel for kernel in kernels if kernel))

    @cached_property
    def default(self) -> Schedule:
        schedule = self.start(PlanChoice()) or self.start(PlanChoice(columns=False))
        if schedule is None:
            raise CompilerBug("no strategy has a legal start")
        if any(map(_writes_in_a_split, self.facts(schedule.plan), schedule.kernels)):
            return self.start(replace(schedule.plan, fuse=False)) or schedule
        return schedule

    @cached_property
    def plans(self) -> list[Schedule]:
        """The default schedule of each distinct plan."""
        found = {_signature(make_plan(self.op, self.default.plan)): self.default}
        for choice in itertools.starmap(PlanChoice, itertools.product((True, False), repeat=3)):
            signature = _signature(make_plan(self.op, choice))
            if signature not in found and (schedule := self.start(choice)):
                found[signature] = schedule
        return list(found.values())

    def _legal(self, facts: StageFacts, strategy: Strategy[Any], knobs: Knobs) -> KernelSchedule | None:
        """With every knob stated, since one that is left out of a schedule need not be plain."""
        knobs = strategy.plain | knobs
        if any(knobs[knob.name] not in knob.values for knob in strategy.counts):
            return None
        illegal = objection(facts.stage, strategy.tiling(facts.stage, knobs), self.target)
        return None if illegal else KernelSchedule.of(strategy.name, knobs)

    def _starts(self, facts: StageFacts) -> Iterator[KernelSchedule]:
        return filter(None, (self._legal(facts, strategy, strategy.start(facts)) for strategy in preference(facts)))

    def unbounded(self, facts: StageFacts) -> KernelSchedule:
        """A kernel that takes rows of any length."""
        for strategy in strategies_for(facts.stage):
            if (knobs := strategy.start_for_any_length(facts)) and (kernel := self._legal(facts, strategy, knobs)):
                return kernel
        raise CompilerBug("no strategy takes rows of any length")

    def starts(self, schedule: Schedule, kernel: int) -> list[KernelSchedule]:
        """Each applicable strategy's own default, best first."""
        return list(self._starts(self.facts(schedule.plan)[kernel]))

    def _strategy_options(self, facts: StageFacts, strategy: Strategy[Any]) -> list[KernelSchedule]:
        if (facts, strategy) not in self._options:
            found = (self._legal(facts, strategy, knobs) for knobs in _settings(facts, strategy))
            self._options[facts, strategy] = list(dict.fromkeys(filter(None, found)))
        return self._options[facts, strategy]

    def options(self, schedule: Schedule, kernel: int) -> list[KernelSchedule]:
        """What may take the place of that kernel in the schedule. None has a measured-only setting."""
        facts = self.facts(schedule.plan)[kernel]
        return [option for strategy in preference(facts) for option in self._strategy_options(facts, strategy)]

    def outline(self, schedule: Schedule) -> list[Outline]:
        """One for each launch."""
        return [launch for kernel in range(len(schedule.kernels)) for launch in self.kernel_outline(schedule, kernel)]

    def kernel_outline(self, schedule: Schedule, kernel: int) -> list[Outline]:
        facts, chosen = self.facts(schedule.plan)[kernel], schedule.kernels[kernel]
        strategy = STRATEGIES[chosen.strategy]
        tiling = strategy.tiling(facts.stage, chosen.knobs)
        launches = strategy.outline(facts, tiling)
        early = [tiling.overlap, *[tiling.chain] * (len(launches) - 1)]
        return [replace(each, overlaps=True) if on else each for each, on in zip(launches, early, strict=True)]

    def _knobs_that_matter(self, schedule: Schedule) -> list[list[Knob]]:
        """For each kernel."""
        launches, found = len(self.outline(schedule)), []
        for facts, kernel in zip(self.facts(schedule.plan), schedule.kernels, strict=True):
            workload = Workload(self.target, facts.bytes, launches)
            found.append([knob for knob in STRATEGIES[kernel.strategy].knobs.values() if knob.matters(workload)])
        return found

    def switches(self, schedule: Schedule) -> Knobs:
        """For each knob with measured-only values, a value to try: the first of those, or plain if one is in use."""
        in_use = {name for kernel in schedule.kernels for name in measured_only(kernel)}
        knobs = [knob for knobs in self._knobs_that_matter(schedule) for knob in knobs if knob.measured_only]
        return {knob.name: knob.plain if knob.name in in_use else knob.measured_only[0] for knob in knobs}

    def switched(self, schedule: Schedule, switches: Knobs) -> Schedule:
        """With those settings on every kernel to which they matter. They never make a schedule illegal."""
        kernels = [
            changed(kernel, {knob.name: switches[knob.name] for knob in knobs if knob.name in switches})
            for kernel, knobs in zip(schedule.kernels, self._knobs_that_matter(schedule), strict=True)
        ]
        return replace(schedule, kernels=tuple(kernels))

    def neighbours(self, schedule: Schedule, kernel: int) -> list[KernelSchedule]:
        """The legal changes of one knob of that kernel: every knob's first move, then its second, and so on.

        They follow from the knobs alone, so no value depends on a strategy's options to be searched.
        """
        facts, own = self.facts(schedule.plan)[kernel], schedule.kernels[kernel]
        strategy, values = STRATEGIES[own.strategy], all_values(own)
        knobs = sorted(self._knobs_that_matter(schedule)[kernel], key=lambda knob: not knob.measured_only)
        moves = [[{knob.name: value} for value in knob.moves(values[knob.name])] for knob in knobs]
        found = {strategy.tiling(facts.stage, values): own}
        for move in filter(None, itertools.chain(*itertools.zip_longest(*moves))):
            if option := self._legal(facts, strategy, changed(own, move).knobs):
                found.setdefault(strategy.tiling(facts.stage, option.knobs), option)
        return list(found.values())[1:]

    @cached_property
    def least_bytes(self) -> int:
        """Each input read once, as far as it is read at all, and each output written once."""
        symbols, read = self.op.symbols(self.sizes), dict[int, int]()
        for facts in self.facts(self.default.plan):
            for item, size in facts.footprints.items():
                if isinstance(item, Read) and isinstance(item.source, Input):
                    read[item.source.position] = read.get(item.source.position, 0) + size
        whole = [math.prod(extent.evaluate(symbols) for extent in t.shape) * t.dtype.itemsize for t in self.op.tensors]
        return sum(min(size, whole[position]) for position, size in read.items()) + sum(whole[len(self.op.inputs) :])

    def sample(self, count: int, seed: int) -> list[Schedule]:
        """The default, then a schedule of each applicable strategy in turn, some with measured-only settings."""
        rng = random.Random(seed)
        queues: dict[Strategy[Any], list[tuple[Schedule, int, Knobs]]] = {}
        for base in self.plans if count > 1 else ():
            for position, facts in enumerate(self.facts(base.plan)[:_SAMPLED_KERNELS]):
                for strategy in preference(facts):
                    queues.setdefault(strategy, []).extend((base, position, k) for k in _settings(facts, strategy))
        found = {self.default: None}
        in_default = {kernel.strategy for kernel in self.default.kernels}
        strategies = sorted(queues, key=lambda strategy: strategy.name in in_default)
        while len(found) < count and any(queues.values()):
            for strategy in strategies:
                queue, before = queues[strategy], len(found)
                while queue and len(found) == before:
                    pick = rng.randrange(len(queue))
                    queue[pick], queue[-1] = queue[-1], queue[pick]
                    base, position, knobs = queue.pop()
                    if option := self._legal(self.facts(base.plan)[position], strategy, knobs):
                        found.setdefault(self._with_some_switches(base.with_kernel(position, option), rng))
        return list(found)[: max(count, 0)]

    def _with_some_switches(self, schedule: Schedule, rng: random.Random) -> Schedule:
        knobs = {knob.name: knob for kernel in self._knobs_that_matter(schedule) for knob in kernel}
        chosen = [name for name in sorted(knobs) if knobs[name].measured_only and rng.random() < 0.25]
        return self.switched(schedule, {name: rng.choice(knobs[name].measured_only) for name in chosen})


def _writes_in_a_split(facts: StageFacts, kernel: KernelSchedule) -> bool:
    """That takes a launch of its own anyway, and on a large tensor a pointwise one was 7% faster on an H200."""
    split = int(kernel.knobs.get("splits", 1)) > 1
    return split and facts.bytes >= 32 * MIB and len(facts.work(facts.online)) > 1


def _settings(facts: StageFacts, strategy: Strategy[Any]) -> list[Knobs]:
    options = strategy.options(facts)
    if facts.values > LONG_PROGRAM:  # compiling more copies would eat a job's budget
        options = (knobs for knobs in options if int(knobs.get("tiles", 1)) * int(knobs.get("rows", 1)) <= 2)
    return [strategy.start(facts), *options]


def _signature(plan: Plan) -> tuple[object, ...]:
    """Equal for two choices that cut the graph in the same way."""
    return tuple((stage.row, stage.col, len(stage.writes), *_counts(stage)) for stage in plan.stages)


def _counts(stage: Stage) -> tuple[int, ...]:
    match stage:
        case PointwiseStage():
            return ()
        case ReduceStage():
            return len(stage.reductions), len(stage.columns), len(stage.row_writes)
    assert_never(stage)
