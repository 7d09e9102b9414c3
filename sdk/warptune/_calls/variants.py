"""An op's schedules for one target, and the programs generated from them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from warptune_compiler import backend
from warptune_compiler.core.errors import ScheduleError
from warptune_compiler.core.targets import Target
from warptune_compiler.executable import Call, Program
from warptune_compiler.graph.op import Op, Sizes
from warptune_compiler.scheduling.schedule import Schedule


class Variants:
    def __init__(self, op: Op, target: Target, schedules: Mapping[Sizes, Schedule]) -> None:
        self.op, self.target, self.schedules = op, target, dict(schedules)
        self._programs: dict[backend.Variant, Program] = {}

    @cached_property
    def choices(self) -> list[tuple[Sizes, Schedule]]:
        """The given schedules, and the default one at each listed size that has none."""
        return [
            (sizes, self.schedules.get(sizes) or backend.Space(self.op, sizes, self.target).default)
            for sizes in sorted({*self.schedules, *self.op.combinations})
        ]

    def select(self, call: Call) -> backend.Variant:
        return backend.select(self.op, self.choices, call, self.target)

    def like(self, call: Call) -> list[backend.Variant]:
        """Every variant that a call with these layouts can get, whatever its sizes."""
        return list(
            dict.fromkeys([self.select(call), *backend.warm_variants(self.op, self.choices, call, self.target)])
        )

    def as_tuned(self) -> list[backend.Variant]:
        """Every variant for the spec's own layouts."""
        calls = [Call.tuned(self.op, sizes) for sizes, _ in self.choices]
        return list(dict.fromkeys(variant for call in calls for variant in self.like(call)))

    def program(self, variant: backend.Variant) -> Program:
        if variant not in self._programs:
            self._programs[variant] = backend.generate(self.op, variant, self.target)
        return self._programs[variant]

    def moved_to(self, target: Target) -> Variants:
        """For another GPU model, with those schedules that are legal there."""
        mine = self.target
        if (
            target.arch == mine.arch
            and target.max_cluster >= mine.max_cluster
            and target.shared_per_block >= mine.shared_per_block
        ):
            return self
        legal = {}
        for sizes, schedule in self.schedules.items():
            try:
                backend.check_schedule(self.op, schedule, target)
            except ScheduleError:
                continue
            legal[sizes] = schedule
        return Variants(self.op, target, legal)
