"""Composite functions. Each is one term, so its key stays the same however its expansion here changes.

A row in one of the three tables is all that a new one needs: the parser, the key and the printer follow from them.
An expansion gets its operands in the compute type, and its result is rounded once.

The planner finds online softmax and Welford's variance by their form, so keep to `sum(exp(v - max(v)))`, and to
`sum(d * d)` with `d = v - sum(v) / n`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

from ..core.dtypes import BOOL, F32, I32, I64, DType
from ..core.index import Index, product
from ..graph.nodes import Map, Node, Shape
from .graph_builder import GraphBuilder

Axes = tuple[int, ...]


@dataclass(frozen=True)
class ElementwiseRow:
    """A function of floats. Integers become f32 first."""

    expand: Callable[..., Node]  # of a graph builder and the operands
    arity: int = 1
    spelling: str = ""  # a format for the operands, if a spec does not call it by its name
    derivative: str = ""  # as in the table of scalar functions


@dataclass(frozen=True)
class ReductionRow:
    expand: Callable[..., Node]  # of a graph builder, the operand, the axes and, if it takes that, ddof
    result_type: Callable[[DType], DType]
    operand_type: Callable[[DType], DType] | None = None  # if it is not the result's
    needs_elements: bool = False  # it has no value over an empty axis
    takes_ddof: bool = False


def _silu(graph: GraphBuilder, x: Node) -> Node:
    return graph.map("mul", x, graph.map("sigmoid", x))


def _gelu(graph: GraphBuilder, x: Node) -> Node:
    do = graph.map
    return do("mul", do("mul", x, 0.5), do("add", do("erf", do("mul", x, math.sqrt(0.5))), 1))


def _gelu_tanh(graph: GraphBuilder, x: Node) -> Node:
    do, scale = graph.map, math.sqrt(2 / math.pi)
    inner = do("mul", x, do("add", do("mul", do("mul", x, x), 0.044715 * scale), scale))
    return do("mul", do("mul", x, 0.5), do("add", do("tanh", inner), 1))


def narrow_nextafter(graph: GraphBuilder, x: Node, toward: Node, dtype: DType, shape: Shape) -> Node:
    """An f32 that rounds to the neighbour of `x` in a narrow float: the step is more than half a gap, and below 1.5."""
    do, (digits, least, largest, _) = graph.map, dtype.format
    x, toward = (graph.broadcast(graph.cast(graph.cast(each, dtype), F32), shape) for each in (x, toward))
    step = do("maximum", do("mul", do("abs", x), 1.25 * 2.0**-digits), 2.0 ** (least + 1 - digits))
    moved = do("where", do("isinf", x), largest, do("add", x, do("copysign", step, do("sub", toward, x))))
    moved = do("where", do("eq", x, 0), moved, do("copysign", moved, x))
    return do("where", do("or", do("eq", x, toward), do("isnan", toward)), toward, moved)


def _primitive(kind: str, graph: GraphBuilder, x: Node, axes: Axes) -> Node:
    return graph.reduce(kind, x, axes)


def _spread(graph: GraphBuilder, reduced: Node, x: Node, axes: Axes) -> Node:
    """A reduction of `x`, broadcast back along its axes."""
    return graph.place(reduced, x.shape, [axis for axis in range(len(x.shape)) if axis not in axes])


@lru_cache(maxsize=1024)
def _elements(shape: Shape, axes: Axes) -> Index:
    return product(shape[axis] for axis in axes)


def _count(graph: GraphBuilder, x: Node, axes: Axes) -> Node:
    return graph.cast(graph.iota(_elements(x.shape, axes)), x.dtype)


def _mean(graph: GraphBuilder, x: Node, axes: Axes) -> Node:
    return graph.map("div", graph.reduce("sum", x, axes), _count(graph, x, axes))


def _var(graph: GraphBuilder, x: Node, axes: Axes, ddof: float) -> Node:
    do, count = graph.map, _count(graph, x, axes)
    deviation = do("sub", x, _spread(graph, _mean(graph, x, axes), x, axes))
    freedom = do("maximum", do("sub", count, ddof), 0) if ddof else count
    return do("div", graph.reduce("sum", do("mul", deviation, deviation), axes), freedom)


def _std(graph: GraphBuilder, x: Node, axes: Axes, ddof: float) -> Node:
    return graph.map("sqrt", _var(graph, x, axes, ddof))


def _exponentials(graph: GraphBuilder, x: Node, axes: Axes) -> tuple[Node, Node, Node]:
    """The maximum, `x` less that, and the sum of the exponentials of those differences."""
    top = graph.reduce("max", x, axes)
    shifted = graph.map("sub", x, _spread(graph, top, x, axes))
    return top, shifted, graph.reduce("sum", graph.map("exp", shifted), axes)


def _logsumexp(graph: GraphBuilder, x: Node, axes: Axes) -> Node:
    (top, _, total), do = _exponentials(graph, x, axes), graph.map
    return do("where", do("isinf", top), top, do("add", top, do("log", total)))


def _softmax(graph: GraphBuilder, x: Node, axes: Axes) -> Node:
    _, shifted, total = _exponentials(graph, x, axes)
    by_reciprocal = True
    operands = graph.map("exp", shifted), _spread(graph, total, x, axes)
    return graph.node(Map, x.dtype, x.shape, "div", operands, by_reciprocal)


def _log_softmax(graph: GraphBuilder, x: Node, axes: Axes) -> Node:
    _, shifted, total = _exponentials(graph, x, axes)
    return graph.map("sub", shifted, _spread(graph, graph.map("log", total), x, axes))


def float_type(dtype: DType) -> DType:
    return dtype if dtype.is_float else F32


def _total_type(dtype: DType) -> DType:
    return dtype if dtype.is_float else I64


def _ordered_type(dtype: DType) -> DType:
    return I32 if dtype is BOOL else dtype


_TANH = "tanh(x * (x * x * 0.035677408136300125 + 0.7978845608028654))"
_GELU_TANH_SLOPE = (
    f"g * 0.5 * (1 + {_TANH} + (1 - {_TANH} ** 2) * x * (x * x * 0.10703222440890037 + 0.7978845608028654))"
)

ELEMENTWISE = {
    "silu": ElementwiseRow(_silu, derivative="g * sigmoid(x) * (1 + x * (1 - sigmoid(x)))"),
    "gelu": ElementwiseRow(
        _gelu, derivative="g * (0.5 * (1 + erf(x * sqrt(0.5))) + x * exp(-0.5 * x * x) * 0.3989422804014327)"
    ),
    "gelu_tanh": ElementwiseRow(_gelu_tanh, spelling="gelu({}, approximate='tanh')", derivative=_GELU_TANH_SLOPE),
}

REDUCTIONS = {
    "sum": ReductionRow(partial(_primitive, "sum"), _total_type),
    "prod": ReductionRow(partial(_primitive, "prod"), _total_type),
    "max": ReductionRow(partial(_primitive, "max"), lambda dtype: dtype, needs_elements=True),
    "min": ReductionRow(partial(_primitive, "min"), lambda dtype: dtype, needs_elements=True),
    "any": ReductionRow(partial(_primitive, "max"), lambda dtype: BOOL),
    "all": ReductionRow(partial(_primitive, "min"), lambda dtype: BOOL),
    "argmax": ReductionRow(partial(_primitive, "argmax"), lambda dtype: I64, _ordered_type, needs_elements=True),
    "argmin": ReductionRow(partial(_primitive, "argmin"), lambda dtype: I64, _ordered_type, needs_elements=True),
    "mean": ReductionRow(_mean, float_type),
    "var": ReductionRow(_var, float_type, takes_ddof=True),
    "std": ReductionRow(_std, float_type, takes_ddof=True),
    "logsumexp": ReductionRow(_logsumexp, float_type),
}

NORMALISERS: dict[str, Callable[[GraphBuilder, Node, Axes], Node]] = {"softmax": _softmax, "log_softmax": _log_softmax}
