"""What strategies need to know about a stage at the sizes being tuned."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, assert_never

from ..core.index import Index, Var
from ..core.scalar import cost
from ..core.targets import Target
from ..graph.nodes import Input
from ..graph.op import Sizes
from ..guards import Frame
from ..loops.ir import WIDEST_ACCESS
from ..lowering.memory import Access, Memory, choose_anchor
from ..planning.stages import PointwiseStage, ReduceStage, Stage, Transposition, Write
from ..planning.sweeps import Sweep, arrange, has_online_form
from ..planning.values import (
    Addressed,
    Binding,
    Compute,
    HostValue,
    Immediate,
    PartialState,
    Position,
    Read,
    RowValue,
    SegmentTotal,
    Total,
    Value,
    ordered,
)


@dataclass(frozen=True)
class SweepWork:
    """At one point, except for `footprints`: the distinct bytes of each operand that the sweep reads."""

    footprints: dict[Read, int]
    loaded: int
    stored: int
    instructions: int
    states: int


class PointBytes(NamedTuple):
    reads: int  # of the large operands, at one point
    states: int  # of the reducers, for one row


@lru_cache(maxsize=256)
def point_bytes(stage: Stage) -> PointBytes:
    values = ordered(stage.point_roots)
    large = sum(value.dtype.itemsize for value in values if isinstance(value, Read) and stage.is_large(value))
    match stage:
        case PointwiseStage():
            return PointBytes(large, 0)
        case ReduceStage():
            return PointBytes(large, sum(dtype.itemsize for each in stage.reductions for dtype in each.reducer.dtypes))
    assert_never(stage)


def _instructions(value: Value, fast: bool) -> int:
    """Of arithmetic. The outline counts loads and stores by their width, and leaves indices out."""
    match value:
        case SegmentTotal():
            return 2  # its fold, and a share of the shuffles; not measured
        case Compute():
            return cost(value.op, value.dtype, fast)
        case Read() | Immediate() | HostValue() | Position() | Binding() | Total() | PartialState() | RowValue():
            return 0
        case Addressed():
            return 0
    assert_never(value)


class StageFacts:
    def __init__(self, stage: Stage, frame: Frame, sizes: Sizes, target: Target) -> None:
        self.stage, self.frame, self.sizes, self.target = stage, frame, sizes, target
        self._symbols = frame.op.symbols(sizes)
        self.rows, self.cols = self.size(stage.row.extent), self.size(stage.col.extent)
        self._memory = Memory(frame)
        self._work: dict[bool, list[SweepWork]] = {}
        self._steps: dict[tuple[int, Var], int] = {}
        self._widths: dict[tuple[int, bool, bool], float] = {}
        self._by_rows: Stage | None = None
        self.transposition: Transposition | None = stage.transposition
        self.inner_rows, self.column_partials = 1, 0
        match stage:
            case PointwiseStage():
                self._by_rows = stage.by_rows
            case ReduceStage():
                self.inner_rows, self.column_partials = self.size(stage.inner_rows), len(stage.columns)
            case _:
                assert_never(stage)

    def size(self, index: Index) -> int:
        return index.evaluate(self._symbols)

    def view(self, stage: Stage) -> StageFacts:
        return StageFacts(stage, self.frame, self.sizes, self.target)

    @cached_property
    def by_rows(self) -> StageFacts | None:
        return self.view(self._by_rows) if self._by_rows else None

    @cached_property
    def turned(self) -> StageFacts | None:
        return self.view(self.transposition.stage) if self.transposition else None

    def footprint(self, item: Read | Write) -> int:
        """The distinct bytes that it touches."""
        if isinstance(item, Write):
            return self.rows * (self.cols // item.every if item in self.stage.writes else 1) * item.node.dtype.itemsize
        points = (self.rows if self.stage.row in item.axes else 1) * (self.cols if self.stage.col in item.axes else 1)
        elements = self.size(item.source.numel)
        if isinstance(item.source, Input):
            tensor = self.frame.op.inputs[item.source.position]
            for extent, stride in zip(tensor.shape, tensor.strides, strict=True):
                elements //= max(self.size(extent), 1) if self.size(stride) == 0 else 1
        return min(points, elements) * item.dtype.itemsize

    @cached_property
    def footprints(self) -> dict[Read | Write, int]:
        reads = [value for value in ordered(self.stage.roots) if isinstance(value, Read)]
        items: list[Read | Write] = [*reads, *self.stage.all_writes]
        return {item: self.footprint(item) for item in items}

    @cached_property
    def bytes(self) -> int:
        return sum(self.footprints.values())

    @cached_property
    def values(self) -> int:
        """How many the stage computes at a point. Its code has a copy of them for each vector of a thread's chunk."""
        return len(ordered(self.stage.roots))

    def loaded_bytes(self, points: int) -> int:
        """Of the large operands, at that many points. A point counts as at least one byte."""
        return max(point_bytes(self.stage).reads, 1) * points

    @cached_property
    def itemsize(self) -> int:
        """The largest among the streams."""
        return max((access.buffer.dtype.itemsize for access in self.streams), default=4)

    @cached_property
    def streams(self) -> list[Access]:
        """The accesses that carry the traffic: up to 16 that move an eighth of the largest's bytes (not measured)."""
        return [self._memory.access(item) for item in self._carriers]

    @cached_property
    def _carriers(self) -> list[Read | Write]:
        sizes = self.footprints.items()
        points = [(item, size) for item, size in sizes if isinstance(item, Read) or item in self.stage.writes]
        most = max((size for _, size in points), default=0)
        return [item for item, size in points if size * 8 >= most][:16]

    def _step(self, access: Access, var: Var) -> int:
        """Elements from the first point to the next one along `var`."""
        if (id(access), var) not in self._steps:
            offset = self.frame.on_host(access.offset)
            origin = {leaf.name: 0 for leaf in offset.leaves} | self._symbols
            self._steps[id(access), var] = abs(offset.evaluate(origin | {var.name: 1}) - offset.evaluate(origin))
        return self._steps[id(access), var]

    @cached_property
    def across(self) -> bool:
        """Whether memory runs along the rows, so that neighbouring threads should take neighbouring rows."""
        votes = 0
        for item in self._carriers:
            access = self._memory.access(item)
            gathered = item.axes if isinstance(item, Read) and item.args else frozenset()
            # An axis that moves a read only through a gathered index moves it anywhere.
            by_row, by_col = (
                self._step(access, var) or (math.inf if var in gathered else 0)
                for var in (self.stage.row, self.stage.col)
            )
            if by_row and by_col:
                votes += access.buffer.dtype.itemsize * (1 if by_row < by_col else -1)
        return votes > 0

    def scattered(self, across: bool) -> bool:
        """Whether neighbouring lanes land in different sectors of some stream."""
        var = self.stage.row if across else self.stage.col
        return any(self._step(access, var) * access.buffer.dtype.itemsize > 64 for access in self.streams)

    def natural_vector(self, across: bool) -> int:
        """The vector that gives the widest operand 16 bytes."""
        var = self.stage.row if across else self.stage.col
        steps = [(self._step(access, var), access.buffer.dtype.itemsize) for access in self.streams]
        widest = max((step * size for step, size in steps if step in (1, 2, 4, 8)), default=WIDEST_ACCESS)
        return max(1, WIDEST_ACCESS // widest)

    def access_bytes(self, vector: int, across: bool = False, peel: bool = True) -> float:
        """The width of the streams' accesses: total bytes over the number of accesses."""
        if (vector, across, peel) not in self._widths:
            var = self.stage.row if across else self.stage.col
            shifts = peel and vector > 1 and not across and self.stage.may_peel
            anchor = choose_anchor(self.stage, self.streams, vector) if shifts else None
            count = sum(1 / access.pattern(var, vector, anchor)[1] for access in self.streams)
            total = sum(access.buffer.dtype.itemsize for access in self.streams)
            self._widths[vector, across, peel] = total / count if count else 1
        return self._widths[vector, across, peel]

    def vector(self, across: bool = False) -> int:
        """The natural vector, narrowed for as long as that makes no access narrower."""
        vector = self.natural_vector(across)
        if self.stage.follows_tree and not across:  # each vector costs a butterfly
            return vector
        while vector > 1 and self.access_bytes(vector // 2, across) >= self.access_bytes(vector, across):
            vector //= 2
        return vector

    def peels(self, vector: int) -> bool:
        """Whether shifting each row to an aligned start would widen any access."""
        return self.access_bytes(vector) != self.access_bytes(vector, peel=False)

    @cached_property
    def online(self) -> bool:
        return has_online_form(self.stage)

    @cached_property
    def broadcasts(self) -> int:
        """Bytes at a point of the operands that vary along a row but are the same for all rows."""
        reads = [item for item in self.footprints if isinstance(item, Read) and not self.stage.is_large(item)]
        return sum(read.dtype.itemsize for read in reads if self.stage.col in read.axes)

    def work(self, online: bool = False) -> list[SweepWork]:
        if online not in self._work:
            self._work[online] = [self._sweep_work(sweep) for sweep in arrange(self.stage, online)]
        return self._work[online]

    def _sweep_work(self, sweep: Sweep) -> SweepWork:
        def fixed(value: Value) -> bool:
            return self.stage.col not in value.axes

        values = [value for value in ordered(sweep.roots, fixed) if not fixed(value)]
        reads = [value for value in values if isinstance(value, Read)]
        fast = self.frame.op.fast
        instructions = sum(_instructions(value, fast) for value in values)
        for fold in sweep.folds + sweep.columns:
            # Counted from the source, not measured.
            extra = {"softmax": 2 + cost("exp", fold.reducer.dtype, fast), "welford": 2, "argmax": 6, "argmin": 6}
            instructions += 1 + extra.get(fold.reducer.kind, 0)
        return SweepWork(
            {read: self.footprint(read) for read in reads},
            sum(read.dtype.itemsize for read in reads if self.stage.is_large(read)),
            sum(write.node.dtype.itemsize for write in sweep.writes if write.every == 1),
            instructions,
            sum(len(fold.reducer.dtypes) for fold in sweep.folds),
        )
