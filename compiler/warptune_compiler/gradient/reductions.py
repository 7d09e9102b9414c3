"""Rules for reductions, normalisers and scans. Ties share a gradient equally, as in PyTorch's `amax`."""

from __future__ import annotations

from collections.abc import Collection

from ..core.index import ONE
from ..language import extents, reductions, row_wise, shapes, views
from ..language.faults import Fault
from ..language.terms import NormaliseTerm, ReduceTerm, RowWiseTerm, Term, ViewTerm
from .flow import Flow, chained, masked, settled, total, whole
from .formulas import BackwardBuilder

# `g` and the result `y` keep the reduced axes, `n` counts the elements, and `k` is the axes.
REDUCTION_SLOPES = {
    "var": "g * 2 / maximum(n - ddof, 0) * (x - mean(x, k, keepdims=True))",
    "std": "where(y == 0, 0, g / (maximum(n - ddof, 0) * y)) * (x - mean(x, k, keepdims=True))",
    "logsumexp": "g * exp(x - y)",
    # The product of the others, with no division by 0.
    "prod": "g * prod(where(x == 0, 1, x), k, keepdims=True)"
    " * where(sum(x == 0, k, keepdims=True) == i64(x == 0), 1 / where(x == 0, 1, x), 0)",
}


def through_reduction(build: BackwardBuilder, term: ReduceTerm, flow: Flow) -> Flow:
    x, axes = build.widened(term.args[0]), term.axes
    flow = Flow(_kept(build, flow.value, term), flow.mask and _kept(build, flow.mask, term), flow.holes)
    count = extents.numel(x.shape[axis] for axis in axes)
    if term.kind in ("sum", "mean"):
        value = flow.value if term.kind == "sum" else build.formula("g / n", g=flow.value, n=count)
        return Flow(value, flow.mask, flow.holes)
    y = reductions.reduce(build, term.kind, x, axes, keepdims=True, ddof=term.ddof or 0)
    if term.kind in ("max", "min"):
        chosen = build.formula("(x == y) | isnan(x)", x=x, y=y)
        share = build.formula("g / sum(c, k, keepdims=True)", g=flow.value, c=chosen, k=axes)
        return masked(build, Flow(share, flow.mask, flow.holes), chosen)
    if term.kind not in REDUCTION_SLOPES:
        raise Fault(f"{term.kind} has no gradient", "detach its operand, or leave that input out of wrt")
    values = {"g": flow.value, "x": x, "y": y, "n": count, "k": axes, "ddof": term.ddof or 0}
    return chained(build, flow, build.formula(REDUCTION_SLOPES[term.kind], **values))


def _kept(build: BackwardBuilder, value: Term, term: ReduceTerm) -> Term:
    """A value that broadcasts to the result, with the reduced axes put back."""
    rank = len(term.args[0].shape)
    homes = [axis for axis in range(rank) if axis not in term.axes][len(term.shape) - len(value.shape) :]
    if not homes:
        return value
    items = [slice(None) if axis in homes else None for axis in range(homes[0], rank)]
    kept = views.subscript(build, value, items)
    source = value.args[0] if isinstance(value, ViewTerm) else value
    dropping = [0 if item is None else item for item in items]
    # After `keepdims`, the value has just lost those axes.
    return source if source.shape == kept.shape and value is views.subscript(build, source, dropping) else kept


def through_normaliser(build: BackwardBuilder, term: NormaliseTerm, flow: Flow, outputs: Collection[Term]) -> Flow:
    """A result that is an output anyway is used as rounded, as in PyTorch. That spares two reductions."""
    y = term if term in outputs else reductions.normalise(build, term.kind, build.widened(term.args[0]), term.axes)
    y = build.widened(y)
    rows = None
    if flow.mask is not None:  # a row that is masked whole may be all NaN
        mask = shapes.broadcast_to(build, flow.mask, (ONE,) * (len(y.shape) - len(flow.mask.shape)) + flow.mask.shape)
        along = tuple(axis for axis in term.axes if mask.shape[axis] != ONE)
        rows = reductions.reduce(build, "any", mask, along, keepdims=True) if along else mask
    holes, g = flow.holes, settled(build, flow).value
    if holes:
        rows = reductions.reduce(
            build, "any", build.formula("g != 0", g=whole(build, flow, y.shape).value), term.axes, True
        )
    if term.kind == "softmax":
        inner = total(build, build.formula("g * y", g=g, y=y), y.shape, term.axes)
        return Flow(build.formula("y * (g - s)", y=y, g=g, s=inner), rows)
    if term.kind == "log_softmax":
        return Flow(build.formula("g - exp(y) * s", y=y, g=g, s=total(build, g, y.shape, term.axes)), rows)
    raise Fault(f"{term.kind} has no gradient", "detach its operand, or leave that input out of wrt")


def through_scan(build: BackwardBuilder, term: RowWiseTerm, flow: Flow) -> Flow:
    flow, axis = whole(build, flow, term.shape), term.axis

    def from_the_end(value: Term) -> Term:
        return shapes.flip(build, row_wise.scan(build, "cumsum", shapes.flip(build, value, axis), axis), axis)

    if term.kind == "cumsum":
        return Flow(from_the_end(flow.value), holes=flow.holes)
    # Before a row's first 0 the products can be divided. That 0 is left out of them, and what follows it has no effect.
    x = build.widened(term.args[0])
    zeros = row_wise.scan(build, "cumsum", build.formula("x == 0", x=x), axis)
    first = build.formula("(x == 0) & (zeros == 1)", x=x, zeros=zeros)
    rest = build.formula("where(first, 1, x)", first=first, x=x)
    products = build.formula("g * p", g=flow.value, p=row_wise.scan(build, "cumprod", rest, axis))
    before = from_the_end(build.formula("where(zeros == 0, p, 0)", zeros=zeros, p=products))
    after = reductions.reduce(
        build, "sum", build.formula("where(zeros > 0, p, 0)", zeros=zeros, p=products), axis, True
    )
    value = build.formula("where(first, after, before / x)", first=first, after=after, before=before, x=x)
    return Flow(value, build.formula("first | (zeros == 0)", first=first, zeros=zeros))
