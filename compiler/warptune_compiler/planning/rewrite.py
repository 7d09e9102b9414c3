"""The arithmetic rewrites that the numerics permit. They happen once, on the graph, so every use sees the same bits."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from ..core.dtypes import DType
from ..core.host_arithmetic import HostProgram
from ..graph.nodes import Constant, Map, Node, Reduce, RowWise, Scalar, View, topological, with_operands
from ..graph.op import Op
from .lift import lift, uniform_nodes
from .long_rows import in_runs

_LARGEST_EXPONENT = {DType.F32: 126, DType.F64: 1022}


def exact_reciprocal(divisor: Constant) -> float | None:
    """For a power of two, the factor that gives the same bits as dividing by it."""
    fraction, exponent = math.frexp(divisor.value)
    return 1 / divisor.value if abs(fraction) == 0.5 and abs(exponent) < _LARGEST_EXPONENT[divisor.dtype] else None


def count_uses(results: tuple[Node, ...]) -> Counter[Node]:
    return Counter([*results, *(operand for node in topological(results) for operand in node.operands)])


@lru_cache(maxsize=64)
def rewrite(op: Op) -> tuple[tuple[Node, ...], HostProgram]:
    """The results as kernels compute them, and what the host computes first."""
    if op.batch_invariant:
        _, itemsize = max(((len(tensor.shape), tensor.dtype.itemsize) for tensor in op.inputs), default=(0, 0))
        results = in_runs(_make_invariant(op.results), itemsize)
    else:
        results = _cheapen(op.results, op.fast)
    return lift(results, tuple(scalar.dtype for scalar in op.scalars))


def _cheapen(results: tuple[Node, ...], fast: bool) -> tuple[Node, ...]:
    """Fuse products into sums, and multiply by reciprocals: in `softmax`, and under `fast` of a total or a scalar."""
    uses, order = count_uses(results), topological(results)
    uniform = uniform_nodes(order)
    new: dict[Node, Node] = {}
    reduced: set[Node] = set()
    scalars: set[Node] = set()  # uniform, and not known when the kernel is compiled
    reciprocals: dict[Node, tuple[Node, Node]] = {}
    for old in order:
        if isinstance(old, Reduce | RowWise) or not reduced.isdisjoint(old.operands):
            reduced.add(old)
        if old in uniform and (isinstance(old, Scalar) or not scalars.isdisjoint(old.operands)):
            scalars.add(old)
        node = with_operands(old, tuple(new[operand] for operand in old.operands))
        if isinstance(old, Map) and isinstance(node, Map) and node.dtype in _LARGEST_EXPONENT and old not in uniform:
            if node.op in ("add", "sub"):
                lone = [_is_product(arg) and uses[arg] == 1 and arg not in uniform for arg in old.args]
                node = _fuse_product(node, lone) if any(lone) else _subtract_where(node)
            elif node.op == "div" and old.args[1] in reduced:
                inexact = node.by_reciprocal or (fast and node.dtype is DType.F32)
                node = _multiply_instead(node, reciprocals) if inexact else node
            elif node.op == "div" and old.args[1] in scalars and fast and node.dtype is DType.F32:
                node = _multiply_instead(node, reciprocals, always=True)
        new[old] = node
    return tuple(new[result] for result in results)


def _map(op: str, *args: Node, dtype: DType | None = None) -> Map:
    return Map(dtype or args[-1].dtype, args[0].shape, op, args)


def _make_invariant(results: tuple[Node, ...]) -> tuple[Node, ...]:
    """Fix the order of sums. The choices of `_cheapen` depend on what is broadcast, and so on whether a size is 1."""
    new: dict[Node, Node] = {}
    reciprocals: dict[Node, tuple[Node, Node]] = {}
    for old in topological(results):
        node = with_operands(old, tuple(new[operand] for operand in old.operands))
        if isinstance(node, Reduce) and node.kind in ("sum", "prod") and node.dtype.is_float:
            node = replace(node, pairwise=True)
        elif isinstance(node, Map) and node.by_reciprocal:
            node = _multiply_instead(node, reciprocals, always=True)
        new[old] = node
    return tuple(new[result] for result in results)


def _is_product(node: Node) -> bool:
    return isinstance(node, Map) and node.op == "mul"


def _subtract_where(node: Map) -> Node:
    """`x - flag` as one predicated subtraction, which gives the same bits without turning the flag into a float."""
    x, flag = node.args
    if node.op != "sub" or not isinstance(flag, Map) or flag.op != "cast" or flag.args[0].dtype is not DType.BOOL:
        return node
    return _map("where", flag.args[0], _map("sub", x, Constant(node.dtype, node.shape, 1.0)), x)


def _fuse_product(node: Map, lone: list[bool]) -> Node:
    side = lone.index(True)
    (a, b), other = node.args[side].operands, node.args[1 - side]
    if node.op == "sub":
        a, other = (_map("neg", a), other) if side else (a, _map("neg", other))
    return _map("fma", a, b, other)


def _multiply_instead(node: Map, reciprocals: dict[Node, tuple[Node, Node]], always: bool = False) -> Node:
    x, divisor = node.args
    views = []
    while isinstance(divisor, View):
        views.append(divisor)
        divisor = divisor.source
    if divisor.numel == node.numel and not always:
        return node
    if divisor not in reciprocals:
        reciprocals[divisor] = _scaled_reciprocal(divisor)
    for factor in reciprocals[divisor]:
        for view in reversed(views):
            factor = replace(view, source=factor)
        x = _map("mul", x, factor)
    return x


def _scaled_reciprocal(divisor: Node) -> tuple[Node, Node]:
    """A power of two `s` and `1 / (divisor * s)`, chosen so that the latter is a normal number."""

    def power(exponent: int) -> Node:
        return Constant(divisor.dtype, divisor.shape, 2.0**exponent)

    size, limit = _map("abs", divisor), _LARGEST_EXPONENT[divisor.dtype]
    huge = _map("gt", size, power(limit), dtype=DType.BOOL)
    tiny = _map("lt", size, power(-limit), dtype=DType.BOOL)
    scale = _map("where", huge, power(-2), _map("where", tiny, power(54), power(0)))
    return scale, _map("div", power(0), _map("mul", divisor, scale))
