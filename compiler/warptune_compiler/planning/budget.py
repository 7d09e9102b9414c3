"""A limit on the work of compiling one op. It counts steps, not seconds, so every machine refuses the same specs."""

from __future__ import annotations

from typing import assert_never

from ..core.errors import SpecError
from ..graph.nodes import Concat, Constant, Gather, Input, Iota, Map, Node, Put, Reduce, RowWise, Scalar, View

MOST_STEPS = 200_000
# A step is one value of one kernel. These weights are from rough timings of whole compilations.
KERNEL_STEPS = 100
REDUCTION_STEPS = 50
ATOM_STEPS = 2


class StepBudget:
    def __init__(self, steps: int) -> None:
        self._left = steps

    def spend(self, steps: int) -> None:
        self.require(steps)
        self._left -= steps

    def require(self, steps: int) -> None:
        """Refuse now, if this many steps are sure to come."""
        if steps > self._left:
            raise SpecError(
                f"the program is too large to compile: planning it takes more than the limit of {MOST_STEPS:,} steps\n"
                "hint: split it into smaller ops; reshapes of many dynamic sizes, and reductions, cost the most"
            )


def steps_for(node: Node) -> int:
    """What one copy of the node costs."""
    match node:
        case Map() | Input() | Constant() | Scalar() | Iota() | Gather() | Reduce() | RowWise():
            return 1
        case View() | Put():
            return 1 + ATOM_STEPS * sum(arg.atom_count for coord in node.coords for arg in coord.arguments)
        case Concat():
            return len(node.parts)
    assert_never(node)
