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
from ..scheduling.knobs import Knob, Knobs, Workload
from ..targets import MIB, Target
from . import outlines
from .defaults import STARTS, preference
from .facts import Facts
from .legality import ALL_KNOBS, STRATEGIES, measured_only, objection, stated, tiling_of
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
        knobs = {knob: knobs.get(knob, ALL_KNOBS[knob].plain) for knob in strategy.names}
        if not all(ALL_KNOBS[knob].allows(knobs[knob]) for knob in ("tiles", "splits", "blocks") if knob in knobs):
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
        """What may take the place of that kernel in the schedule. None has a measured-only setting."""
        facts = self.facts(schedule.plan)[kernel]
        return [option for name in preference(facts) for option in self._strategy_options(facts, name)]

    def outline(self, schedule: Schedule) -> list[Outline]:
        """One for each launch."""
        return [launch for kernel in range(len(schedule.kernels)) for launch in self.kernel_outline(schedule, kernel)]

    def kernel_outline(self, schedule: Schedule, kernel: int) -> list[Outline]:
        facts, chosen = self.facts(schedule.plan)[kernel], schedule.kernels[kernel]
        return outlines.outline(facts, tiling_of(facts.stage, STRATEGIES[chosen.strategy], chosen.knobs))

    def _knobs_that_matter(self, schedule: Schedule) -> list[list[Knob]]:
        """For each kernel."""
        launches, found = len(self.outline(schedule)), []
        for facts, kernel in zip(self.facts(schedule.plan), schedule.kernels, strict=True):
            workload = Workload(self.target, facts.bytes, launches)
            knobs = [ALL_KNOBS[name] for name in STRATEGIES[kernel.strategy].names]
            found.append([knob for knob in knobs if knob.matters(workload)])
        return found

    def switches(self, schedule: Schedule) -> Knobs:
        """For each knob with measured-only values, a value to try: the first of those, or plain if one is in use."""
        in_use = {name for kernel in schedule.kernels for name in measured_only(kernel)}
        knobs = [knob for knobs in self._knobs_that_matter(schedule) for knob in knobs if knob.measured_only]
        return {knob.name: knob.plain if knob.name in in_use else knob.measured_only[0] for knob in knobs}

    def switched(self, schedule: Schedule, switches: Knobs) -> Schedule:
        """With those settings on every kernel to which they matter. They never make a schedule illegal."""
        kernels = [
            _changed(kernel, {knob.name: switches[knob.name] for knob in knobs if knob.name in switches})
            for kernel, knobs in zip(schedule.kernels, self._knobs_that_matter(schedule), strict=True)
        ]
        return replace(schedule, kernels=tuple(kernels))

    def neighbours(self, schedule: Schedule, kernel: int) -> list[KernelSchedule]:
        """The legal changes of one knob of that kernel: every knob's first move, then its second, and so on.

        They follow from the knobs alone, so no value depends on a strategy's options to be searched.
        """
        facts, own = self.facts(schedule.plan)[kernel], schedule.kernels[kernel]
        strategy, values = STRATEGIES[own.strategy], stated(own)
        knobs = sorted(self._knobs_that_matter(schedule)[kernel], key=lambda knob: not knob.measured_only)
        moves = [[{knob.name: value} for value in knob.moves(values[knob.name])] for knob in knobs]
        found = {tiling_of(facts.stage, strategy, values): own}
        for move in filter(None, itertools.chain(*itertools.zip_longest(*moves))):
            if option := self._legal(facts, own.strategy, _changed(own, move).knobs):
                found.setdefault(tiling_of(facts.stage, strategy, option.knobs), option)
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
                        found.setdefault(self._with_some_switches(base.with_kernel(position, option), rng))
        return list(found)[: max(count, 0)]

    def _with_some_switches(self, schedule: Schedule, rng: random.Random) -> Schedule:
        chosen = [name for name in sorted(self.switches(schedule)) if rng.random() < 0.25]
        return self.switched(schedule, {name: rng.choice(ALL_KNOBS[name].measured_only) for name in chosen})


def inheriting(option: KernelSchedule, settings: Knobs) -> KernelSchedule:
    """The option with the measured-only ones among these settings, where it has the knob and leaves it plain."""
    plain = [ALL_KNOBS[name] for name, value in option.settings if value == ALL_KNOBS[name].plain]
    taken = {knob.name: settings[knob.name] for knob in plain if settings.get(knob.name) in knob.measured_only}
    return _changed(option, taken) if taken else option


def _changed(kernel: KernelSchedule, changes: Knobs) -> KernelSchedule:
    knobs = stated(kernel) | changes
    partners = [ALL_KNOBS[name].partner for name, value in knobs.items() if value]
    return KernelSchedule.of(kernel.strategy, knobs | dict.fromkeys(filter(None, partners), True))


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
