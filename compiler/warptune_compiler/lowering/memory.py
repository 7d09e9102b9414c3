"""The tensors and workspaces of one variant, and what its launches do with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..core.index import ONE, ZERO, Index, Var, ceil_div, product
from ..graph.nodes import BaseNode, Put, home_of
from ..graph.op import contiguous_strides
from ..guards import Frame
from ..loops import ir
from ..loops.passes.vectorize import LONGEST_STRIDE, widest
from ..planning.stages import Stage, Write, offset_of
from ..planning.values import Addressed, Read, WrittenOutput, ordered


@dataclass(frozen=True, eq=False, repr=False)
class Partials(BaseNode):
    """One component of a reducer's state, for each row and each block that shared the row."""


@dataclass(frozen=True)
class Access:
    """A read or write, with its offset in terms of the stage's row and column."""

    buffer: ir.Buffer
    offset: Index
    is_store: bool

    def pattern(self, var: Var, vector: int, anchor: Index | None = None) -> tuple[int | None, int]:
        """For vectors along `var`: the stride from lane to lane, and the elements that one access can move."""
        address = self.buffer.phase + self.offset
        stride, first = _along_vectors(address - address.constant, var, vector, anchor)
        if stride is None or not 0 < abs(stride) <= LONGEST_STRIDE:
            return stride, 1
        first += address.constant + min(stride, 0) * (vector - 1)
        first -= first.constant % abs(stride)  # it may be one member of an interleaved family
        return stride, widest(first, vector * abs(stride), self.buffer.dtype)


@lru_cache(maxsize=1024)
def _along_vectors(address: Index, var: Var, vector: int, anchor: Index | None) -> tuple[int | None, Index]:
    """The stride between lanes, if it is constant, and the address of lane 0. A stencil's reads all share one."""
    lane = Var("lane", max(vector, 2))
    start = Var("vector", ceil_div(var.extent, vector) + 1).index * vector - (anchor or ZERO)
    address = address.substitute({var: start + lane.index})
    stride = address.stride(lane)
    return (None, address) if stride is None else (stride.value, address - stride * lane.index)


def _whole_vectors(frame: Frame, position: int) -> int:
    """Above 1 for an input that nothing writes, and that is aligned vectors from end to end."""
    op, tensor = frame.op, frame.op.tensors[position]
    pairs = zip(frame.strides(position), contiguous_strides(tensor.shape), strict=True)
    if position >= len(op.inputs) or position in op.updates or any(own != dense for own, dense in pairs):
        return 1
    return widest(frame.phase(position), frame.sized(product(tensor.shape)).divisor, tensor.dtype)


class Memory:
    def __init__(self, frame: Frame) -> None:
        self.frame, op = frame, frame.op
        names = [f"in{i}" for i in range(len(op.inputs))] + [f"out{i}" for i in range(len(op.outputs))]
        self.tensors = [
            ir.Buffer(
                name,
                tensor.dtype,
                ir.Scope.GRID,
                phase=frame.phase(position),
                whole_vectors=_whole_vectors(frame, position),
            )
            for position, (name, tensor) in enumerate(zip(names, op.tensors, strict=True))
        ]
        self.workspaces: dict[BaseNode, ir.Buffer] = {}
        self._accesses: dict[Read | Write, Access] = {}

    def workspace(self, node: BaseNode) -> ir.Buffer:
        if node not in self.workspaces:
            self.workspaces[node] = ir.Buffer(f"work{len(self.workspaces)}", node.dtype, ir.Scope.GRID)
        return self.workspaces[node]

    @property
    def workspace_bytes(self) -> tuple[Index, ...]:
        sizes = [product(node.shape) * node.dtype.itemsize for node in self.workspaces]
        return tuple(self.frame.on_host(size) for size in sizes)

    @property
    def patched(self) -> frozenset[int]:
        """The buffers that writes land in, numbered through the tensors and then the workspaces."""
        writes = [item for item in self._accesses if isinstance(item, Write) and isinstance(item.value, Addressed)]
        buffers = [*self.tensors, *self.workspaces.values()]
        return frozenset(buffers.index(self._accesses[write].buffer) for write in writes)

    def access(self, item: Read | Write) -> Access:
        if item not in self._accesses:
            node, coords = item.source if isinstance(item, Read) else item.node, item.coords
            if isinstance(item, Read) and isinstance(node, WrittenOutput):
                position: int | None = len(self.frame.op.inputs) + node.output
            elif isinstance(item, Read):
                position = home_of(node)
            elif isinstance(item.value, Addressed):
                node, coords, position = item.value.put, item.value.coords, item.value.put.home
            else:
                position = None if item.output is None else len(self.frame.op.inputs) + item.output
            node = node.chain[0] if isinstance(node, Put) else node  # all versions share their memory
            buffer = self.workspace(node) if position is None else self.tensors[position]
            strides = contiguous_strides(node.shape) if position is None else self.frame.strides(position)
            offset = self.frame.sized(offset_of(coords, strides))
            self._accesses[item] = Access(buffer, offset, isinstance(item, Write))
        return self._accesses[item]

    def large_accesses(self, stage: Stage) -> list[Access]:
        values = ordered(stage.point_roots)
        reads = [value for value in values if isinstance(value, Read) and stage.is_large(value)]
        return [*map(self.access, stage.writes), *map(self.access, reads)]


def choose_anchor(stage: Stage, accesses: Sequence[Access], vector: int) -> Index | None:
    """The row address to align, so that the most bytes move in wide accesses; None if no shift would help.

    Stores count for more, since the cache that merges narrow loads does not merge narrow stores. The factor
    of 2.5 was not measured.
    """

    def wide_bytes(anchor: Index | None) -> float:
        widths = [access.pattern(stage.col, vector, anchor)[1] for access in accesses]
        return sum(
            access.buffer.dtype.itemsize * (2.5 if access.is_store else 1) * (1 - 1 / width)
            for access, width in zip(accesses, widths, strict=True)
        )

    anchors: dict[Index | None, Index | None] = {None: None}  # the first of those that are whole vectors apart
    for access in accesses[:8]:
        start = access.buffer.phase + access.offset.substitute({stage.col: ZERO})
        by_row_alone = all(leaf == stage.row or not isinstance(leaf, Var) for leaf in start.leaves)
        if access.offset.stride(stage.col) == ONE and by_row_alone and start.divisor % vector:
            anchors.setdefault(start - start.constant // vector * vector, start)
    return max(anchors.values(), key=wide_bytes) if len(anchors) > 1 else None
