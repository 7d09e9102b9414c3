"""The legal schedules of an op at given sizes."""

from __future__ import annotations

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, assert_never

from ..core.errors import CompilerBug, SpecError
from ..core.targets import MIB, Target
from ..executable import Call
from ..graph.nodes import BaseNode, Input
from ..graph.op import Op, Sizes
from ..guards import Frame, guard_for
from ..knobs import Knob, Knobs, Workload
from ..lowering.whole_plan import side_by_side
from ..planning.choice import PlanChoice
from ..planning.plan import Plan, make_plan
from ..planning.stages import PointwiseStage, ReduceStage, Stage
from ..planning.values import Read, WrittenOutput, ordered
from ..tiling import Tiling
from .editing import all_values, changed, measured_only
from .facts import StageFacts
from .legality import objection, resolve
from .outline import Outline
from .schedule import KernelSchedule, Schedule
from .shapes import LONG_PROGRAM
from .sharing import joint_outline, seat
from .strategies import STRATEGIES, preference, strategies_for
from .strategies.interleaved import Interleaved, better_read_twice
from .strategy import Strategy

_SAMPLED_KERNELS = 16  # of a very long plan; listing every kernel's options would take minutes
_MOST_MERGED_KERNELS = 24  # of a plan that is made again under further rules, which takes as long each time
_MOST_MERGED = 3000  # its values
_LAUNCH_BYTES = 8 * MIB  # what an H100 moves in the 2.5 to 3 us that we allow for a launch; not measured


class Space:
    """Lists schedules without lowering any."""

    def __init__(self, op: Op, sizes: Sizes, target: Target) -> None:
        self.op, self.sizes, self.target = op, sizes, target
        self._facts: dict[PlanChoice, list[StageFacts]] = {}
        self._options: dict[tuple[StageFacts, Strategy[Any]], list[KernelSchedule]] = {}

    def facts(self, choice: PlanChoice) -> list[StageFacts]:
        choice = replace(choice, share=False) if choice.share else choice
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
        """Of the basic plan, unless further rules save bytes or launches."""
        candidates = list(self._candidates())
        return min(candidates, key=self._burden) if len(candidates) > 1 else candidates[0]

    @cached_property
    def _basic(self) -> Schedule:
        schedule = self._usual_start(PlanChoice())
        if schedule is None:
            raise CompilerBug("no strategy has a legal start")
        return schedule

    def _usual_start(self, choice: PlanChoice) -> Schedule | None:
        schedule = self.start(choice) or self.start(replace(choice, columns=False))
        if schedule and any(map(_writes_in_a_split, self.facts(schedule.plan), schedule.kernels)):
            return self.start(replace(schedule.plan, fuse=False)) or schedule
        if schedule and any(map(better_read_twice, self.facts(schedule.plan))):
            apart = self.start(replace(schedule.plan, fuse=False))
            if apart and any(kernel.strategy == Interleaved.name for kernel in apart.kernels):
                return apart
        return schedule

    def _candidates(self) -> Iterator[Schedule]:
        """The plans that may be the default, the simplest first."""
        schedules = [self._basic]
        for choice in (PlanChoice(merge=True, reuse=True), PlanChoice(reuse=True)) if self._may_improve else ():
            with suppress(SpecError):  # too large to plan in that way
                same = _signature(make_plan(self.op, choice)) == _signature(make_plan(self.op, PlanChoice()))
                if same and self._basic.plan == PlanChoice():
                    break
                schedules += filter(None, [self._usual_start(choice)])
                if self._burden(schedules[-1]) < self._burden(self._basic):
                    break
        for schedule in self._distinct(schedules):
            yield schedule
            shared = replace(schedule, plan=replace(schedule.plan, share=True))
            if len(schedule.kernels) > 1 and self._shares_cheaply(shared):
                yield shared

    @cached_property
    def _may_improve(self) -> bool:
        """Whether planning again may pay, and is quick."""
        facts = self.facts(self._basic.plan)
        if len(self.op.results) == 1 and all(isinstance(each.stage, PointwiseStage) for each in facts):
            return False  # there is no reduction to join, and no other output to read
        several = len(facts) > 1 or any(map(_reads_twice, facts))
        return several and len(facts) <= _MOST_MERGED_KERNELS and sum(each.values for each in facts) <= _MOST_MERGED

    def _shares_cheaply(self, schedule: Schedule) -> bool:
        """Whether some kernels share a launch, and none that is large gives up its own block size for it."""
        seats, facts = seat(make_plan(self.op, schedule.plan), schedule, self.target), self.facts(schedule.plan)
        guests = [position for group in seats.groups for position in group[1:]]
        own = {position: resolve(facts[position].stage, schedule.kernels[position], self.target) for position in guests}
        return bool(guests) and all(own[n] == seats.tilings[n] or facts[n].bytes <= 2 * _LAUNCH_BYTES for n in guests)

    def _burden(self, schedule: Schedule) -> int:
        launches = self.outline(schedule)
        return sum(each.read_bytes + each.reread_bytes + each.written_bytes + _LAUNCH_BYTES for each in launches)

    @cached_property
    def plans(self) -> list[Schedule]:
        """The default schedule of each distinct plan: the basic ones, and those a single choice from the best."""
        best = self.default.plan
        choices = list(itertools.starmap(PlanChoice, itertools.product((True, False), repeat=3)))
        if best.merge or best.reuse:
            choices = [replace(best, **{name: not value}) for name, value in asdict(best).items()]
        elif self._may_improve or best.share:
            choices = [replace(choice, share=best.share) for choice in choices]
            choices.append(replace(best, merge=self._may_improve, reuse=self._may_improve, share=True))
        schedules = [self.default, self._basic]
        for choice in choices:
            with suppress(SpecError):
                schedules += filter(None, [self.start(choice)])
        return self._distinct(schedules)

    def _distinct(self, schedules: list[Schedule]) -> list[Schedule]:
        found: dict[object, Schedule] = {}
        for schedule in schedules:
            plan = make_plan(self.op, schedule.plan)
            groups = len(seat(plan, schedule, self.target).groups) if schedule.plan.share else len(plan.stages)
            found.setdefault((_signature(plan), groups), schedule)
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
        if not schedule.plan.share:
            return [launch for n in range(len(schedule.kernels)) for launch in self.kernel_outline(schedule, n)]
        seats, facts = seat(make_plan(self.op, schedule.plan), schedule, self.target), self.facts(schedule.plan)
        groups = [[_outline(facts[n], seats.tilings[n]) for n in group] for group in seats.groups]
        return [joint_outline(parts) for group in groups for parts in side_by_side(group, lambda each: each.threads)]

    def kernel_outline(self, schedule: Schedule, kernel: int) -> list[Outline]:
        facts, chosen = self.facts(schedule.plan)[kernel], schedule.kernels[kernel]
        return _outline(facts, STRATEGIES[chosen.strategy].tiling(facts.stage, chosen.knobs))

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
        return sum(min(size, whole[position]) for position, size in read.items()) + self.op.written_bytes(symbols)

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


def _outline(facts: StageFacts, tiling: Tiling) -> list[Outline]:
    launches = STRATEGIES[tiling.strategy].outline(facts, tiling)
    early = [tiling.overlap, *[tiling.chain] * (len(launches) - 1)]
    return [replace(each, overlaps=True) if on else each for each, on in zip(launches, early, strict=True)]


def _reads_twice(facts: StageFacts) -> bool:
    """Whether a stage that writes at every point reads more of some tensor than there is."""
    totals: Counter[BaseNode] = Counter()
    for item, size in facts.footprints.items():
        if isinstance(item, Read) and facts.stage.writes:
            totals[item.source] += size
    return any(size > facts.size(node.numel) * node.dtype.itemsize for node, size in totals.items())


def _writes_in_a_split(facts: StageFacts, kernel: KernelSchedule) -> bool:
    """That takes a launch of its own anyway, and on a large tensor a pointwise one was 7% faster on an H200."""
    split = int(kernel.knobs.get("splits", 1)) > 1 and type(facts.stage) is ReduceStage
    return split and facts.bytes >= 32 * MIB and len(facts.work(facts.online)) > 1


def _settings(facts: StageFacts, strategy: Strategy[Any]) -> list[Knobs]:
    options = strategy.options(facts)
    if facts.values > LONG_PROGRAM:  # compiling more copies would eat a job's budget
        options = (knobs for knobs in options if int(knobs.get("tiles", 1)) * int(knobs.get("rows", 1)) <= 2)
    return [strategy.start(facts), *options]


def _signature(plan: Plan) -> tuple[object, ...]:
    """Equal for two choices that cut the graph in the same way."""
    return tuple((stage.row, stage.col, len(stage.writes), *_counts(stage), *_savings(stage)) for stage in plan.stages)


def _savings(stage: Stage) -> tuple[object, ...]:
    """What `reuse` and `merge` can change in a stage of the same counts."""
    reads = [value.source for value in ordered(stage.roots) if isinstance(value, Read)]
    outputs = frozenset(source.output for source in reads if isinstance(source, WrittenOutput))
    return outputs, len(reads) if len(stage.writes) > 1 and isinstance(stage, PointwiseStage) else 0


def _counts(stage: Stage) -> tuple[int, ...]:
    match stage:
        case PointwiseStage():
            return ()
        case ReduceStage():
            return len(stage.reductions), len(stage.columns), len(stage.row_writes)
    assert_never(stage)
