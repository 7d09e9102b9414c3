"""A stage: the work of one scheduled kernel, on a domain of rows (kept) and columns (reduced)."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..graph import Input, Node, Reduce
from ..index import ONE, ZERO, Index, Var
from ..op import Op, contiguous_strides
from ..reducers import Reducer
from .values import Read, Value


@dataclass(frozen=True, eq=False)
class Reduction:
    node: Reduce
    reducer: Reducer
    source: Value
    element: tuple[Value, ...]  # what the reducer absorbs: the source, its two factors, or the source and its position
    total: Value


@dataclass(frozen=True, eq=False)
class Write:
    """Stores `value` in `Op.outputs[output]`, or in the workspace of `node` when `output` is None."""

    node: Node
    output: int | None
    coords: tuple[Index, ...]
    value: Value


@dataclass(frozen=True)
class Transposition:
    """`stage` has the outputs' fast axis along its columns, and `turned` reads run along `run` consecutive rows."""

    stage: Stage
    run: Index
    turned: frozenset[Read]


@dataclass(eq=False)
class Stage:
    """All kept axes are fused into `row`, and all reduced axes into `col`. A pointwise stage has one row."""

    row: Var
    col: Var
    inner_rows: Index = ONE  # rows under one index of the outermost kept axis
    reductions: list[Reduction] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)  # at every point
    row_writes: list[Write] = field(default_factory=list)  # once a row
    columns: list[Reduction] = field(default_factory=list)  # reductions over the rows, of which it keeps partials
    finish: Stage | None = None  # combines those partials; its rows are this stage's columns
    # Other views of a pointwise stage.
    by_rows: Stage | None = None
    transposition: Transposition | None = None

    def is_large(self, value: Value) -> bool:
        """Whether `value` varies along every axis of the domain, as a broadcast operand does not."""
        return all(var in value.axes or var.hi == 0 for var in (self.row, self.col))

    @property
    def roots(self) -> list[Value]:
        elements = [value for reduction in self.reductions + self.columns for value in reduction.element]
        return elements + [write.value for write in self.writes + self.row_writes]


def offset_of(coords: tuple[Index, ...], strides: tuple[Index, ...]) -> Index:
    return sum((coord * stride for coord, stride in zip(coords, strides, strict=True)), ZERO)


def tuned_offset(op: Op, read: Read) -> Index:
    """Where a read lands, in the layout that the op is tuned for."""
    source = read.source
    strides = op.inputs[source.position].strides if isinstance(source, Input) else contiguous_strides(source.shape)
    return offset_of(read.coords, strides)
