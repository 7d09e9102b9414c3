"""Makes graph nodes, sharing equal ones and leaving out those that do nothing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ..core.casts import convert
from ..core.coordinates import flatten, unflatten
from ..core.dtypes import DType
from ..core.folding import Number
from ..core.index import ZERO, Apply, Index, Symbol, never_negative, product
from ..core.scalar import SCALAR_FUNCTIONS, result_type
from ..graph.nodes import Concat, Constant, Gather, Iota, Map, Node, Reduce, Shape, View, axis_var, own_coords
from .limits import MAX_EXPANDED_NODES, check_limit

# Terms substituted while merging views of views, in one program: about half a second. Later views stay apart.
_MOST_SUBSTITUTIONS = 10_000


class GraphBuilder:
    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._substitutions = 0
        self._exact: dict[Node, DType] = {}  # f32 nodes whose values are those of a narrower float

    def node(self, kind: type[Node], dtype: DType, shape: Shape, *fields: Any) -> Node:
        key = (kind, dtype, shape, repr(fields) if kind is Constant else fields)
        node = self._nodes.get(key)
        if node is None:
            check_limit(len(self._nodes) + 1, MAX_EXPANDED_NODES, "with its functions expanded, the graph has {} nodes")
            node = self._nodes[key] = kind(dtype, shape, *fields)
        return node

    def constant(self, value: Number, dtype: DType, shape: Shape = ()) -> Node:
        return self.node(Constant, dtype, shape, convert(value, dtype))

    def iota(self, value: Index, shape: Shape = ()) -> Node:
        if value.value is not None:
            return self.constant(value.value, DType.I64, shape)
        return self.node(Iota, DType.I64, shape, value)

    def cast(self, x: Node, dtype: DType) -> Node:
        if x.dtype is dtype:
            return x
        if isinstance(x, Constant):
            return self.constant(x.value, dtype, x.shape)
        if isinstance(x, Map) and x.op == "cast" and self._is_exact(x.args[0], x.dtype) and x.args[0].dtype is dtype:
            return x.args[0]
        result = self.node(Map, dtype, x.shape, "cast", (x,))
        if dtype is DType.F32 and x.dtype.compute is dtype and x.dtype.row.store_casts:
            self._exact[result] = x.dtype
        return result

    def _is_exact(self, x: Node, dtype: DType) -> bool:
        if isinstance(x, Constant):
            return convert(x.value, dtype) == x.value
        return self._exact.get(x) is dtype

    def map(self, op: str, *args: Node | Number, shape: Shape | None = None) -> Node:
        """Numbers take the type of the last node, and operands are broadcast to `shape` or to the highest rank."""
        given = [arg for arg in args if isinstance(arg, Node)]
        shape = max((node.shape for node in given), key=len) if shape is None else shape
        nodes = [arg if isinstance(arg, Node) else self.constant(arg, given[-1].dtype) for arg in args]
        row, dtype = SCALAR_FUNCTIONS[op], result_type(op, tuple(node.dtype for node in nodes))
        values = [node.value for node in nodes if isinstance(node, Constant)]
        if row.fold and row.folds_in(dtype) and len(values) == len(nodes) and nodes[-1].dtype.is_float:
            return self.constant(row.fold(*values), dtype, shape)
        result = self.node(Map, dtype, shape, op, tuple(self.broadcast(node, shape) for node in nodes))
        if row.selects:
            operands = nodes[op == "where" :]
            narrow = next((self._exact[node] for node in operands if node in self._exact), None)
            if narrow is not None and all(self._is_exact(node, narrow) for node in operands):
                self._exact[result] = narrow
        return result

    def view(self, x: Node, shape: Shape, coords: Sequence[Index]) -> Node:
        coords = tuple(coords)
        if isinstance(x, Constant):
            return self.constant(x.value, x.dtype, shape)
        if isinstance(x, View | Iota):
            inner = x.coords if isinstance(x, View) else (x.value,)
            # Substituting one reshape's quotients into another's can double them each time.
            small = sum(len(coord.terms) for coord in inner) <= 64 and self._substitutions < _MOST_SUBSTITUTIONS
            if small and not (_divides(inner) and _divides(coords)):
                self._substitutions += sum(len(c.terms) for c in inner) * max([len(c.terms) for c in coords], default=0)
                values: dict[Symbol, Index] = {axis_var(k, extent): coords[k] for k, extent in enumerate(x.shape)}
                coords = tuple(coord.substitute(values) for coord in inner)
                if isinstance(x, Iota):
                    return self.iota(coords[0], shape)
                x = x.source
        if shape == x.shape and coords == own_coords(shape):
            return x
        return self.node(View, x.dtype, shape, x, coords)

    def place(self, x: Node, shape: Shape, axes: Sequence[int]) -> Node:
        """Axis `k` of `x` becomes `axes[k]` of `shape`, stretched if its length is 1."""
        own = own_coords(shape)
        return self.view(x, shape, [own[a] if n.hi > 1 else ZERO for a, n in zip(axes, x.shape, strict=True)])

    def broadcast(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.place(x, shape, range(len(shape) - len(x.shape), len(shape)))

    def reduce(self, kind: str, x: Node, axes: tuple[int, ...]) -> Node:
        positions = kind.startswith("arg")
        if not axes:
            return self.constant(0, DType.I64, x.shape) if positions else x
        shape = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
        return self.node(Reduce, DType.I64 if positions else x.dtype, shape, kind, x, axes)

    def concatenate(self, parts: Sequence[Node], shape: Shape, axis: int) -> Node:
        fitted = [self.broadcast(part, replaced(shape, axis, part.shape[axis])) for part in parts]
        fitted = [part for part in fitted if part.shape[axis] != ZERO] or fitted[:1]
        return fitted[0] if len(fitted) == 1 else self.node(Concat, parts[0].dtype, shape, tuple(fitted), axis)

    def gather(self, x: Node, index: Node, axis: int) -> Node:
        if isinstance(index, Iota) and never_negative(index.value) and never_negative(x.shape[axis] - 1 - index.value):
            return self.view(x, index.shape, replaced(own_coords(index.shape), axis, index.value))
        return self.node(Gather, x.dtype, index.shape, x, index, axis)


def replaced(items: Shape, position: int, item: Index) -> Shape:
    return (*items[:position], item, *items[position + 1 :])


@lru_cache(maxsize=1024)
def reshaped_coords(source: Shape, shape: Shape) -> tuple[Index, ...]:
    """Source coordinates. Runs of axes with equal products map separately, which keeps the divisions few."""
    if ZERO in source or ZERO in shape:
        return (ZERO,) * len(source)
    own, ends = own_coords(shape), {product(shape[:end]): end for end in range(len(shape) + 1)}
    coords: list[Index] = []
    start = 0
    for stop in range(1, len(source) + 1):
        end = len(shape) if stop == len(source) else ends.get(product(source[:stop]))
        if end is not None:
            coords += unflatten(flatten(own[start:end], shape[start:end]), source[len(coords) : stop])
            start = end
    return tuple(coords)


def _divides(coords: Sequence[Index]) -> bool:
    return any(isinstance(atom, Apply) and not atom.on_host for c in coords for term, _ in c.terms for atom in term)
