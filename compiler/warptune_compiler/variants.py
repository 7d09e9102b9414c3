"""Chooses the code for a call: the nearest tuned schedule that can run it, under the call's guard."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from .core.errors import ScheduleError
from .core.index import Index
from .core.targets import Target
from .executable import Call
from .graph.op import Op, Sizes
from .guards import Guard, guard_conditions, guard_for
from .planning.plan import make_plan
from .scheduling.legality import resolve
from .scheduling.schedule import Schedule
from .scheduling.sharing import Seating, seat
from .scheduling.space import Space
from .tiling import Tiling

MOST_COMBINED_SIZES = 4  # each doubles the variants to warm or export

Choices = Sequence[tuple[Sizes, Schedule]]


@dataclass(frozen=True)
class Variant:
    schedule: Schedule
    guard: Guard


def seating(op: Op, schedule: Schedule, target: Target) -> Seating:
    plan = make_plan(op, schedule.plan)
    if len(plan.stages) != len(schedule.kernels):
        raise ScheduleError(
            f"the schedule has {len(schedule.kernels)} kernels, but its plan has {len(plan.stages)} for this op"
        )
    return seat(plan, schedule, target)


def tilings(op: Op, schedule: Schedule, target: Target) -> tuple[Tiling, ...]:
    return seating(op, schedule, target).tilings


def check_schedule(op: Op, schedule: Schedule, target: Target) -> None:
    """Raise `ScheduleError` unless the schedule is legal for the op on the target."""
    tilings(op, schedule, target)


def _overflows(op: Op, schedule: Schedule, sizes: Sizes, target: Target) -> bool:
    """Whether a row is longer than the schedule can hold."""
    symbols, stages = op.symbols(sizes), make_plan(op, schedule.plan).stages
    pairs = zip(stages, tilings(op, schedule, target), strict=True)
    return any(tiling.hold != "none" and stage.col.extent.evaluate(symbols) > tiling.chunk for stage, tiling in pairs)


@lru_cache(maxsize=256)
def _general(op: Op, sizes: Sizes, target: Target) -> Schedule:
    """The default at these sizes, except that rows of dynamic length are streamed."""
    space = Space(op, sizes, target)
    schedule = space.start(replace(space.default.plan, columns=False))
    assert schedule is not None
    for position, facts in enumerate(space.facts(schedule.plan)):
        kernel = schedule.kernels[position]
        if not facts.stage.col.extent.is_constant and resolve(facts.stage, kernel, target).hold != "none":
            schedule = schedule.with_kernel(position, space.unbounded(facts))
    return schedule


def select(op: Op, choices: Choices, call: Call, target: Target) -> Variant:
    def distance(choice: tuple[Sizes, Schedule]) -> tuple[float, Sizes]:
        gaps = [math.log2(max(a, 1) / max(b, 1)) for a, b in zip(choice[0], call.sizes, strict=True)]
        return sum(gap * gap for gap in gaps), choice[0]

    nearest = sorted(choices, key=distance)
    fitting = (choice for choice in nearest if not _overflows(op, choice[1], call.sizes, target))
    tuned, schedule = next(fitting, None) or (nearest[0][0], _general(op, nearest[0][0], target))
    return Variant(schedule, guard_for(make_plan(op, schedule.plan), tuned, call))


def conditions(op: Op, variant: Variant, target: Target) -> list[Index]:
    """Indices over `Call.symbols`. The variant is right for a call if none of them is negative."""
    plan = make_plan(op, variant.schedule.plan)
    pairs = zip(plan.stages, tilings(op, variant.schedule, target), strict=True)
    capacities = [tiling.chunk - stage.col.extent for stage, tiling in pairs if tiling.hold != "none"]
    return [index for index in dict.fromkeys(capacities + guard_conditions(plan, variant.guard)) if index.lo < 0]


def warm_variants(op: Op, choices: Choices, call: Call, target: Target) -> list[Variant]:
    """What `select` can give for tensors laid out like the call's, at sizes that index in 32 bits or like the call.

    The call's own comes first. Of one schedule's others, the more specialised come first.
    """
    found = {select(op, choices, call, target): None}
    unbounded = tuple(2**40 for _ in op.sizes)
    general = [(sizes, _general(op, sizes, target)) for sizes, _ in choices] if op.sizes else []
    needs_general = all(_overflows(op, schedule, unbounded, target) for _, schedule in choices)
    for tuned, schedule in [*choices, *(general if needs_general else [])]:
        plan = make_plan(op, schedule.plan)
        own, called = guard_for(plan, tuned, Call.tuned(op, tuned)), guard_for(plan, tuned, call)
        for multiples in _weakenings(own.multiples):
            for narrow in dict.fromkeys((own.narrow, called.narrow)):
                found.setdefault(Variant(schedule, Guard(multiples, narrow, called.layouts)))
    return list(found)


def _weakenings(multiples: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Each way to keep or drop what is known of the sizes' divisibility. With many sizes, only all and nothing."""
    if sum(multiple > 1 for multiple in multiples) > MOST_COMBINED_SIZES:
        return [multiples, (1,) * len(multiples)]
    return list(itertools.product(*({multiple: None, 1: None} for multiple in multiples)))
