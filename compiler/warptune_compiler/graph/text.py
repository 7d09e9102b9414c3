"""The graph as text that reads like Python."""

from __future__ import annotations

import re
from typing import assert_never

from ..core.index import Index
from .nodes import (
    Concat,
    Constant,
    Gather,
    Input,
    Iota,
    Map,
    Node,
    Put,
    Reduce,
    RowWise,
    Scalar,
    Shape,
    View,
    topological,
)
from .op import Op


def format_index(op: Op, index: Index) -> str:
    return re.sub(r"size(\d+)", lambda match: op.sizes[int(match[1])].name, repr(index))


def format_shape(op: Op, shape: Shape) -> str:
    return f"[{', '.join(format_index(op, extent) for extent in shape)}]"


def format_graph(op: Op) -> str:
    """One node a line. `i0`, `i1`, ... are the coordinates of the node being defined."""
    names: dict[Node, str] = {}
    lines = [f"require {format_index(op, need.holds)} >= 0" for need in op.requirements]
    for node in topological(op.results):
        names[node] = f"%{len(names)}"
        lines.append(f"{names[node]}: {node.dtype}{format_shape(op, node.shape)} = {_definition(op, node, names)}")
    for position, node in zip(op.written, op.results, strict=True):
        lines.append(f"{'update' if position in op.updates else 'output'} {op.tensors[position].name} = {names[node]}")
    return "\n".join(lines) + "\n"


def _definition(op: Op, node: Node, names: dict[Node, str]) -> str:
    operands = ", ".join(names[operand] for operand in node.operands)
    match node:
        case Input():
            return f"input {op.inputs[node.position].name}"
        case Scalar():
            return f"scalar {op.scalars[node.position].name}"
        case Constant():
            return repr(node.value)
        case Iota():
            return format_index(op, node.value)
        case Map():
            return f"{node.op}({operands})"
        case View():
            return operands + format_shape(op, node.coords)
        case Concat():
            return f"concatenate([{operands}], axis={node.axis})"
        case Gather():
            return f"take_along_axis({operands}, axis={node.axis})"
        case Put():
            indices = [f", i{k} = {names[index]}" for k, index in enumerate(node.indices, len(node.value.shape))]
            base = names[node.base] if node.base else "empty"
            return f"put({base}{format_shape(op, node.coords)} = {names[node.value]}{''.join(indices)})"
        case Reduce():
            return f"{node.kind}({operands}, axes={list(node.axes)})"
        case RowWise():
            return f"{node.kind}({operands}, axis={node.axis})"
    assert_never(node)
