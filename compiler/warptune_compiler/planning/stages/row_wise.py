"""Stages with scans, a top-k or a bincount. Reductions along the same rows run in them too."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from ...graph.nodes import BaseNode, Reduce, RowWise
from ...graph.reducers import Reducer
from ..values import RowValue, Value
from .base import Write
from .reduce import ReduceStage, Reduction

MOST_SHARED_BINS = 4096  # 32 KiB at most. Changing it changes plans, and so what stored schedules mean


def as_reduction(node: RowWise) -> Reduce:
    """A stand-in that has the node's rows and columns. It is no part of the graph."""
    shape = node.shape[: node.axis] + node.shape[node.axis + 1 :]
    return Reduce(node.source.dtype, shape, node.kind, node.source, (node.axis,))


def scan_reducer(scan: RowValue) -> Reducer:
    return Reducer(scan.node.kind.removeprefix("cum"), scan.dtype)


@dataclass(eq=False)
class RowWiseStage(ReduceStage):
    """A scan is a value at every point. A top-k or a bincount is the row's `summary`, which is listed among the
    reductions but gives a shorter row. What follows from that row alone is the `tail`, in the same kernel.
    """

    scans: list[tuple[RowValue, int]] = field(default_factory=list)  # each with the number of reductions before it
    summary: Reduction | None = None
    tail: RowWiseStage | None = None  # its columns are the k places, or the bins
    offered: list[Write] = field(default_factory=list)  # its row-wise nodes, to store if a later stage reads them

    @property
    def counts(self) -> bool:
        return self.summary is not None and self.summary.reducer.kind == "bincount"

    @property
    def runs_tail(self) -> bool:
        """A histogram that is too long for shared memory only goes to its workspace."""
        return self.tail is not None and (not self.counts or self.tail.col.extent.hi <= MOST_SHARED_BINS)

    @property
    def roots(self) -> list[Value]:
        return super().roots + (self.tail.roots if self.tail else [])

    @property
    def all_writes(self) -> list[Write]:
        return super().all_writes + (self.tail.all_writes if self.tail else [])

    @property
    def may_peel(self) -> bool:
        return not self.scans

    @property
    def form(self) -> tuple[object, ...]:
        return *super().form, [scan.node.kind for scan, _ in self.scans], self.runs_tail, self.tail and self.tail.form

    @cached_property
    def with_carries(self) -> ReduceStage:
        """For blocks that share a row: before each scan comes a reduction, whose partials make the carries."""
        reductions = list(self.reductions)
        for scan, position in reversed(self.scans):
            term, carry = scan.args
            reductions.insert(position, Reduction(as_reduction(scan.node), scan_reducer(scan), term, (term,), carry))
        return ReduceStage(self.row, self.col, self.inner_rows, reductions, self.row_writes, writes=self.writes)

    def store(self, wanted: set[BaseNode]) -> None:
        self.writes += [write for write in self.offered if write.node in wanted]
