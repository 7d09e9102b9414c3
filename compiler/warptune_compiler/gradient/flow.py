"""A gradient on its way back to the inputs.

An element that no output depends on has a gradient of exactly 0, even where a slope further back is infinite or NaN,
as for `sqrt` in `where(x > 0, sqrt(x), 0)`. So a mask is applied after the slopes, not multiplied by them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from ..core.index import ONE
from ..graph.nodes import Shape
from ..language import extents, shapes, views
from ..language.reductions import reduce as reduction
from ..language.terms import ApplyTerm, ConstantTerm, ReduceTerm, Term, ViewTerm, post_order
from .formulas import BackwardBuilder, is_number

Axes = tuple[int, ...]


@dataclass(frozen=True)
class Flow:
    """`where(mask, value, 0)`. Both broadcast to the shape of the term whose gradient this is."""

    value: Term
    mask: Term | None = None
    holes: bool = False  # `value` has zeros that stand for "not used", left by an earlier mask or a slice


def settled(build: BackwardBuilder, flow: Flow) -> Flow:
    """With no mask."""
    return flow if flow.mask is None else Flow(build.formula("where(m, g, 0)", m=flow.mask, g=flow.value), holes=True)


def masked(build: BackwardBuilder, flow: Flow, mask: Term) -> Flow:
    both = mask if flow.mask in (None, mask) else build.formula("a & b", a=flow.mask, b=mask)
    return Flow(flow.value, both, flow.holes)


def chained(build: BackwardBuilder, flow: Flow, value: Term) -> Flow:
    """`value` is that of `flow` times a slope."""
    if flow.holes:
        flow = masked(build, flow, build.formula("g != 0", g=flow.value))
    return Flow(value, flow.mask)


def added(build: BackwardBuilder, flows: Sequence[Flow]) -> Flow:
    if len({flow.mask for flow in flows}) > 1:
        flows = [settled(build, flow) for flow in flows]
    value = reduce(lambda a, b: _add(build, a, b), [flow.value for flow in flows])
    return Flow(value, flows[0].mask, all(flow.holes for flow in flows))


def _add(build: BackwardBuilder, a: Term, b: Term) -> Term:
    if _is_call(b, "neg"):
        return build.formula("a - b", a=a, b=b.args[0])
    return build.formula("b - a", a=a.args[0], b=b) if _is_call(a, "neg") else build.formula("a + b", a=a, b=b)


def unbroadcast(build: BackwardBuilder, flow: Flow, shape: Shape, operand: Shape) -> Flow:
    """From the gradient of an operand stretched to `shape`, that of the operand."""
    new = len(shape) - len(operand)
    # An extent such as that of x[:1] is 1, or 0 with its whole axis. It stretches too.
    short = [k for k, n in enumerate(operand, new) if n != shape[k] and extents.resolve(n).hi <= 1]
    axes = (*(k for k in range(new) if shape[k] != ONE), *short)
    if axes:
        if flow.mask is not None and _varies(flow.mask, len(shape), axes):
            flow = settled(build, flow)
        flow = Flow(total(build, flow.value, shape, axes), flow.mask, flow.holes)

    def fitted(term: Term) -> Term:
        if (extra := len(term.shape) - len(operand)) > 0:
            term = _without_leading(build, term, extra)
        for axis in short:
            if (extent := operand[axis - new]) != ONE and len(term.shape) >= len(shape) - axis:
                term = shapes.sliced(build, term, axis - len(shape), slice(extent))
        return term

    return Flow(fitted(flow.value), flow.mask and fitted(flow.mask), flow.holes)


def _without_leading(build: BackwardBuilder, term: Term, count: int) -> Term:
    source = term.args[0] if isinstance(term, ViewTerm) else term
    if source.shape == term.shape[count:] and term is views.subscript(build, source, [None] * count):
        return source
    return views.subscript(build, term, [0] * count)


def total(build: BackwardBuilder, value: Term, shape: Shape, axes: Axes) -> Term:
    """The sum along `axes` of `value` stretched to `shape`, with those axes kept.

    Factors that are the same along the axes go outside. Then the sums of a norm's backward pass do not wait for each
    other, and share one sweep:  sum(u * r + k * c)  ->  sum(u) * r + sum(c) * k,  where k is itself a sum.
    """
    summer = _Summer(build, shape, axes)
    result = summer.total(value)
    if result is None:
        return shapes.full(build, (), 0, value.dtype)
    count = extents.numel(shape[axis] for axis in axes)
    if summer.moved and extents.resolve(count).lo < 1:  # a sum of nothing is 0, whatever the factor
        return build.formula("where(n > 0, s, 0)", n=count, s=result)
    return result


class _Summer:
    def __init__(self, build: BackwardBuilder, shape: Shape, axes: Axes) -> None:
        self._build, self._shape, self._axes = build, shape, axes
        self.moved = False
        self._splits = 8  # keeps the work and the number of sums small; a norm needs 2

    def total(self, term: Term, depth: int = 0) -> Term | None:
        """None is 0."""
        build = self._build
        if self._is_centred(term):
            return None
        if isinstance(term, ApplyTerm) and term not in build.forward and depth < 16:
            fixed = [not _varies(arg, len(self._shape), self._axes) for arg in term.args]
            if (inner := self._linear_in(term, fixed)) is not None:
                if (part := self.total(term.args[inner], depth + 1)) is None:
                    return None
                self.moved |= not all(isinstance(x, ConstantTerm) for k, x in enumerate(term.args) if k != inner)
                args = {f"a{k}": part if k == inner else arg for k, arg in enumerate(term.args)}
                return build.formula(f"{term.function}({', '.join(args)})", **args)
            if term.function in ("add", "sub") and self._splits and any(map(self._waits, term.args)):
                self._splits -= 1
                a, b = (self.total(arg, depth + 1) for arg in term.args)
                b = build.formula("-b", b=b) if b is not None and term.function == "sub" else b
                return _add(build, a, b) if a is not None and b is not None else a or b
        return self._plain(term)

    def _plain(self, term: Term) -> Term:
        build, rank = self._build, len(self._shape)
        along = [axis for axis in self._axes if _varies(term, rank, (axis,))]
        count = extents.numel(self._shape[axis] for axis in self._axes if axis not in along)
        if along:
            term = reduction(build, "sum", term, tuple(axis - rank for axis in along), keepdims=True)
        self.moved |= count != ONE
        return build.formula("s * n", s=term, n=count)

    @staticmethod
    def _linear_in(term: ApplyTerm, fixed: list[bool]) -> int | None:
        """The one argument that varies, if the function is linear in it."""
        if fixed.count(False) != 1 or term.args[inner := fixed.index(False)].dtype is not term.dtype:
            return None
        if term.function == "where":
            return inner if inner and is_number(term.args[3 - inner], 0) else None
        return inner if term.function in ("mul", "neg") or (term.function, inner) == ("div", 0) else None

    def _waits(self, term: Term) -> bool:
        """Whether it needs a sum of the backward pass."""
        return any(isinstance(each, ReduceTerm) and each not in self._build.forward for each in post_order([term]))

    def _is_centred(self, term: Term) -> bool:
        """Whether it is `x - mean(x)` along these axes."""
        if not _is_call(term, "sub") or term.shape != self._shape or term.dtype is not term.dtype.compute:
            return False
        x, centre = term.args
        if x.shape != term.shape or x.dtype is not term.dtype:
            return False
        return centre is reduction(self._build, "mean", x, self._axes, keepdims=True)


def _varies(term: Term, rank: int, axes: Axes) -> bool:
    return any(rank - axis <= len(term.shape) and term.shape[axis - rank] != ONE for axis in axes)


def _is_call(term: Term, function: str) -> bool:
    return isinstance(term, ApplyTerm) and term.function == function


def whole(build: BackwardBuilder, flow: Flow, shape: Shape) -> Flow:
    """With no mask, and of exactly this shape."""
    flow = settled(build, flow)
    return Flow(shapes.broadcast_to(build, flow.value, shape), holes=flow.holes)
