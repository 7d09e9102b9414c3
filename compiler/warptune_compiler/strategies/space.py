"""The legal schedules of an op at given sizes."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ..errors import CompilerBug
from ..graph import Input
from ..guards import Frame, guard_for
from ..op import Op, Sizes
from ..outline import Outline
from ..planning.plan import Plan, make_plan
from ..planning.values import Read
from ..program import Call
from ..schedule import KernelSchedule, PlanChoice, Schedule
from ..targets import MIB, Target
from . import outlines
from .defaults import STARTS, Knobs, plain, preference
from .facts import Facts
from .legality import STRATEGIES, VALUES, objection, tiling_of
from .options import OPTIONS

_SAMPLED_KERNELS = 16  # of a very long plan; listing every kernel's options would take minutes


class Space:
    """Lists schedules without lowering any."""

    def __init__(self, op: Op, sizes: Sizes, target: Target) -> None:
        self.op, self.sizes, self.target = op, sizes, target
        self._facts: dict[PlanChoice, list[Facts]] = {}
        self._options: dict[tuple[Facts, str], list[KernelSchedule]] = {}

    def facts(self, choice: PlanChoice) -> list[Facts]:
        if choice not in self._facts:
            plan = make_plan(self.op, choice)
            frame = Frame(self.op, guard_for(plan, self.sizes, Call.tuned(self.op, self.sizes)))
            self._facts[choice] = [Facts(stage, frame, self.sizes, self.target) for stage in plan.stages]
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

    def _legal(self, facts: Facts, name: str, knobs: Knobs) -> KernelSchedule | None:
        strategy = STRATEGIES[name]
        knobs = plain(facts) | knobs
        knobs = {knob: knobs[knob] for knob in strategy.names}
        if any(knobs[knob] not in VALUES[knob] for knob in ("tiles", "splits", "blocks") if knob in knobs):
            return None
        illegal = objection(facts.stage, tiling_of(facts.stage, strategy, knobs), self.target)
        return None if illegal else KernelSchedule.of(name, knobs)

    def _starts(self, facts: Facts) -> Iterator[KernelSchedule]:
        return (start for name in preference(facts) if (start := self._legal(facts, name, STARTS[name](facts))))

    def unbounded(self, facts: Facts) -> KernelSchedule:
        """A kernel that takes rows of any length."""
        name = "column_tile" if facts.across else "streaming_row"
        knobs = {**STARTS[name](facts), "hold": "none"}
        kernel = self._legal(
            facts, name, knobs if facts.across else {**knobs, "lanes": max(int(knobs["lanes"]), 128), "down": 1}
        )
        assert kernel is not None
        return kernel

    def starts(self, schedule: Schedule, kernel: int) -> list[KernelSchedule]:
        """Each applicable strategy's own default, best first."""
        return list(self._starts(self.facts(schedule.plan)[kernel]))

    def _strategy_options(self, facts: Facts, name: str) -> list[KernelSchedule]:
        if (facts, name) not in self._options:
            found = (self._legal(facts, name, knobs) for knobs in _settings(facts, name))
            self._options[facts, name] = list(dict.fromkeys(option for option in found if option))
        return self._options[facts, name]

    def options(self, schedule: Schedule, kernel: int) -> list[KernelSchedule]:
        """What may take the place of that kernel in the schedule."""
        facts = self.facts(schedule.plan)[kernel]
        return [option for name in preference(facts) for option in self._strategy_options(facts, name)]

    def outline(self, schedule: Schedule) -> list[Outline]:
        launches = []
        for facts, kernel in zip(self.facts(schedule.plan), schedule.kernels, strict=True):
            launches += outlines.outline(facts, tiling_of(facts.stage, STRATEGIES[kernel.strategy], kernel.knobs))
        return launches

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
        """The default, then a schedule of each applicable strategy in turn."""
        rng = random.Random(seed)
        queues: dict[str, list[tuple[Schedule, int, Knobs]]] = {}
        for base in self.plans if count > 1 else ():
            for position, facts in enumerate(self.facts(base.plan)[:_SAMPLED_KERNELS]):
                for name in preference(facts):
                    queues.setdefault(name, []).extend((base, position, knobs) for knobs in _settings(facts, name))
        found = {self.default: None}
        names = sorted(queues, key=lambda name: any(kernel.strategy == name for kernel in self.default.kernels))
        while len(found) < count and any(queues.values()):
            for name in names:
                queue, before = queues[name], len(found)
                while queue and len(found) == before:
                    pick = rng.randrange(len(queue))
                    queue[pick], queue[-1] = queue[-1], queue[pick]
                    base, position, knobs = queue.pop()
                    if option := self._legal(self.facts(base.plan)[position], name, knobs):
                        found.setdefault(base.with_kernel(position, option))
        return list(found)[: max(count, 0)]


def _writes_in_a_split(facts: Facts, kernel: KernelSchedule) -> bool:
    """That takes a launch of its own anyway, and on a large tensor a pointwise one is some 7% faster."""
    split = int(kernel.knobs.get("splits", 1)) > 1
    return split and facts.bytes >= 32 * MIB and len(facts.work(facts.online)) > 1


def _settings(facts: Facts, name: str) -> list[Knobs]:
    return [STARTS[name](facts), *OPTIONS[name](facts)]


def _signature(plan: Plan) -> tuple[object, ...]:
    return tuple(
        (stage.row, stage.col, len(stage.reductions), len(stage.columns), len(stage.writes), len(stage.row_writes))
        for stage in plan.stages
    )
