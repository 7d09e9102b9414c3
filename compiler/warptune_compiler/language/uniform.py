"""Random numbers, as a function of a seed and a counter."""

from __future__ import annotations

from ..core.dtypes import F32, I32, I64
from ..graph.nodes import Node, Shape
from .build import Needs, TermBuilder
from .faults import Fault
from .graph_builder import GraphBuilder
from .terms import ApplyTerm, Operand, Term


def uniform(build: TermBuilder, seed: Operand, counter: Operand) -> Term:
    hints = {
        "seed": "declare a seed as in scalars: {seed: {type: i64, default: 0}}",
        "counter": "give each element its own, as in arange(T * H).reshape(T, H)",
    }
    for (role, hint), value in zip(hints.items(), (seed, counter), strict=True):
        if not build.dtype_of(value).is_integer:
            raise Fault(f"uniform(seed, counter) takes integers, but its {role} is {build.describe(value)}", hint)
    args = build.lift(seed), build.lift(counter)
    needs: Needs = []
    return build.add(ApplyTerm(args, F32, build.broadcast(args, needs), "uniform", I64), needs)


def expand_uniform(graph: GraphBuilder, seed: Node, counter: Node, shape: Shape) -> Node:
    """An odd multiple of 2^-24, from the top 23 of the random bits. Every step is exact."""
    do = graph.map
    top = graph.cast(do("shr", do("philox", seed, counter, shape=shape), 8), I32)
    return do("mul", graph.cast(do("or", top, 1), F32), 2.0**-24)
