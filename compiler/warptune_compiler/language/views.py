"""Indexing, reshaping, joining and gathering."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.dtypes import DType
from ..graph import Shape
from ..index import ONE, ZERO, Index, const
from . import extents
from .elementwise import cast, common_type
from .faults import Fault
from .limits import MAX_ELEMENTS, MAX_RANK, check_limit
from .terms import Needs, Term, Trace

Walk = tuple[Index, int, int | None]
"""How a view moves along one axis of its source: from a start, by a step, with one of its own axes or with none."""


def _view(trace: Trace, x: Term, shape: Shape, walks: Sequence[Walk], needs: Needs) -> Term:
    if shape == x.shape and all(walk == (ZERO, 1, axis) for axis, walk in enumerate(walks)):
        return x
    return trace.term("view", (x,), (shape, tuple(walks)), x.dtype, shape, needs=needs)


def place(trace: Trace, x: Term, shape: Shape, axes: Sequence[int | None]) -> Term:
    """A view in which axis `k` of `x` is `axes[k]`, or is dropped."""
    return _view(trace, x, shape, [(ZERO, int(axis is not None), axis) for axis in axes], [])


def subscript(trace: Trace, x: Term, items: list[Any]) -> Term:
    """`x[*items]`, by NumPy's rules."""
    used = sum(item is not None and item is not ... for item in items)
    if used > len(x.shape):
        raise Fault(f"{used} indices are too many for {trace.describe(x)}")
    if items.count(...) > 1:
        raise Fault("an index can hold only one ...")
    check_limit(items.count(None), MAX_RANK, "a tensor has rank {} or more")
    items = [_index_list(trace, item) if isinstance(item, tuple) else item for item in items]
    advanced = [k for k, item in enumerate(items) if isinstance(item, Term | Index | int)]
    shape: list[Index] = []
    walks: list[Walk] = []
    needs: Needs = []
    indices: dict[int, Term] = {}
    front = 0
    for position, item in enumerate(items if ... in items else [*items, ...]):
        if advanced and position == advanced[0] and advanced[-1] - position < len(advanced):
            front = len(shape)
        for part in [slice(None)] * (len(x.shape) - used) if item is ... else [item]:
            if part is None:
                shape.append(ONE)
                continue
            extent = x.shape[len(walks)]
            if isinstance(part, Term):
                indices[len(shape)], part = _index_tensor(trace, part), slice(None)
            if isinstance(part, slice):
                start, stride, length = _slice(trace, extent, part)
                walks.append((start, stride, len(shape)))
                shape.append(length)
            else:
                walks.append((_position(trace, extent, part, needs), 0, None))
    result = _view(trace, x, tuple(shape), walks, needs)
    return _take(trace, result, indices, front) if indices else result


def _slice(trace: Trace, extent: Index, part: slice) -> tuple[Index, int, Index]:
    def clamped(value: object) -> object:
        return max(min(value, 2 * MAX_ELEMENTS), -2 * MAX_ELEMENTS) if type(value) is int else value

    start, stop = (None if b is None else trace.extent(clamped(b), "a slice bound") for b in (part.start, part.stop))
    stride = 1 if part.step is None else trace.integer(clamped(part.step), "a slice step")
    if stride == 0:
        raise Fault("a slice step cannot be 0")
    first, length = extents.slice_of(extent, start, stop, stride)
    return first, 1 if length in (ZERO, ONE) else stride, length


def _position(trace: Trace, extent: Index, value: object, needs: Needs) -> Index:
    given = trace.extent(value, "an index")
    position = extents.wrap(given, extent)
    message = f"index {trace.show(given)} is out of range for an axis of length {trace.show(extent)}"
    needs += trace.require(position, message) + trace.require(extent - 1 - position, message)
    return position


def _index_list(trace: Trace, items: tuple[Any, ...]) -> Term:
    return stack(trace, tuple(item if isinstance(item, Term) else trace.lift(item) for item in items), 0)


def _index_tensor(trace: Trace, value: object) -> Term:
    index = trace.tensor(value)
    if index.dtype is DType.BOOL:
        raise Fault("a mask as an index gives a shape that depends on the data", "use where(mask, x, 0)")
    if index.dtype.is_float:
        raise Fault(f"an index must hold integers, not {index.dtype}", "cast it, as in i64(index)")
    return index


def _take(trace: Trace, x: Term, indices: dict[int, Term], front: int) -> Term:
    needs: Needs = []
    rest = [extent for axis, extent in enumerate(x.shape) if axis not in indices]
    shape = (*rest[:front], *trace.broadcast(list(indices.values()), needs), *rest[front:])
    return trace.term("take", (x, *indices.values()), (tuple(indices), front), x.dtype, shape, needs=needs)


def take_along_axis(trace: Trace, value: object, indices: object, axis: object) -> Term:
    x, index = trace.tensor(value), _index_tensor(trace, indices)
    if axis is None:
        x, axis = reshape(trace, x, (-1,)), 0
    if len(x.shape) != len(index.shape):
        message = f"take_along_axis needs equal ranks, got {trace.describe(x)} and {trace.describe(index)}"
        raise Fault(message, "add an axis to the indices, as in index[:, None]")
    along = trace.axis(axis, len(x.shape))
    needs: Needs = []
    shape = trace.broadcast([x, index], needs, skip=along)
    return trace.term("take_along_axis", (x, index), (along,), x.dtype, shape, needs=needs)


def reshape(trace: Trace, x: Term, dimensions: tuple[Any, ...]) -> Term:
    check_limit(len(dimensions), MAX_RANK, "a tensor has rank {}")
    shape = [trace.extent(dimension, "a dimension") for dimension in dimensions]
    key = x.shape, tuple(shape)
    if key not in trace.reshapes:
        trace.reshapes[key] = _reshaped(trace, x, shape)
    result, needs = trace.reshapes[key]
    return x if result == x.shape else trace.term("reshape", (x,), (result,), x.dtype, result, needs=needs)


def _reshaped(trace: Trace, x: Term, shape: list[Index]) -> tuple[Shape, Needs]:
    message = f"cannot reshape {trace.describe(x)} to {trace.show_shape(tuple(shape))}"
    total, free = extents.numel(x.shape), const(-1)
    needs = [need for extent in shape if extent != free for need in trace.require(extent, message)]
    if free in shape:
        known = extents.numel([extent for extent in shape if extent != free])
        if shape.count(free) > 1 or known == ZERO:
            raise Fault(message, "-1 must be the only unknown dimension, and the others cannot be 0")
        shape[shape.index(free)] = extents.quotient(total, known)
    needs += trace.require_equal(total, extents.numel(shape), message)
    if not total.is_constant:
        trace.count_size_expression(total)
    return tuple(shape), needs


def flatten(trace: Trace, x: Term, start: object, end: object) -> Term:
    first, last = (trace.axis(axis, max(len(x.shape), 1)) for axis in (start, end))
    if first > last:
        raise Fault(f"cannot flatten from axis {first} back to axis {last}")
    return reshape(trace, x, (*x.shape[:first], extents.numel(x.shape[first : last + 1]), *x.shape[last + 1 :]))


def transpose(trace: Trace, x: Term, order: tuple[Any, ...] | None) -> Term:
    rank = len(x.shape)
    axes = tuple(reversed(range(rank))) if order is None else trace.axes(order, rank)
    if len(axes) != rank:
        raise Fault(f"the order must list all {rank} axes of {trace.describe(x)}, not {len(axes)}")
    return place(trace, x, tuple(x.shape[axis] for axis in axes), [axes.index(axis) for axis in range(rank)])


def swapped(trace: Trace, x: Term, a: object, b: object) -> tuple[int, ...]:
    """The order of the axes of `x`, with two exchanged."""
    order = list(range(len(x.shape)))
    first, second = trace.axis(a, len(order)), trace.axis(b, len(order))
    order[first], order[second] = second, first
    return tuple(order)


def expand_dims(trace: Trace, x: Term, axis: object) -> Term:
    rank = len(x.shape) + (len(axis) if isinstance(axis, tuple) else 1)
    check_limit(rank, MAX_RANK, "a tensor has rank {}")
    new = trace.axes(axis, rank)
    return subscript(trace, x, [None if k in new else slice(None) for k in range(rank)])


def squeeze(trace: Trace, x: Term, axis: object) -> Term:
    rank = len(x.shape)
    if axis is None and not all(extent.is_constant for extent in x.shape):
        raise Fault(f"the rank of a squeezed {trace.describe(x)} would depend on its sizes", "name the axis")
    axes = [k for k in range(rank) if x.shape[k] == ONE] if axis is None else trace.axes(axis, rank)
    if any(x.shape[k] != ONE for k in axes):
        raise Fault(f"cannot squeeze an axis of {trace.describe(x)} whose length is not 1")
    return subscript(trace, x, [0 if k in axes else slice(None) for k in range(rank)])


def _parts(trace: Trace, values: object) -> list[Term]:
    """The tensors to join, in their common type."""
    if not isinstance(values, tuple) or not values:
        raise Fault(f"expected a list of tensors, got {trace.describe(values)}", "write concatenate([a, b], axis)")
    dtypes = {trace.dtype_of(value) for value in values}
    stored = len(dtypes) == 1 and all(dtype.row.storage_only for dtype in dtypes)
    dtype = dtypes.pop() if stored else common_type(trace, values)
    return [cast(trace, value, dtype) for value in values]


def concatenate(trace: Trace, values: object, axis: object) -> Term:
    parts = _parts(trace, values)
    if axis is None:
        parts, axis = [reshape(trace, part, (-1,)) for part in parts], 0
    first = parts[0]
    along, shape = trace.axis(axis, len(first.shape)), list(first.shape)
    needs: Needs = []
    for part in parts[1:]:
        if part.shape != first.shape:
            message = f"cannot join {trace.describe(first)} and {trace.describe(part)} along axis {along}"
            if len(part.shape) != len(shape):
                raise Fault(message)
            for k, extent in enumerate(part.shape):
                shape[k] = shape[k] if k == along else trace.unify(shape[k], extent, needs, message)
        shape[along] = extents.checked(shape[along] + part.shape[along])
    if len(parts) == 1:
        return first
    return trace.term("concatenate", parts, (along,), first.dtype, tuple(shape), needs=needs)


def stack(trace: Trace, values: object, axis: object) -> Term:
    parts = _parts(trace, values)
    other = next((part for part in parts if len(part.shape) != len(parts[0].shape)), None)
    if other is not None:
        raise Fault(f"cannot stack {trace.describe(parts[0])} and {trace.describe(other)}")
    along = trace.axis(axis, len(parts[0].shape) + 1)
    raised = {part: expand_dims(trace, part, along) for part in dict.fromkeys(parts)}
    return concatenate(trace, tuple(raised[part] for part in parts), along)


def arange(trace: Trace, start: object, stop: object, step: object) -> Term:
    if stop is None:
        start, stop = 0, start
    first, last = trace.extent(start, "a bound of arange"), trace.extent(stop, "a bound of arange")
    stride = trace.integer(step, "the step of arange")
    if stride == 0:
        raise Fault("the step of arange cannot be 0")
    for bound in (first, last, const(stride)):
        check_limit(max(abs(value) for value in trace.values(bound)), 2**62, "an argument of arange reaches {}")
    length = extents.count(last - first if stride > 0 else first - last, abs(stride))
    return trace.term("arange", (), (first, stride, length), DType.I64, (length,))
