"""Terms to the graph: promotions, broadcasts and roundings become explicit, and library functions expand.

The back end finds online softmax and Welford by shape, so the compounds keep to `sum(exp(v - max(v)))` and
`sum(d * d)` with `d = v - sum(v) / n`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

from ..coordinates import flatten, unflatten
from ..core.dtypes import DType
from ..graph import Constant, Input, Map, Node, Scalar, Shape, own_coords
from ..index import ONE, ZERO, Index, product
from . import reductions
from .extents import resolve
from .graph_builder import Builder, replaced
from .terms import Term

_LARGEST_MULTIPLIED_POWER = 8


def expand(terms: Sequence[Term], scalars: Mapping[str, int]) -> dict[Term, Node]:
    """The node of each term, given operands first and each host scalar's position."""
    build = Builder()
    nodes: dict[Term, Node] = {}
    for term in terms:
        nodes[term] = _expand(build, term, [nodes[arg] for arg in term.args], scalars)
    return nodes


def _expand(build: Builder, term: Term, args: list[Node], scalars: Mapping[str, int]) -> Node:
    shape, params = tuple(map(resolve, term.shape)), term.params
    match term.op:
        case "input":
            return build.node(Input, term.dtype, shape, params[0])
        case "scalar":
            return build.node(Scalar, DType.F64, (), scalars[params[0]])
        case "constant":
            return build.constant(float.fromhex(params[0]) if term.dtype.is_float else params[0], term.dtype)
        case "size":
            return build.iota(resolve(params[0]))
        case "arange":
            return build.iota(resolve(params[0]) + own_coords(shape)[0] * params[1], shape)
        case "cast":
            return build.cast(args[0], term.dtype)
        case "view":
            own = own_coords(shape)
            coords = [resolve(start) + (ZERO if axis is None else own[axis] * step) for start, step, axis in params[1]]
            return build.view(args[0], shape, coords)
        case "reshape":
            return build.view(args[0], shape, _reshaped(args[0].shape, shape))
        case "concatenate":
            return build.concatenate(args, shape, params[0])
        case "take_along_axis":
            source = build.broadcast(args[0], replaced(shape, params[0], args[0].shape[params[0]]))
            return build.gather(source, build.broadcast(build.cast(args[1], DType.I64), shape), params[0])
        case "take":
            return _take(build, args[0], args[1:], shape, *params)
        case kind if kind in reductions.PLAIN + reductions.SPREADS + reductions.NORMALISERS:
            return build.cast(_reduction(build, term, args[0]), term.dtype)
    operands = args[: term.op == "where"]
    for arg, node in list(zip(term.args, args, strict=True))[len(operands) :]:
        # An integer tensor takes the float tensor's type first, as in PyTorch. Numbers go straight to the compute type.
        operands.append(build.cast(node if arg.weak else build.cast(node, params[0]), params[0].compute))
    return build.cast(_elementwise(build, term.op, operands, shape), term.dtype)


def _elementwise(build: Builder, op: str, args: list[Node], shape: Shape) -> Node:
    x, do = args[0], build.map
    match op:
        case "silu":
            return do("mul", x, do("sigmoid", x))
        case "gelu":
            return do("mul", do("mul", x, 0.5), do("add", do("erf", do("mul", x, math.sqrt(0.5))), 1))
        case "gelu_tanh":
            scale = math.sqrt(2 / math.pi)
            inner = do("mul", x, do("add", do("mul", do("mul", x, x), 0.044715 * scale), scale))
            return do("mul", do("mul", x, 0.5), do("add", do("tanh", inner), 1))
        case "pow" if isinstance(args[1], Constant) and not isinstance(x, Constant):
            power = _constant_power(build, x, args[1].value)
            if power is not None:
                return build.broadcast(power, shape)
    return do(op, *args, shape=shape)


def _constant_power(build: Builder, x: Node, exponent: float) -> Node | None:
    if exponent in (0.5, -0.5):
        return build.map("sqrt" if exponent > 0 else "rsqrt", x)
    if exponent in (-1, -2) and x.dtype.is_float:
        return build.map("div", 1, x if exponent == -1 else build.map("mul", x, x))
    if exponent not in range(_LARGEST_MULTIPLIED_POWER + 1):
        return None
    result = x if exponent else build.constant(1, x.dtype, x.shape)
    for bit in bin(int(exponent))[3:]:
        result = build.map("mul", result, result)
        result = build.map("mul", result, x) if bit == "1" else result
    return result


def _reduction(build: Builder, term: Term, x: Node) -> Node:
    kind, axes, do = term.op, term.params[0], build.map
    if kind in ("any", "all"):
        return build.reduce("max" if kind == "any" else "min", build.cast(x, DType.BOOL), axes)
    if kind in ("argmax", "argmin"):
        return build.reduce(kind, build.cast(x, DType.I32 if x.dtype is DType.BOOL else x.dtype.compute), axes)
    v = build.cast(x, term.dtype.compute)
    if kind in ("sum", "prod", "max", "min"):
        return build.reduce(kind, v, axes)

    def spread(reduced: Node) -> Node:
        return build.place(reduced, v.shape, [axis for axis in range(len(v.shape)) if axis not in axes])

    if kind in ("mean", "var", "std"):
        count = build.cast(build.iota(_count(tuple(v.shape[axis] for axis in axes))), v.dtype)
        mean = do("div", build.reduce("sum", v, axes), count)
        if kind == "mean":
            return mean
        deviation, ddof = do("sub", v, spread(mean)), float.fromhex(term.params[1])
        freedom = do("maximum", do("sub", count, ddof), 0) if ddof else count
        variance = do("div", build.reduce("sum", do("mul", deviation, deviation), axes), freedom)
        return variance if kind == "var" else do("sqrt", variance)
    top = build.reduce("max", v, axes)
    shifted = do("sub", v, spread(top))
    total = build.reduce("sum", do("exp", shifted), axes)
    if kind == "softmax":
        return build.node(Map, v.dtype, v.shape, "div", (do("exp", shifted), spread(total)), True)
    if kind == "log_softmax":
        return do("sub", shifted, spread(do("log", total)))
    return do("where", do("isinf", top), top, do("add", top, do("log", total)))


@lru_cache(maxsize=1024)
def _reshaped(source: Shape, shape: Shape) -> tuple[Index, ...]:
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


@lru_cache(maxsize=1024)
def _count(shape: Shape) -> Index:
    return product(shape)


def _take(build: Builder, x: Node, indices: list[Node], shape: Shape, axes: tuple[int, ...], front: int) -> Node:
    """`x[..., i, j, ...]`: one gather for each index. The axes still to be indexed wait behind the result's."""
    rank = max(len(index.shape) for index in indices)
    if rank == 0:
        raised = [build.broadcast(index, (ONE,)) for index in indices]
        taken = _take(build, x, raised, (*shape[:front], ONE, *shape[front:]), axes, front)
        return _drop(build, taken, front)

    def placed(index: Node, target: Shape) -> Node:
        return build.place(build.cast(index, DType.I64), target, range(front + rank - len(index.shape), front + rank))

    waiting = tuple(x.shape[axis] for axis in axes[1:])
    free = iter([*range(front), *range(front + rank, len(shape))])
    homes = {axes[0]: front} | {axis: len(shape) + k for k, axis in enumerate(axes[1:])}
    order = [homes[axis] if axis in homes else next(free) for axis in range(len(x.shape))]
    source = build.place(x, replaced(shape + waiting, front, x.shape[axes[0]]), order)
    result = build.gather(source, placed(indices[0], shape + waiting), front)
    for index in indices[1:]:
        picked = build.gather(result, placed(index, replaced(result.shape, len(shape), ONE)), len(shape))
        result = _drop(build, picked, len(shape))
    return result


def _drop(build: Builder, x: Node, axis: int) -> Node:
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    own = own_coords(shape)
    return build.view(x, shape, (*own[:axis], ZERO, *own[axis:]))
