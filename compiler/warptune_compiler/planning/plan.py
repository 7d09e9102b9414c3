"""An op's plan under a choice."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from ..core.errors import SpecError
from ..core.index import Index
from ..graph.nodes import Reduce, topological
from ..graph.op import Op
from .choice import PlanChoice
from .merging import merged_stages
from .planner import Planner
from .put_order import Caution, Cautions
from .races import racing_homes
from .rewrite import rewrite
from .stages import Stage, with_finish


@dataclass(frozen=True, eq=False)
class Plan:
    op: Op
    stages: tuple[Stage, ...]

    @cached_property
    def extents(self) -> list[Index]:
        """Of the rows and columns of every launch."""
        return [var.extent for stage in self.stages for part in with_finish(stage) for var in (part.row, part.col)]


@lru_cache(maxsize=256)
def make_plan(op: Op, choice: PlanChoice) -> Plan:
    plain = replace(choice, share=False)  # sharing changes launches, not stages
    if choice != PlanChoice() and not any(isinstance(node, Reduce) for node in topological(op.results)):
        plain = replace(plain, inline=True, fuse=True, columns=True)
    if plain != choice:
        return make_plan(op, plain)
    for sizes, limit in itertools.product(op.combinations, op.limits):
        if not limit.holds(op.symbols(sizes)):
            raise SpecError(f"{limit.message} (at {op.spell(sizes)})")
    results, cautions = rewrite(op)[0], Cautions()
    while True:
        stages = (
            merged_stages(op, results, choice, cautions)
            if choice.merge
            else Planner(op, results, choice, cautions).plan()
        )
        if not (racing := racing_homes(stages)):
            return Plan(op, stages)
        cautions |= {home: cautions.get(home, Caution.FUSED).raised() for home in racing}
