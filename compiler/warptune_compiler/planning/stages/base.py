"""What all stages share. A stage is the work of one scheduled kernel, on a domain of rows and columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from ...core.index import ZERO, Index, Var
from ...graph.nodes import BaseNode, Input
from ...graph.op import Op, contiguous_strides
from ..values import Read, Value


@dataclass(frozen=True, eq=False)
class Write:
    """Stores `value` in `Op.outputs[output]`, or in the workspace of `node` when `output` is None."""

    node: BaseNode
    output: int | None
    coords: tuple[Index, ...]
    value: Value
    is_part: bool = field(default=False, kw_only=True)  # other stages write the node's other elements
    every: int = field(default=1, kw_only=True)  # among a stage's `writes`, it is made once in so many columns


@dataclass(eq=False)
class BaseStage(ABC):
    row: Var
    col: Var
    writes: list[Write] = field(default_factory=list, kw_only=True)  # at every point

    def is_large(self, value: Value) -> bool:
        """Whether `value` varies along every axis of the domain, as a broadcast operand does not."""
        return all(var in value.axes or var.hi == 0 for var in (self.row, self.col))

    @property
    def follows_tree(self) -> bool:
        """Whether it has a sum whose order is fixed; see `lowering/tree_sweeper.py`."""
        return False

    @property
    @abstractmethod
    def point_roots(self) -> list[Value]:
        """The values that it needs at every point."""

    @property
    @abstractmethod
    def roots(self) -> list[Value]:
        """Those, and any others that it writes."""

    @property
    @abstractmethod
    def all_writes(self) -> list[Write]:
        """`writes`, and any that happen less often than at every point."""

    @property
    @abstractmethod
    def may_peel(self) -> bool:
        """Whether each row may visit its columns in a rotated order of its own, to align its vectors."""

    @property
    @abstractmethod
    def form(self) -> tuple[object, ...]:
        """What it does, apart from sizes. A schedule means the same for two stages of one form."""


def offset_of(coords: tuple[Index, ...], strides: tuple[Index, ...]) -> Index:
    return sum((coord * stride for coord, stride in zip(coords, strides, strict=True)), ZERO)


def tuned_offset(op: Op, read: Read) -> Index:
    """Where a read lands, in the layout that the op is tuned for."""
    source = read.source
    strides = op.inputs[source.position].strides if isinstance(source, Input) else contiguous_strides(source.shape)
    return offset_of(read.coords, strides)
