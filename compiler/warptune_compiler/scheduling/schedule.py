"""Schedules: frozen records, and their JSON form."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..core.errors import ScheduleError
from ..knobs import KnobValue
from ..planning.choice import OPTIONAL_CHOICES, PlanChoice

FORMAT = 1


_BASIC = asdict(PlanChoice())
_CUTS = tuple(name for name in _BASIC if name not in OPTIONAL_CHOICES)


@dataclass(frozen=True)
class KernelSchedule:
    """A strategy and its knobs, for one kernel of the plan."""

    strategy: str
    settings: tuple[tuple[str, KnobValue], ...]

    @staticmethod
    def of(strategy: str, knobs: Mapping[str, KnobValue]) -> KernelSchedule:
        return KernelSchedule(strategy, tuple(sorted(knobs.items())))

    @property
    def knobs(self) -> dict[str, KnobValue]:
        return dict(self.settings)

    def __str__(self) -> str:
        return f"{self.strategy}({', '.join(f'{name}={value}' for name, value in self.settings)})"


@dataclass(frozen=True)
class Schedule:
    plan: PlanChoice
    kernels: tuple[KernelSchedule, ...]

    def with_kernel(self, position: int, kernel: KernelSchedule) -> Schedule:
        return replace(self, kernels=(*self.kernels[:position], kernel, *self.kernels[position + 1 :]))

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "plan": {name: value for name, value in asdict(self.plan).items() if value or name in _CUTS},
            "kernels": [{"strategy": kernel.strategy, **kernel.knobs} for kernel in self.kernels],
        }

    @staticmethod
    def from_json(data: object) -> Schedule:
        """Check the form only. `check_schedule` says whether it is legal for an op."""
        if not isinstance(data, Mapping):
            raise ScheduleError(f"a schedule is a JSON object, not {type(data).__name__}")
        if type(data.get("format")) is not int or data["format"] != FORMAT:
            raise ScheduleError(f"schedule format {brief(data.get('format'))} is unknown; this release reads {FORMAT}")
        if unknown := set(data) - {"format", "plan", "kernels"}:
            raise ScheduleError(f"unknown schedule field {brief(min(map(str, unknown)))}")
        plan, kernels = data.get("plan"), data.get("kernels")
        named = isinstance(plan, Mapping) and set(_CUTS) <= set(plan) <= set(_BASIC)
        if not isinstance(plan, Mapping) or not named or {*map(type, plan.values())} != {bool}:
            raise ScheduleError(
                f"a schedule's `plan` holds the booleans {', '.join(_CUTS)}, and may hold {', '.join(OPTIONAL_CHOICES)}"
            )
        if not isinstance(kernels, list | tuple):
            raise ScheduleError("a schedule's `kernels` is a list")
        return Schedule(PlanChoice(**plan), tuple(_kernel_from_json(kernel) for kernel in kernels))

    def __str__(self) -> str:
        cuts = [f"{name}={value}" for name, value in asdict(self.plan).items() if value != _BASIC[name]]
        return "; ".join(cuts + [str(kernel) for kernel in self.kernels])


def _kernel_from_json(data: object) -> KernelSchedule:
    if not isinstance(data, Mapping) or not isinstance(data.get("strategy"), str):
        raise ScheduleError("each of a schedule's `kernels` is an object with a `strategy`")
    knobs = {name: value for name, value in data.items() if name != "strategy"}
    for name, value in knobs.items():
        if not isinstance(name, str) or not isinstance(value, KnobValue):
            raise ScheduleError(f"knob {brief(name)} is an integer, a boolean or a word, not {brief(value)}")
    return KernelSchedule.of(data["strategy"], knobs)


def brief(value: object) -> str:
    """An untrusted value, short enough for a message."""
    return json.dumps(value, default=str, skipkeys=True)[:60]
