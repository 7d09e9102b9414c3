"""From a lookup's answer to a kernel: the rules that services and bundles share."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from warptune_compiler.core.errors import ArgumentError, NotTunedError, ScheduleError
from warptune_compiler.core.targets import Target
from warptune_compiler.graph.op import Sizes
from warptune_compiler.scheduling.schedule import Schedule, brief

from .._kernel import Kernel
from .._kernel.targets import read_profile, resolve_target
from .._results import WEAKEST_FIRST, Evidence, Result, WarptuneWarning, read_result, sizes_of
from .._spec import Spec


@dataclass
class Answer:
    """The usable part of a reply or of a bundle's entry."""

    target: Target
    results: dict[Sizes, Result] = field(default_factory=dict)
    unreadable: str | None = None  # why a result that matters was left out

    @property
    def miss(self) -> str | None:
        if self.unreadable:
            return f"has a result for {self.target.name} that this release cannot use ({self.unreadable})"
        return None if self.results else f"is not tuned for {self.target.name}"


def read_answer(spec: Spec, data: Mapping[str, Any]) -> Answer:
    """`data` has a `target` that is text and a list of `results`; nothing else about it is trusted."""
    op = spec.op
    try:
        answer = Answer(read_profile(data["target"], data.get("profile")))
    except ScheduleError:
        answer = Answer(resolve_target(data["target"]))
    faults = []
    for item in data["results"]:
        try:
            result = read_result(op, answer.target, item)
        except ScheduleError as error:
            faults.append((item, str(error)))
        else:
            answer.results[tuple(result["size_values"])] = result
    answer.unreadable = next((why for item, why in faults if not answer.results or _is_listed(spec, item)), None)
    return answer


def _is_listed(spec: Spec, item: object) -> bool:
    try:
        return not isinstance(item, Mapping) or sizes_of(spec.op, item) in spec.op.combinations
    except ScheduleError:
        return True


def check_require(require: object) -> None:
    if require is not None and require not in WEAKEST_FIRST:
        raise ArgumentError(f'require= is "measured", "estimated" or None, not {brief(require)}')


def make_kernel(spec: Spec, answer: Answer, require: Evidence | None, trouble: str | None, using: str) -> Kernel:
    """Warns at most once: of `trouble`, with what is used in spite of it, and of stale schedules."""
    results = [answer.results[sizes] for sizes in sorted(answer.results)]
    schedules = {sizes: Schedule.from_json(result.schedule) for sizes, result in answer.results.items()}
    kernel = Kernel(spec, answer.target, schedules, results)
    if require is not None and WEAKEST_FIRST.index(kernel.evidence) < WEAKEST_FIRST.index(require):
        raise NotTunedError(
            f"{spec.name} must be {require} on {kernel.target} at every listed size, "
            f"but its evidence is {kernel.evidence!r}" + (f": {trouble}" if trouble else "")
        )
    notes = [f"{trouble}; using {using if results else 'the default schedule'}"] if trouble else []
    if any(result.stale for result in results):
        notes.append(f"{spec.name} has a stale schedule: it was tuned on other code than this release generates")
    if notes:
        warnings.warn("; ".join(notes), WarptuneWarning, stacklevel=3)
    return kernel
