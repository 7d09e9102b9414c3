"""Puts a call of the region op in a region's place. Views around it turn the graph's tensors into the spec's."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg
from torch.utils._sympy.functions import FloorDiv

from .region_op import REGION, REGION_WITH_HOST
from .sketch import Sketch
from .steps import RuntimeNumber, Size, size_of
from .translate import Translation

aten = torch.ops.aten


def scalar_order(translation: Translation, sources: Sequence[Any]) -> list[int]:
    """The positions of the run-time numbers, as the op takes them: tensors last."""
    return sorted(translation.scalars, key=lambda position: sources[position].is_tensor)


def sizes_needed(sketch: Sketch, translation: Translation) -> Iterable[Size]:
    """What the views around the call are given."""
    yield from translation.carried
    for position, shape in zip(sketch.inputs, translation.input_shapes, strict=True):
        yield from shape if shape != _memory_shape(sketch, position) else ()
    for position, shape in zip(sketch.outputs, translation.output_shapes, strict=True):
        yield from sketch.form(position).shape if shape != _memory_shape(sketch, position) else ()


def _memory_shape(sketch: Sketch, position: int) -> list[Size]:
    form = sketch.form(position)
    return [form.shape[dim] for dim in form.memory_order]


class Splicer:
    """Inductor works out the new tensors' fake values after the pass."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._replaced: dict[Node, Node] = {}
        self._sizes: dict[Size, Node | tuple[Node, int]] = {}  # a node, or a dimension of one
        for node in graph.find_nodes(op="placeholder"):
            if isinstance(value := node.meta.get("val"), torch.SymInt):
                self._sizes[size_of(value)] = node
            elif isinstance(value, torch.Tensor) and not value.is_nested:
                for dim, length in enumerate(value.shape):
                    if type(length) is not int:
                        self._sizes.setdefault(size_of(length), (node, dim))

    def can_compute(self, size: Size) -> bool:
        if type(size) is int or size.is_Integer or size in self._sizes:
            return True
        return _operator(size) is not None and all(map(self.can_compute, size.args))

    def _size(self, size: Size) -> Any:
        if type(size) is int or size.is_Integer:
            return int(size)
        if (known := self._sizes.get(size)) is not None:
            return self._size_node(aten.sym_size.int, *known) if isinstance(known, tuple) else known
        parts = [size.base] * int(size.exp) if size.is_Pow else size.args
        return reduce(lambda a, b: self._size_node(_operator(size), a, b), map(self._size, parts))

    def _size_node(self, function: Any, *arguments: Any) -> Node:
        """With its value: PyTorch 2.11 works out none for Python's operators, and then none for their users."""
        node, (first, second) = self._call(function, *arguments), map_arg(arguments, lambda each: each.meta["val"])
        node.meta["val"] = first.shape[second] if function is aten.sym_size.int else function(first, second)
        return node

    def _call(self, function: Any, *arguments: Any, **keywords: Any) -> Node:
        return self._graph.call_function(function, arguments, keywords)

    def splice(self, sketch: Sketch, sources: Sequence[Any], translation: Translation, text: str, last: Node) -> None:
        """The call goes where the region's `last` root was. The graph must be sorted afterwards."""
        with self._graph.inserting_before(last):
            inputs = [
                self._entering(self._current(sources[position]), sketch, position, shape)
                for position, shape in zip(sketch.inputs, translation.input_shapes, strict=True)
            ]
            device = last.meta["val"].device
            for length in translation.carried:
                inputs.append(
                    self._call(aten.empty.memory_format, [self._size(length), 0], dtype=torch.uint8, device=device)
                )
            scalars: list[RuntimeNumber] = [sources[position] for position in scalar_order(translation, sources)]
            numbers, on_host = (
                [self._current(s.node) for s in scalars if s.is_tensor == kind] for kind in (False, True)
            )
            if on_host:
                call = self._call(REGION_WITH_HOST, inputs, text, numbers, on_host)
            else:
                call = self._call(REGION, inputs, text, numbers)
            for number, (position, shape) in enumerate(zip(sketch.outputs, translation.output_shapes, strict=True)):
                old, new = (
                    sources[position],
                    self._leaving(self._call(operator.getitem, call, number), sketch, position, shape),
                )
                new.meta.update(old.meta)
                old.replace_all_uses_with(new)
                self._replaced[old] = new

    def _current(self, node: Node) -> Node:
        return self._replaced.get(node, node)

    def _entering(self, node: Node, sketch: Sketch, position: int, shape: list[Size]) -> Node:
        if (order := sketch.form(position).memory_order) != sorted(order):
            node = self._call(aten.permute.default, node, order)
        if shape != _memory_shape(sketch, position):
            node = self._call(aten.reshape.default, node, list(map(self._size, shape)))
        return node

    def _leaving(self, node: Node, sketch: Sketch, position: int, shape: list[Size]) -> Node:
        if shape != (wanted := _memory_shape(sketch, position)):
            node = self._call(aten.reshape.default, node, list(map(self._size, wanted)))
        if (order := sketch.form(position).memory_order) != sorted(order):
            node = self._call(aten.permute.default, node, [order.index(dim) for dim in range(len(order))])
        return node


def _operator(size: Size) -> Any:
    if size.is_Mul or (size.is_Pow and size.exp.is_Integer and size.exp > 0):
        return operator.mul
    return operator.add if size.is_Add else operator.floordiv if isinstance(size, FloorDiv) else None
