"""The order in which schedules are tried."""

from __future__ import annotations

import itertools
import math
import random
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from warptune_compiler.backend import Space, inheriting, measured_only
from warptune_compiler.core.targets import Target
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.scheduling.schedule import KernelSchedule, Schedule

from ..cost import estimate_us
from ..records import Budget, Origin, Winner
from .sampler import STARTS
from .study import KernelStudy
from .warm import closest_option

# These numbers are judgements, not measurements.
WARM_STARTS = 4
RELATED_TRIED = 16  # stored results looked at to find them
MODEL_STARTS = 4  # the least that a kernel gets, however many warm ones it had
LEAST_TURN = 4  # trials; a shorter turn is not worth a study
OPTIONS_PER_TRIAL = 200  # the most that a turn weighs; estimating them costs about as much as a trial
RIVAL_PLAN = 1.25  # a plan this much slower than the best gets no turn while the best has options left
CLIMB_SHARE = 5  # a measuring job ends a turn with one trial in this many spent on hill climbing
CLIMB_BATCH = 4  # moves tried together, so that they compile in parallel
HOPELESS = 3.0  # a move estimated this much slower is skipped; the model's worst pick on an H200 was 1.8 times off
LEAST_GAIN = 0.005  # that each measured-only setting must bring, so that noise does not make later trials inherit it


@dataclass(frozen=True)
class Proposal:
    schedule: Schedule
    origin: Origin
    kernel: int = 0


class Proposer:
    """First the opening: the default, warm starts, every plan and strategy. Then each kernel in turn gets a study.

    A measuring job also tries the measured-only settings after the opening, and ends each turn by hill climbing.
    It keeps no state that `tell` cannot give it back, which is how a job resumes.
    """

    def __init__(self, space: Space, target: Target, settings: Budget, measuring: bool = False) -> None:
        self._space, self._target, self._settings, self._measuring = space, target, settings, measuring
        self._costs: dict[Schedule, float] = {}
        self._proposed: set[Schedule] = set()
        self._spent = 0
        self._options: dict[tuple[PlanChoice, int], list[KernelSchedule]] = {}
        self._turn: tuple[Schedule, int, KernelStudy] | None = None

    def tell(self, schedule: Schedule, cost: float, *, counts: bool = True) -> None:
        """A schedule that repeats another's code has a cost, but does not count against the budget."""
        cost *= 1 + LEAST_GAIN * len({name for kernel in schedule.kernels for name in measured_only(kernel)})
        self._costs[schedule] = cost
        self._proposed.add(schedule)
        self._spent += counts
        if self._turn is not None:
            base, kernel, study = self._turn
            if _varies_only(schedule, base, kernel):
                study.tell(schedule.kernels[kernel], cost)

    def proposals(self, replay: Iterable[Proposal], related: Iterable[Winner]) -> Iterator[Proposal | None]:
        """Every schedule at most once. None means that the next choice depends on those still being tried."""
        default = [Proposal(self._space.default, "default")]
        opening = itertools.chain(default, replay, self._warm(related), self._starts())
        for proposal in itertools.chain(opening, self._switches(), self._turns()):
            if proposal is None:
                yield None
            elif proposal.schedule not in self._proposed:
                self._proposed.add(proposal.schedule)
                yield proposal

    def _warm(self, related: Iterable[Winner]) -> Iterator[Proposal]:
        plans = {schedule.plan: schedule for schedule in self._space.plans}
        found: set[Schedule] = set()
        for result in itertools.islice(related, RELATED_TRIED):
            schedule = plans.get(result.schedule.plan, self._space.default)
            if len(schedule.kernels) != len(result.schedule.kernels):
                continue
            for kernel, wanted in enumerate(result.schedule.kernels):
                if option := closest_option(wanted, self._options_of(schedule, kernel)):
                    if self._measuring and result.evidence == "measured" and result.target == self._target.name:
                        option = inheriting(option, wanted.knobs)
                    schedule = schedule.with_kernel(kernel, option)
            found.add(schedule)
            yield Proposal(schedule, "warm")
            if len(found) == WARM_STARTS:
                return

    def _starts(self) -> Iterator[Proposal]:
        yield from (Proposal(plan, "start") for plan in self._space.plans)
        seen: set[str] = set()
        for plan in self._space.plans:
            for kernel in self._by_weight(plan):
                for option in self._space.starts(plan, kernel):
                    # The default plan's leading kernel tries them all; the rest add only what is new.
                    if option.strategy not in seen:
                        seen.add(option.strategy)
                        yield Proposal(plan.with_kernel(kernel, option), "start", kernel)

    def _switches(self) -> Iterator[Proposal | None]:
        """Each measured-only setting on the best so far, then together those that gained."""
        if not self._measuring:
            return
        yield from self._settle()
        base = min(map(self._best_of, self._space.plans), key=self._cost)
        switches = self._space.switches(base)
        singles = {name: self._space.switched(base, {name: value}) for name, value in switches.items()}
        yield from (Proposal(schedule, "start") for schedule in singles.values())
        yield from self._settle()
        if gains := {name: switches[name] for name in singles if self._cost(singles[name]) < self._cost(base)}:
            yield Proposal(self._space.switched(base, gains), "start")

    def _turns(self) -> Iterator[Proposal | None]:
        while True:
            yield from self._settle()
            before = len(self._proposed)
            bests = sorted((self._best_of(plan) for plan in self._space.plans), key=self._cost)
            close = [best for best in bests if self._cost(best) <= RIVAL_PLAN * self._cost(bests[0])]
            for group in (close, bests[len(close) :]):
                turns = [
                    (best, kernel, weight / 3**rank)
                    for rank, best in enumerate(group)
                    for kernel, weight in self._by_weight(best).items()
                ]
                for position, (best, kernel, weight) in enumerate(turns):
                    yield from self._settle()
                    left = self._settings.trial_limit - self._spent
                    # Under a long budget, short turns reach every kernel, and the climbing, before the search stalls.
                    left = min(left, max(60, self._spent)) if len(turns) > 1 or self._measuring else left
                    share = max(round(left * weight / sum(turn[2] for turn in turns[position:])), LEAST_TURN)
                    end = self._spent + share
                    if self._measuring:
                        yield from self._take_turn(self._best_of(best), kernel, share - share // CLIMB_SHARE)
                        yield from self._climb(best, kernel, end)
                    else:
                        yield from self._take_turn(self._best_of(best), kernel, share)
                if len(self._proposed) > before:
                    break
            else:
                return

    def _take_turn(self, base: Schedule, kernel: int, trials: int) -> Iterator[Proposal | None]:
        """Vary one kernel of `base`. Trials with the same other kernels are comparable, so the study gets them all."""
        options = self._options_of(base, kernel)
        if switches := measured_only(base.kernels[kernel]):
            options = [inheriting(option, switches) for option in options]
        known = {s.kernels[kernel]: cost for s, cost in self._costs.items() if _varies_only(s, base, kernel)}
        if all(option in known for option in options):
            return
        options = list(dict.fromkeys([*options, *known]))
        seed = zlib.crc32(f"{self._settings.seed} {self._spent}".encode())  # so a resumed job draws afresh
        options = _thinned(options, base.kernels[kernel], known, OPTIONS_PER_TRIAL * trials, seed)
        estimates = [self._estimate(base.with_kernel(kernel, option)) for option in options]
        study = KernelStudy(options, estimates, self._settings.sampler, seed)
        for option, cost in known.items():
            study.tell(option, cost)
        self._turn = base, kernel, study
        end = self._spent + trials
        starts = _promising(options, estimates, list(known), max(STARTS - len(known), MODEL_STARTS))
        while True:
            if self._spent + self._awaited() >= end:
                if not self._awaited():
                    break
                yield None  # some of them may turn out to be repeats
            elif starts:
                study.reserve(starts[0])
                yield Proposal(base.with_kernel(kernel, starts.pop(0)), "start", kernel)
            elif chosen := study.ask():
                yield Proposal(base.with_kernel(kernel, chosen), "search", kernel)
            else:
                break
        self._turn = None

    def _climb(self, plan: Schedule, kernel: int, end: int) -> Iterator[Proposal | None]:
        """Change one knob of the plan's best at a time, until `end` trials are spent or no change is left."""
        yield from self._settle()
        base = self._best_of(plan)
        moves = self._moves(base, kernel, set())
        while self._spent < end:
            if (best := self._best_of(plan)) != base:
                gained = {name for name, _ in set(best.kernels[kernel].settings) - set(base.kernels[kernel].settings)}
                base, moves = best, self._moves(best, kernel, gained)
            if not (batch := list(itertools.islice(moves, min(CLIMB_BATCH, end - self._spent)))):
                return
            yield from (Proposal(schedule, "search", kernel) for schedule in batch)
            yield from self._settle()

    def _moves(self, base: Schedule, kernel: int, first: set[str]) -> Iterator[Schedule]:
        """Moves of the knobs in `first`, which have just gained, come before the others."""
        limit, own = HOPELESS * self._estimate(base), base.kernels[kernel].knobs
        neighbours = self._space.neighbours(base, kernel)
        for option in sorted(neighbours, key=lambda option: all(option.knobs[name] == own[name] for name in first)):
            schedule = base.with_kernel(kernel, option)
            if schedule not in self._proposed and self._estimate(schedule) <= limit:
                yield schedule

    def _settle(self) -> Iterator[None]:
        while self._awaited():
            yield None

    def _awaited(self) -> int:
        return len(self._proposed) - len(self._costs)

    def _cost(self, schedule: Schedule) -> float:
        return self._costs.get(schedule, math.inf)

    def _estimate(self, schedule: Schedule) -> float:
        return estimate_us(self._space.outline(schedule), self._target)

    def _best_of(self, plan: Schedule) -> Schedule:
        return min([plan, *(schedule for schedule in self._costs if schedule.plan == plan.plan)], key=self._cost)

    def _options_of(self, schedule: Schedule, kernel: int) -> list[KernelSchedule]:
        key = schedule.plan, kernel
        if key not in self._options:
            self._options[key] = list(dict.fromkeys(self._space.options(schedule, kernel)))
        return self._options[key]

    def _by_weight(self, schedule: Schedule) -> dict[int, float]:
        """Each kernel's share of the estimated time, largest first."""
        kernels = range(len(schedule.kernels))
        times = [estimate_us(self._space.kernel_outline(schedule, kernel), self._target) for kernel in kernels]
        return {kernel: times[kernel] / sum(times) for kernel in sorted(kernels, key=lambda k: -times[k])}


def _varies_only(schedule: Schedule, base: Schedule, kernel: int) -> bool:
    return schedule.plan == base.plan and schedule == base.with_kernel(kernel, schedule.kernels[kernel])


def _thinned(
    options: list[KernelSchedule], best: KernelSchedule, known: Collection[KernelSchedule], most: int, seed: int
) -> list[KernelSchedule]:
    """The known options, those one knob from the best, and a sample of the other untried ones."""
    untried = [option for option in options if option not in known]
    if len(untried) <= most:
        return options
    kept, near = {*known, *random.Random(seed).sample(untried, most)}, set(best.settings)
    return [o for o in options if o in kept or (o.strategy == best.strategy and len(near - set(o.settings)) == 1)]


def _promising(
    options: Sequence[KernelSchedule], estimates: Sequence[float], known: list[KernelSchedule], count: int
) -> list[KernelSchedule]:
    """The cost model's best; then, since it cannot part near ties, good ones that are unlike those taken so far."""
    taken = set(known)
    ranked = sorted(((e, o) for e, o in zip(estimates, options, strict=True) if o not in taken), key=lambda p: p[0])
    good = [option for estimate, option in ranked if estimate <= 1.05 * ranked[0][0]][:200]
    good += [option for _, option in ranked[len(good) : 4 * count]]
    chosen = [good.pop(0)]
    while good and len(chosen) < count:
        others = [{other.strategy, *other.settings} for other in known[-STARTS:] + chosen]
        chosen.append(max(good, key=lambda o: min(len({o.strategy, *o.settings} - other) for other in others)))
        good.remove(chosen[-1])
    # Each strategy has had a try in the opening, but perhaps on another kernel.
    missing = {option.strategy: option for _, option in reversed(ranked)}
    return chosen + [option for name, option in missing.items() if all(o.strategy != name for o in known + chosen)]
