"""Scalar values: what a graph node is at one point of a kernel's domain, with all views pushed into the reads."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ..core.dtypes import DType
from ..core.folding import Number
from ..core.index import Index, Symbol, Var
from ..core.traversal import post_order
from ..graph.nodes import BaseNode, Put, Reduce, RowWise

_TRACKED_READS = 32  # enough to tell whether two values share an operand; keeping all would be quadratic


@dataclass(eq=False, repr=False)
class BaseValue:
    """Annotate with `Value`."""

    dtype: DType
    args: tuple[Value, ...]
    # Summaries of everything below, so that the planner never walks a value twice.
    axes: frozenset[Symbol] = field(init=False)  # the domain's variables that it varies with
    reads: tuple[Read, ...] = field(init=False)  # the first few
    after: int = field(init=False)  # the last stage whose stored results it reads
    uses_total: bool = field(init=False)

    def __post_init__(self) -> None:
        self.axes = frozenset().union(*[arg.axes for arg in self.args])
        self.reads = tuple(dict.fromkeys([read for arg in self.args for read in arg.reads]))[:_TRACKED_READS]
        self.after = max([arg.after for arg in self.args], default=-1)
        self.uses_total = any(arg.uses_total for arg in self.args)


@dataclass(eq=False, repr=False)
class Immediate(BaseValue):
    """A constant."""

    number: Number


@dataclass(eq=False, repr=False)
class HostValue(BaseValue):
    """The host scalar `Op.scalars[position]`."""

    position: int


@dataclass(eq=False, repr=False)
class Position(BaseValue):
    """An index used as a number. Its `args`, like a read's, are the bindings that the index mentions."""

    index: Index


@dataclass(frozen=True, eq=False, repr=False)
class WrittenOutput(BaseNode):
    """`Op.outputs[output]` as something to read, once the stage with the number `writer` has written it."""

    output: int
    writer: int


@dataclass(eq=False, repr=False)
class Read(BaseValue):
    """An element of an input, a workspace or an output; 0 unless every guard is at least 0."""

    source: BaseNode
    coords: tuple[Index, ...]
    guards: tuple[Index, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reads = (self, *self.reads)


@dataclass(eq=False, repr=False)
class Binding(BaseValue):
    """Makes its one argument, a gathered index or a long coordinate, usable in coordinates as `var`."""

    var: Var


@dataclass(eq=False, repr=False)
class Compute(BaseValue):
    """A scalar function of its arguments."""

    op: str


@dataclass(eq=False, repr=False)
class Total(BaseValue):
    """The result of one of this kernel's own reductions, for the current row."""

    node: Reduce


@dataclass(eq=False, repr=False)
class SegmentTotal(BaseValue):
    """The reduction of its one argument over the segment of the row that the current point is in."""

    node: Reduce


@dataclass(eq=False, repr=False)
class PartialState(BaseValue):
    """One component of a reducer's unfinished state, which lowering stores for a later launch."""


@dataclass(eq=False, repr=False)
class RowValue(BaseValue):
    """What one of this kernel's own row-wise nodes is at the current point. Lowering computes it for a whole chunk.

    A scan's `args` are its term and its carry: the total of the row before this block's share, a `RowValue` too.
    """

    node: RowWise


@dataclass(eq=False, repr=False)
class Addressed(BaseValue):
    """Its first argument, on its way to `coords` in the memory of `put`. It is only ever the value of a `Write`.

    Its other arguments are the bindings that `coords` and `guards` mention. It is stored if no guard is negative.
    """

    put: Put
    coords: tuple[Index, ...]
    guards: tuple[Index, ...]


Value = (
    Immediate
    | HostValue
    | Position
    | Read
    | Binding
    | Compute
    | Total
    | SegmentTotal
    | PartialState
    | RowValue
    | Addressed
)
"""To add a kind, put it here: mypy then lists every `match` that must handle it."""


def ordered(roots: Iterable[Value], stop: Callable[[Value], bool] = lambda value: False) -> list[Value]:
    """The roots and what they need, arguments first. A value that `stop` accepts is listed but not entered."""
    return post_order(roots, lambda value: () if stop(value) else value.args)


def frontier(roots: Iterable[Value], inside: Callable[[Value], bool]) -> list[Value]:
    """The outermost values that `inside` accepts and that are worth keeping in a buffer."""

    def keep(value: Value) -> bool:
        return not isinstance(value, Binding | Immediate | Addressed) and inside(value)

    return [value for value in ordered(roots, keep) if keep(value)]
