"""Rules for gathers. Each element compares its position with the indices, as there is no float scatter-add."""

from __future__ import annotations

from ..core.index import ONE, ZERO, Index
from ..language import extents, row_wise, views
from ..language.faults import Fault
from ..language.reductions import reduce
from ..language.terms import ArangeTerm, InputTerm, RowWiseTerm, TakeAlongTerm, TakeTerm, Term, ViewTerm, post_order
from .flow import Flow, masked, settled, unbroadcast, whole
from .formulas import BackwardBuilder

MAX_COMPARISONS = row_wise.MAX_K  # for each element


def through_take_along(build: BackwardBuilder, term: TakeAlongTerm | RowWiseTerm, flow: Flow) -> Flow:
    """Also for the values of `topk`."""
    x, axis = term.args[0], term.axis
    count = _checked_count(term.shape[axis], MAX_COMPARISONS)
    index = term.args[1] if isinstance(term, TakeAlongTerm) else row_wise.topk(build, x, count, axis)[1]
    shape, after = (*term.shape[:axis], x.shape[axis], *term.shape[axis + 1 :]), len(x.shape) - axis - 1
    if count == 1:
        flow = masked(build, flow, _hits(build, index, x.shape[axis], after))
    else:
        g = views.expand_dims(build, whole(build, flow, term.shape).value, axis + 1)
        hits = _hits(build, views.expand_dims(build, index, axis + 1), x.shape[axis], after)
        flow = Flow(reduce(build, "sum", settled(build, Flow(g, hits)).value, axis), holes=True)
    return unbroadcast(build, flow, shape, x.shape)


def through_take(build: BackwardBuilder, term: TakeTerm, flow: Flow) -> Flow:
    """In `x[arange(T), labels]`, the first index only says which row each label is for."""
    x, indices = term.args[0], dict(zip(term.axes, term.args[1:], strict=True))
    rank = max(len(index.shape) for index in indices.values())
    gathered = range(term.front, term.front + rank)
    # For each axis of x, the axis of the gradient that runs along it.
    rest = (axis for axis in range(len(term.shape)) if axis not in gathered)
    homes = {axis: next(rest) for axis in range(len(x.shape)) if axis not in indices}
    for axis, index in indices.items():
        back = _counts_along(index, x.shape[axis])
        if back is not None and (home := gathered.stop - back) not in homes.values():
            homes[axis] = home
    compared = [axis for axis in indices if axis not in homes]
    summed = tuple(axis for axis in gathered if axis not in homes.values())
    from_data = any(isinstance(each, InputTerm) for each in post_order(indices.values()))
    _checked_count(extents.numel(term.shape[axis] for axis in summed), 1 if from_data else MAX_COMPARISONS)

    # The compared axes go last.
    flow = whole(build, flow, term.shape)
    flow = Flow(views.subscript(build, flow.value, [..., *[None] * len(compared)]), holes=flow.holes)
    for position, axis in enumerate(compared):
        placed = views.subscript(
            build, indices[axis], [..., *[None] * (len(term.shape) - gathered.stop + len(compared))]
        )
        flow = masked(build, flow, _hits(build, placed, x.shape[axis], len(compared) - position - 1))
        homes[axis] = len(term.shape) + position
    flow = settled(build, flow)
    value = reduce(build, "sum", flow.value, summed) if summed else flow.value
    order = sorted(homes.values())
    return Flow(
        views.transpose(build, value, tuple(order.index(homes[k]) for k in range(len(x.shape)))), holes=flow.holes
    )


def _counts_along(index: Term, extent: Index) -> int | None:
    """If the index is `arange(extent)`, perhaps with new axes: its axis, counted from the end, from 1."""
    back = 1
    if isinstance(index, ViewTerm) and len(index.walks) == 1:
        start, step, axis = index.walks[0]
        if axis is None or (start, step, index.shape[axis]) != (ZERO, 1, extent):
            return None
        index, back = index.args[0], len(index.shape) - axis
    is_range = isinstance(index, ArangeTerm) and (index.start, index.step, index.shape) == (ZERO, 1, (extent,))
    return back if is_range and extent != ONE else None


def _hits(build: BackwardBuilder, index: Term, extent: Index, after: int) -> Term:
    """Where the index names each position of an axis that has `after` axes behind it."""
    positions = views.subscript(build, views.arange(build, extent), [..., *[None] * after])
    return build.formula("where(i < 0, i64(i) + n, i64(i)) == p", i=index, n=extent, p=positions)


def _checked_count(count: Index, most: int) -> int:
    if count.value is None or count.value > most:
        raise Fault(
            "the gradient of this gather is a scatter-add, which the language lacks",
            "gather before the op and pass the result in, or leave this input out of wrt",
        )
    return count.value
