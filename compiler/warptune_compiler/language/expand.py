"""Terms to the graph: promotions, broadcasts and roundings become explicit, and composites expand."""

from __future__ import annotations

from collections.abc import Mapping
from typing import assert_never

from ..core.dtypes import DType
from ..core.index import ONE, ZERO, Index
from ..graph.nodes import Constant, Input, Map, Node, RowWise, Scalar, Shape, own_coords
from ..graph.op import HostScalar, Op, Requirement, Tensor, contiguous_strides
from . import library, row_wise
from . import terms as t
from .expand_puts import PutExpander
from .extents import resolve
from .graph_builder import GraphBuilder, replaced, reshaped_coords
from .key import op_key
from .terms import Definition, Term
from .uniform import expand_uniform

_LARGEST_MULTIPLIED_POWER = 8


def to_op(definition: Definition) -> Op:
    terms = definition.terms
    used = [term.name for term in terms if isinstance(term, t.ScalarTerm)]
    scalars = {name: position for position, name in enumerate(dict.fromkeys([*used, *definition.scalars]))}
    graph = GraphBuilder()
    nodes: dict[Term, Node] = {}
    puts = PutExpander(graph, definition, nodes)
    requirements: dict[Index, Requirement] = {}
    for term in terms:
        nodes[term] = _expand(graph, term, [nodes[arg] for arg in term.args], scalars, puts)
        for requirement in term.requirements:
            requirements.setdefault(requirement.holds, requirement)
    results = {name: nodes[term] for name, term in definition.outputs.items()}
    return Op(
        key=op_key(definition),
        name=definition.name,
        inputs=tuple(
            Tensor(x.name, x.dtype, tuple(map(resolve, x.shape)), tuple(map(resolve, x.strides)), resolve(x.offset))
            for x in definition.inputs
        ),
        outputs=tuple(Tensor(name, y.dtype, y.shape, contiguous_strides(y.shape), ZERO) for name, y in results.items()),
        results=tuple(puts.results()),
        updates=tuple(definition.updates),
        sizes=definition.sizes,
        scalars=tuple(_host_scalar(name, definition.scalars[name]) for name in scalars),
        requirements=tuple(requirements.values()),
        fast=definition.fast,
        batch_invariant=definition.batch_invariant,
    )


def _host_scalar(name: str, default: float) -> HostScalar:
    return HostScalar(name, default, DType.I64 if isinstance(default, int) else DType.F64)


def _expand(graph: GraphBuilder, term: Term, args: list[Node], scalars: Mapping[str, int], puts: PutExpander) -> Node:
    shape = tuple(map(resolve, term.shape))
    match term:
        case t.ApplyTerm(function="bitcast"):
            return graph.node(Map, term.dtype, shape, "bitcast", (args[0],))
        case t.ApplyTerm():
            return graph.cast(_apply(graph, term, args, shape), term.dtype)
        case t.InputTerm():
            return graph.node(Input, term.dtype, shape, term.position)
        case t.ScalarTerm():
            return graph.node(Scalar, term.dtype, (), scalars[term.name])
        case t.ConstantTerm():
            return graph.constant(term.value, term.dtype)
        case t.SizeTerm():
            return graph.iota(resolve(term.extent))
        case t.ArangeTerm():
            return graph.iota(resolve(term.start) + own_coords(shape)[0] * term.step, shape)
        case t.CastTerm():
            return graph.cast(args[0], term.dtype)
        case t.ViewTerm():
            own = own_coords(shape)
            coords = [resolve(start) + (ZERO if axis is None else own[axis] * step) for start, step, axis in term.walks]
            return graph.view(args[0], shape, coords)
        case t.ReshapeTerm():
            return graph.view(args[0], shape, reshaped_coords(args[0].shape, shape))
        case t.BroadcastTerm():
            return graph.broadcast(args[0], shape)
        case t.ConcatTerm():
            return graph.concatenate(args, shape, term.axis)
        case t.TakeAlongTerm():
            source = graph.broadcast(args[0], replaced(shape, term.axis, args[0].shape[term.axis]))
            return graph.gather(source, graph.broadcast(graph.cast(args[1], DType.I64), shape), term.axis)
        case t.TakeTerm():
            return _take(graph, args[0], args[1:], shape, term.axes, term.front)
        case t.PutTerm():
            return puts.expand(term)
        case t.ReduceTerm():
            row = library.REDUCTIONS[term.kind]
            x = graph.cast(args[0], (row.operand_type(args[0].dtype) if row.operand_type else term.dtype).compute)
            return graph.cast(row.expand(graph, x, term.axes, *([term.ddof] if row.takes_ddof else [])), term.dtype)
        case t.RowWiseTerm():
            x = graph.cast(args[0], row_wise.operand_type(term))
            dtype = DType.I64 if term.kind in ("top_indices", "bincount") else x.dtype
            return graph.cast(graph.node(RowWise, dtype, shape, term.kind, x, term.axis), term.dtype)
        case t.NormaliseTerm():
            x = graph.cast(args[0], term.dtype.compute)
            return graph.cast(library.NORMALISERS[term.kind](graph, x, term.axes), term.dtype)
    assert_never(term)


def _apply(graph: GraphBuilder, term: t.ApplyTerm, nodes: list[Node], shape: Shape) -> Node:
    args = nodes[:1] if term.function == "where" else []
    for arg, node in list(zip(term.args, nodes, strict=True))[len(args) :]:
        # An integer tensor takes the float tensor's type first, as in PyTorch. Numbers go straight to the compute type.
        promoted = node if arg.weak or (args and term.function == "ldexp") else graph.cast(node, term.operand_type)
        args.append(graph.cast(promoted, term.operand_type.compute))
    if term.function == "uniform":
        return expand_uniform(graph, args[0], args[1], shape)
    if term.function in library.ELEMENTWISE:
        return graph.broadcast(library.ELEMENTWISE[term.function].expand(graph, *args), shape)
    if term.function == "nextafter" and term.dtype is not term.dtype.compute:
        return library.narrow_nextafter(graph, args[0], args[1], term.dtype, shape)
    if term.function == "pow" and isinstance(args[1], Constant) and not isinstance(args[0], Constant):
        power = _constant_power(graph, args[0], args[1].value)
        if power is not None:
            return graph.broadcast(power, shape)
    return graph.map(term.function, *args, shape=shape)


def _constant_power(graph: GraphBuilder, x: Node, exponent: float) -> Node | None:
    if exponent in (0.5, -0.5):
        return graph.map("sqrt" if exponent > 0 else "rsqrt", x)
    if exponent in (-1, -2) and x.dtype.is_float:
        return graph.map("div", 1, x if exponent == -1 else graph.map("mul", x, x))
    if exponent not in range(_LARGEST_MULTIPLIED_POWER + 1):
        return None
    result = x if exponent else graph.constant(1, x.dtype, x.shape)
    for bit in bin(int(exponent))[3:]:
        result = graph.map("mul", result, result)
        result = graph.map("mul", result, x) if bit == "1" else result
    return result


def _take(graph: GraphBuilder, x: Node, indices: list[Node], shape: Shape, axes: tuple[int, ...], front: int) -> Node:
    """`x[..., i, j, ...]`: one gather for each index. The axes still to be indexed wait behind the result's."""
    rank = max(len(index.shape) for index in indices)
    if rank == 0:
        raised = [graph.broadcast(index, (ONE,)) for index in indices]
        taken = _take(graph, x, raised, (*shape[:front], ONE, *shape[front:]), axes, front)
        return _drop(graph, taken, front)

    def placed(index: Node, target: Shape) -> Node:
        return graph.place(graph.cast(index, DType.I64), target, range(front + rank - len(index.shape), front + rank))

    waiting = tuple(x.shape[axis] for axis in axes[1:])
    free = iter([*range(front), *range(front + rank, len(shape))])
    homes = {axes[0]: front} | {axis: len(shape) + k for k, axis in enumerate(axes[1:])}
    order = [homes[axis] if axis in homes else next(free) for axis in range(len(x.shape))]
    source = graph.place(x, replaced(shape + waiting, front, x.shape[axes[0]]), order)
    result = graph.gather(source, placed(indices[0], shape + waiting), front)
    for index in indices[1:]:
        picked = graph.gather(result, placed(index, replaced(result.shape, len(shape), ONE)), len(shape))
        result = _drop(graph, picked, len(shape))
    return result


def _drop(graph: GraphBuilder, x: Node, axis: int) -> Node:
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    own = own_coords(shape)
    return graph.view(x, shape, (*own[:axis], ZERO, *own[axis:]))
