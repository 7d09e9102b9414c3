"""The op as a graph of immutable tensor values.

Nodes compare by identity, and the front end shares equal ones. Nothing is implicit: broadcasts are `View`s, and
promotions and roundings are "cast" `Map`s. Graphs can be 10,000 nodes deep, so walk them with `topological`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import assert_never

from ..core.dtypes import DType
from ..core.index import Index, Symbol, Var, product
from ..core.traversal import post_order

Shape = tuple[Index, ...]


@lru_cache(maxsize=4096)
def axis_var(axis: int, extent: Index) -> Var:
    """The variable that stands for a node's own coordinate in `View.coords` and `Iota.value`."""
    return Var(f"i{axis}", extent)


def own_coords(shape: Shape) -> tuple[Index, ...]:
    return tuple(axis_var(axis, extent).index for axis, extent in enumerate(shape))


@cache
def size_symbol(position: int) -> Symbol:
    """The symbol of `Op.sizes[position]`. Users' names never enter the graph."""
    return Symbol(f"size{position}")


@dataclass(frozen=True, eq=False, repr=False)
class BaseNode:
    """A tensor. Annotate with `Node`, unless a workspace that is no part of the graph will do too."""

    dtype: DType
    shape: Shape

    @property
    def operands(self) -> tuple[Node, ...]:
        return ()

    @cached_property
    def numel(self) -> Index:
        return product(self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Input(BaseNode):
    position: int


@dataclass(frozen=True, eq=False, repr=False)
class Scalar(BaseNode):
    """`Op.scalars[position]`: f64 or i64, of shape (). The planner adds more, of any shape, that the host computes."""

    position: int


@dataclass(frozen=True, eq=False, repr=False)
class Constant(BaseNode):
    """`value` everywhere. It is already exact in `dtype`."""

    value: bool | int | float


@dataclass(frozen=True, eq=False, repr=False)
class Iota(BaseNode):
    """An i64 function of the node's own coordinates and the sizes: `arange`, or a dynamic size used as a number."""

    value: Index


@dataclass(frozen=True, eq=False, repr=False)
class Map(BaseNode):
    """A function of `core/scalar.py`, or a cast, on operands of this node's shape.

    Only "cast" and "bitcast" take or give f16, bf16 or fp8: a bf16 add is cast(add(cast(a), cast(b))).
    """

    op: str
    args: tuple[Node, ...]
    by_reciprocal: bool = False  # a division that need not be correctly rounded: the last step of `softmax`

    @property
    def operands(self) -> tuple[Node, ...]:
        return self.args


@dataclass(frozen=True, eq=False, repr=False)
class View(BaseNode):
    """`source[coords]`, with one coordinate for each source axis, in terms of `own_coords(shape)`. Always in range."""

    source: Node
    coords: tuple[Index, ...]

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False, repr=False)
class Concat(BaseNode):
    """Two or more parts of this dtype, end to end along `axis`: a select between them."""

    parts: tuple[Node, ...]
    axis: int

    @property
    def operands(self) -> tuple[Node, ...]:
        return self.parts


@dataclass(frozen=True, eq=False, repr=False)
class Gather(BaseNode):
    """`take_along_axis(source, index, axis)`: `index` is i64 of this shape, and `source` differs only along `axis`.

    Negative indices wrap once. Out of range gives NaN, or 0 for integers and bools.
    """

    source: Node
    index: Node
    axis: int

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.source, self.index)


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(BaseNode):
    """A reduction that drops the sorted `axes`; `keepdims` is a `View` on top.

    `kind` is sum, prod, max, min, argmax or argmin; any and all are max and min of bools. The source is never f16, bf16
    or fp8. The result has the source's dtype, except that argmax and argmin give the row-major position within `axes`
    as i64. An empty reduction gives the identity (-inf for a float max), unless `Op.requirements` refuses it.
    """

    kind: str
    source: Node
    axes: tuple[int, ...]
    pairwise: bool = False  # it must follow the column tree, over the row-major position within `axes`

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.source,)

    @cached_property
    def extent(self) -> Index:
        return product(self.source.shape[axis] for axis in self.axes)

    @property
    def takes_any_order(self) -> bool:
        """Whether its elements may be combined in groups first. Positions would be lost, and so would a fixed order."""
        return not self.kind.startswith("arg") and not self.pairwise

    def kept(self, coords: tuple[Index, ...]) -> tuple[Index, ...]:
        """The coordinates of the result that an element of the source goes into."""
        return tuple(coord for axis, coord in enumerate(coords) if axis not in self.axes)


@dataclass(frozen=True, eq=False, repr=False)
class RowWise(BaseNode):
    """A function of each whole row along `axis`, the only axis on which its shape may differ from the source's.

    | `kind` | gives | source |
    |---|---|---|
    | cumsum, cumprod | inclusive running totals, in the source's dtype | i64, f32 or f64 |
    | top_values | the largest, descending, with NaN first | a number of 32 or 64 bits |
    | top_indices | their positions, as i64; among equal values, the lower first | likewise |
    | bincount | as i64, how often each position of this node's axis occurs in the row | i32 or i64 |
    """

    kind: str
    source: Node
    axis: int

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.source,)

    @property
    def is_scan(self) -> bool:
        return self.kind in ("cumsum", "cumprod")

    @property
    def extent(self) -> Index:
        """Of a row of the source."""
        return self.source.shape[self.axis]


@dataclass(frozen=True, eq=False, repr=False)
class Put(BaseNode):
    """`base` with each element of `value` written at its `coords`, in the memory that held `base`.

    `coords` are in terms of `own_coords(value.shape + lengths)`, whose last ones stand for the `indices`. Those are
    i64, have the shape of `value`, and follow a gather's rule: one that is out of range writes nothing.
    """

    base: Input | Put | None  # None if `value` is the whole tensor
    value: Node
    indices: tuple[Node, ...]
    lengths: Shape  # of the axis that each index moves along
    coords: tuple[Index, ...]
    home: int | None  # the memory: a position in `Op.tensors`, or None for a workspace

    @property
    def operands(self) -> tuple[Node, ...]:
        return (self.value, *self.indices, *([self.base] if self.base else []))

    @property
    def chain(self) -> list[Put]:
        """The writes to this memory, from the first to this one."""
        puts = [self]
        while isinstance(earlier := puts[-1].base, Put):
            puts.append(earlier)
        return puts[::-1]


Node = Input | Scalar | Constant | Iota | Map | View | Concat | Gather | Reduce | RowWise | Put
"""To add a kind, put it here: mypy then lists every `match` that must handle it."""


def with_operands(node: Node, operands: tuple[Node, ...]) -> Node:
    if operands == node.operands:
        return node
    match node:
        case Map():
            return replace(node, args=operands)
        case Concat():
            return replace(node, parts=operands)
        case Gather():
            return replace(node, source=operands[0], index=operands[1])
        case View() | Reduce() | RowWise():
            return replace(node, source=operands[0])
        case Put():
            value, *indices = operands[: 1 + len(node.indices)]
            base = operands[-1] if node.base else None
            assert isinstance(base, Input | Put | None)
            return replace(node, value=value, indices=tuple(indices), base=base)
        case Input() | Scalar() | Constant() | Iota():
            return node
    assert_never(node)


def interleave(node: Reduce, kept: Sequence[Index], reduced: Sequence[Index]) -> tuple[Index, ...]:
    """Coordinates in the reduction's source."""
    rest, along = iter(kept), iter(reduced)
    return tuple(next(along if axis in node.axes else rest) for axis in range(len(node.source.shape)))


def topological(roots: Iterable[Node]) -> list[Node]:
    """Every node that the roots need, operands first, in an order that depends on structure alone."""
    return post_order(roots, lambda node: node.operands)


def home_of(node: BaseNode) -> int | None:
    """The position in `Op.tensors` of the memory in which an input lies, or a write lands."""
    return node.position if isinstance(node, Input) else node.home if isinstance(node, Put) else None
