"""What strategies need to know about a stage at the sizes being tuned."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, assert_never

from ..core.index import Apply, Index, Var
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
from .sectors import AccessPattern, Digit

_FAR = 2**20  # elements: a stride that leaves any sector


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
        self.memory = Memory(frame)
        self._work: dict[bool, list[SweepWork]] = {}
        self._steps: dict[tuple[int, Var, int], int] = {}
        self._views: dict[Stage, StageFacts] = {stage: self}
        self._patterns: dict[tuple[int, int, bool, bool], int] = {}
        self._anchors: dict[int, Index | None] = {}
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
        if stage not in self._views:
            self._views[stage] = StageFacts(stage, self.frame, self.sizes, self.target)
        return self._views[stage]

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
    def read_bytes(self) -> int:
        return sum(size for item, size in self.footprints.items() if isinstance(item, Read))

    @cached_property
    def row_write_bytes(self) -> int:
        return sum(self.footprints[write] for write in self.stage.all_writes if write not in self.stage.writes)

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
        return [self.memory.access(item) for item in self._carriers]

    @cached_property
    def _carriers(self) -> list[Read | Write]:
        sizes = self.footprints.items()
        points = [(item, size) for item, size in sizes if isinstance(item, Read) or item in self.stage.writes]
        most = max((size for _, size in points), default=0)
        return [item for item, size in points if size * 8 >= most][:16]

    def _offset(self, access: Access, point: dict[str, int]) -> int:
        offset = self.frame.on_host(access.offset)
        return int(offset.evaluate({leaf.name: 0 for leaf in offset.leaves} | self._symbols | point))

    def step(self, access: Access, var: Var, points: int = 1) -> int:
        """Elements from the first point to the one that many further along `var`."""
        key = id(access), var, points
        if key not in self._steps:
            self._steps[key] = abs(self._offset(access, {var.name: points}) - self._offset(access, {}))
        return self._steps[key]

    @cached_property
    def walks(self) -> list[AccessPattern]:
        """Of each stream."""
        return list(map(self._walk, self._carriers))

    def _walk(self, item: Read | Write) -> AccessPattern:
        access, size = self.memory.access(item), self.memory.access(item).buffer.dtype.itemsize
        siblings = [each for each in self.streams if (each.buffer, each.is_store) == (access.buffer, access.is_store)]
        gaps = {(each.offset - access.offset).value for each in siblings}
        before, after = (next(n for n in itertools.count() if sign * (n + 1) not in gaps) for sign in (-1, 1))
        gathered = item.axes if isinstance(item, Read) and item.args else frozenset()
        rows, cols = (self._digits(access, var, var in gathered) for var in (self.stage.row, self.stage.col))
        start = (self._offset(access, {}) - before) * size
        return AccessPattern(rows, cols, size, before + 1 + after, start, self.footprints[item], access.is_store)

    def _digits(self, access: Access, var: Var, gathered: bool) -> list[Digit]:
        """Each quotient of `var` starts one. An axis that moves a read only through its indices moves it anywhere."""
        extent, size = max(self.size(var.extent), 1), access.buffer.dtype.itemsize
        atoms = {atom for monomial, _ in access.offset.terms for atom in monomial if isinstance(atom, Apply)}
        divisors = [atom.args[1] for atom in atoms if atom.function == "div" and atom.args[0] == var.index]
        known = {self.size(self.frame.on_host(divisor)) for divisor in divisors}
        periods = [1, *sorted(period for period in known if 1 < period < extent)]
        return [
            Digit(period, -(-end // period), size * (self.step(access, var, period) or gathered * _FAR))
            for period, end in zip(periods, [*periods[1:], extent], strict=True)
        ]

    @cached_property
    def across(self) -> bool:
        """Whether memory runs along the rows, so that neighbouring threads should take neighbouring rows."""
        votes = 0
        for item in self._carriers:
            access = self.memory.access(item)
            gathered = item.axes if isinstance(item, Read) and item.args else frozenset()
            # An axis that moves a read only through a gathered index moves it anywhere.
            by_row, by_col = (
                self.step(access, var) or (math.inf if var in gathered else 0)
                for var in (self.stage.row, self.stage.col)
            )
            if by_row and by_col:
                votes += access.buffer.dtype.itemsize * (1 if by_row < by_col else -1)
        return votes > 0

    def natural_vector(self, across: bool) -> int:
        """The vector that gives the widest operand 16 bytes."""
        var = self.stage.row if across else self.stage.col
        steps = [(self.step(access, var), access.buffer.dtype.itemsize) for access in self.streams]
        widest = max((step * size for step, size in steps if step in (1, 2, 4, 8)), default=WIDEST_ACCESS)
        return max(1, WIDEST_ACCESS // widest)

    def width(self, access: Access, vector: int, across: bool, peel: bool) -> int:
        """The elements that one of a stream's accesses moves."""
        shifts = peel and vector > 1 and not across and self.stage.may_peel
        if shifts and vector not in self._anchors:
            self._anchors[vector] = choose_anchor(self.stage, self.streams, vector)
        anchor = self._anchors[vector] if shifts else None
        key = id(access), vector, across, anchor is not None
        if key not in self._patterns:
            self._patterns[key] = access.pattern(self.stage.row if across else self.stage.col, vector, anchor)[1]
        return self._patterns[key]

    def access_bytes(self, vector: int, across: bool = False, peel: bool = True) -> float:
        """The width of the streams' accesses: total bytes over the number of accesses."""
        count = sum(1 / self.width(access, vector, across, peel) for access in self.streams)
        return sum(access.buffer.dtype.itemsize for access in self.streams) / count if count else 1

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
