"""Stages that reduce short runs of a row as well as the whole of it, as a norm before a group's scale does."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...graph.nodes import BaseNode
from .base import Write
from .reduce import ReduceStage

LENGTHS = (2, 4, 8, 16, 32, 64, 128)  # of a segment: a warp covers one with vectors of 4


@dataclass(eq=False)
class SegmentedStage(ReduceStage):
    """Every row is a whole number of segments. A segment's total is a value at each of its points."""

    length: int = 1
    offered: list[Write] = field(default_factory=list)  # of each total to its workspace, should a later stage want it

    def store(self, wanted: set[BaseNode]) -> None:
        self.writes += [write for write in self.offered if write.node in wanted]

    @property
    def may_peel(self) -> bool:
        return False

    @property
    def form(self) -> tuple[object, ...]:
        return *super().form, self.length, len(self.offered)
