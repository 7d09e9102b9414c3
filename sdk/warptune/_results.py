"""Tuning results as they come from a service, a cache or a bundle: data, checked like any input."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from warptune_compiler import backend
from warptune_compiler.core.errors import ArgumentError, ScheduleError
from warptune_compiler.core.index import MAX_SIZE
from warptune_compiler.core.targets import Target
from warptune_compiler.graph.op import Op, Sizes
from warptune_compiler.scheduling.schedule import Schedule, brief
from warptune_compiler.staleness import is_stale

Evidence = Literal["default", "estimated", "measured"]
WEAKEST_FIRST: tuple[Evidence, ...] = ("default", "estimated", "measured")


class WarptuneWarning(UserWarning):
    """A kernel works, but not with the schedule that was hoped for."""


class Result(dict[str, Any]):
    """The best schedule at one size combination: the service's JSON, whose fields are also attributes."""

    sizes: dict[str, int]
    schedule: dict[str, Any]
    evidence: Evidence
    generator: str
    stale: bool
    time_us: float | None
    estimate_us: float | None

    def __getattr__(self, name: str) -> Any:
        if name in self or name in Result.__annotations__:
            return self.get(name)
        raise AttributeError(f"a result has no {name!r}")


def sizes_of(op: Op, result: Mapping[str, Any]) -> Sizes:
    """By position where the result says, since it may have been stored under other names."""
    values = result.get("size_values")
    if values is None and isinstance(named := result.get("sizes"), Mapping):
        values = [named.get(size.name) for size in op.sizes]
    if (
        not isinstance(values, list)
        or len(values) != len(op.sizes)
        or not all(type(value) is int and 0 <= value <= MAX_SIZE for value in values)
    ):
        raise ScheduleError(f"the sizes {brief(values)} do not fit this op")
    try:
        op.check_sizes(tuple(values))
    except ArgumentError as error:
        raise ScheduleError(str(error)) from None
    return tuple(values)


def read_result(op: Op, target: Target, data: object) -> Result:
    """A result whose schedule is legal for the op, in the caller's names; else ScheduleError."""
    if not isinstance(data, Mapping):
        raise ScheduleError(f"a result is a JSON object, not {brief(data)}")
    if data.get("evidence") not in ("measured", "estimated"):
        raise ScheduleError(f"evidence {brief(data.get('evidence'))} is unknown")
    sizes = sizes_of(op, data)
    schedule = Schedule.from_json(data.get("schedule"))
    backend.check_schedule(op, schedule, target)
    # The service's verdict is for its own generator, and ours may be another release.
    stale = data.get("stale") is True or is_stale(
        op, sizes, schedule, target, data.get("generator"), data.get("source_hash")
    )
    return Result(data, sizes=op.named(sizes), size_values=list(sizes), stale=stale)
