"""Each measured-only knob, timed on and off on a case's tuned schedule. These times decide what the defaults are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from warptune_compiler.backend import Space, measured_only
from warptune_compiler.scheduling.schedule import Schedule

from ..tables import table
from ..trials import Record

MARGIN = 1.02  # a smaller difference counts as a tie; a guess at the timer's noise


def flipped(space: Space, schedule: Schedule) -> dict[str, Schedule]:
    """By knob, the schedule with that knob the other way. One that another knob holds on is left out."""
    others = {knob: space.switched(schedule, {knob: value}) for knob, value in space.switches(schedule).items()}
    return {knob: other for knob, other in others.items() if _is_on(knob, other) != _is_on(knob, schedule)}


def on_and_off(schedule: Schedule, own_us: float, flipped_us: Mapping[str, float]) -> dict[str, dict[str, float]]:
    return {
        knob: {"on": own_us, "off": us} if _is_on(knob, schedule) else {"on": us, "off": own_us}
        for knob, us in flipped_us.items()
    }


def _is_on(knob: str, schedule: Schedule) -> bool:
    return any(knob in measured_only(kernel) for kernel in schedule.kernels)


def summary(cases: Sequence[Record]) -> str:
    """A table with a row for each knob, or nothing if none was timed."""
    gains: dict[str, dict[str, float]] = defaultdict(dict)
    for case in cases:
        for knob, times in case.get("switches_us", {}).items():
            gains[knob][case["case"]] = times["off"] / times["on"]
    rows = []
    for knob, by_case in sorted(gains.items()):
        ratios, worst = list(by_case.values()), min(by_case, key=by_case.__getitem__)
        counts = [len(ratios), sum(x > MARGIN for x in ratios), sum(x < 1 / MARGIN for x in ratios)]
        rows.append([knob, *map(str, counts), f"{geometric_mean(ratios):.3f}", f"{by_case[worst]:.2f}, {worst}"])
    return table(["knob", "cases", "faster on", "faster off", "speed on over off", "worst"], rows) if rows else ""
